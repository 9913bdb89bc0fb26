#include "topology/advice/check_fabric.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/text.h"

namespace ringside::topology {
namespace {

// How many links to an NVSwitch a GPU of this generation can have, or 0 if we do not know.
int max_switch_links(const Gpu& gpu) {
  if (!gpu.gfx.empty()) return 0;
  if (gpu.sm == 70) return 6;
  if (gpu.sm == 80) return 12;
  return gpu.sm >= 90 && gpu.sm < 110 ? 18 : 0;
}

class FabricCheck {
 public:
  FabricCheck(const Machine& machine, Remarks& remarks)
      : gpus_(gpus_of(machine)),
        has_amd_gpus_(has_amd_gpus(machine)),
        word_(has_amd_gpus_ ? "xGMI link" : "NVLink"),
        remarks_(remarks),
        between_(gpus_.size(), std::vector<double>(gpus_.size())),
        totals_(gpus_.size()) {
    std::map<std::pair<int, BusId>, int> rank_at;
    for (const Part* part : gpus_) rank_at[{part->host, part->bus}] = part->gpu->rank;
    for (const Part* part : gpus_) {
      const int rank = part->gpu->rank;
      for (const FabricLink& link : part->gpu->fabric) {
        const auto peer = rank_at.find({part->host, link.peer});
        if (peer != rank_at.end()) between_[rank][peer->second] += link.count;
        totals_[rank] += link.count;
      }
    }
  }

  void check() {
    check_ends();
    if (gpus_.size() < 2) return;
    // If all GPUs have equally many links, unlinked pairs are by design. From the MI300 on, every
    // pair is linked.
    const std::string& gfx = gpus_.front()->gpu->gfx;
    const bool are_uneven = std::set(totals_.begin(), totals_.end()).size() > 1;
    const bool may_have_gaps = are_uneven || gfx.starts_with("gfx942") || gfx.starts_with("gfx950");
    if (may_have_gaps && !check_mesh()) check_totals();
    check_generation();
  }

 private:
  void say(int rank, const std::string& remark) {
    remarks_.add_for_gpu("missing-link", rank, remark);
  }

  void check_ends() {
    for (int a = 0; a < std::ssize(gpus_); ++a) {
      if (between_[a][a] > 0) {
        say(a, fmt::format("{}s lead back to the same GPU, and carry nothing", word_));
      }
      for (int b = 0; b < std::ssize(gpus_); ++b) {
        if (between_[a][b] > 0 && between_[b][a] == 0) {
          say(a,
              fmt::format("the {} to GPU {} is listed at one end only, and is left out", word_, b));
        }
      }
    }
  }

  // Only --slow leaves a fraction of a link.
  std::string describe_fewer(double count, double usual, std::string_view others) const {
    if (count != std::round(count) || usual != std::round(usual)) {
      return fmt::format("{:.0f}% of the {} bandwidth that {} have", 100 * count / usual, word_,
                         others);
    }
    return fmt::format("{}, where {} have {:g}", counted(count, word_), others, usual);
  }

  // If all GPUs lost the same links, only a comparison with their generation's maximum shows it.
  void check_generation() {
    const auto is_switched = [](const FabricLink& link) {
      return link.target == FabricLink::Target::kSwitch;
    };
    const double most = std::ranges::max(totals_);
    for (const Part* part : gpus_) {
      const Gpu& gpu = *part->gpu;
      const int full = max_switch_links(gpu);
      if (most == 0 || most >= full || totals_[gpu.rank] < most ||
          std::ranges::none_of(gpu.fabric, is_switched)) {
        continue;
      }
      say(gpu.rank, describe_fewer(most, full,
                                   fmt::format("most {} GPUs on a switch", architecture_of(gpu))) +
                        ". Links are down or slow, unless the model has fewer by design, as the "
                        "A800 and H800 do");
    }
  }

  // If nearly all pairs are linked alike, the others are at fault.
  bool check_mesh() {
    const int count = gpus_.size();
    std::map<double, int> pairs_with;
    for (int a = 0; a < count; ++a) {
      for (int b = a + 1; b < count; ++b) ++pairs_with[between_[a][b]];
    }
    const auto [usual, pairs] = *pairs_with.rbegin();
    if (usual == 0 || pairs < 0.7 * count * (count - 1) / 2) return false;
    for (int a = 0; a < count; ++a) {
      for (int b = a + 1; b < count; ++b) {
        if (between_[a][b] == usual) continue;
        remarks_.add("missing-link", fmt::format("GPU {} to GPU {}", a, b),
                     between_[a][b] == 0
                         ? fmt::format("no {}, where the other pairs have {:g}", word_, usual)
                         : describe_fewer(between_[a][b], usual, "the other pairs"));
      }
    }
    return true;
  }

  // The two dies of an MI250X differ by one link, so half of the GPUs may have fewer.
  void check_totals() {
    const double most = std::ranges::max(totals_);
    const bool are_few =
        !has_amd_gpus_ || 2 * std::ranges::count(totals_, most) > std::ssize(totals_);
    for (int rank = 0; rank < std::ssize(gpus_); ++rank) {
      if (totals_[rank] < most && (are_few || most - totals_[rank] > 1 || totals_[rank] == 0)) {
        say(rank, describe_fewer(totals_[rank], most, "other GPUs"));
      }
    }
  }

  std::vector<const Part*> gpus_;
  bool has_amd_gpus_;
  std::string_view word_;
  Remarks& remarks_;
  Table<double> between_;
  std::vector<double> totals_;
};

}  // namespace

void check_fabric(const Machine& machine, Remarks& remarks) {
  FabricCheck(machine, remarks).check();
}

}  // namespace ringside::topology
