#include <fmt/format.h>

#include <algorithm>

#include "support/text.h"
#include "topology/advice/observations.h"

namespace ringside::topology {

std::string on_machine(const Cluster& cluster, const NodePlan& plan) {
  const std::string& name = plan.machine->name;
  const auto is_same = [&](const NodePlan& other) { return other.machine->name == name; };
  return std::ranges::all_of(cluster.plans, is_same) ? "" : fmt::format("on {}, ", name);
}

std::string describe_gpus(std::vector<int> ranks) {
  std::ranges::sort(ranks);
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  return describe_ranks(ranks).replace(0, std::string_view("rank").size(), "GPU");
}

std::string describe_names(const std::vector<std::string>& names) {
  constexpr std::size_t kMostNamed = 4;
  if (names.size() <= kMostNamed) return fmt::format("{}", fmt::join(names, ", "));
  return fmt::format("{} and {} more",
                     fmt::join(names.begin(), names.begin() + kMostNamed - 1, ", "),
                     names.size() - kMostNamed + 1);
}

Remarks::Remark& Remarks::find(const std::string& kind, const std::string& text) {
  for (Remark& remark : remarks_) {
    if (remark.kind == kind && remark.text == text) return remark;
  }
  return remarks_.emplace_back(Remark{kind, text, {}, {}});
}

void Remarks::add(const std::string& kind, const std::string& subject, const std::string& remark) {
  find(kind, remark).names.push_back(subject);
}

void Remarks::add_for_gpu(const std::string& kind, int rank, const std::string& remark) {
  find(kind, remark).ranks.push_back(rank);
}

std::vector<Observation> Remarks::observations() const {
  std::vector<Observation> observations;
  for (const Remark& remark : remarks_) {
    std::vector<std::string> subjects = remark.names;
    if (!remark.ranks.empty()) subjects.insert(subjects.begin(), describe_gpus(remark.ranks));
    observations.push_back({remark.kind, describe_names(subjects) + ": " + remark.text});
  }
  return observations;
}

}  // namespace ringside::topology
