#include <fmt/format.h>

#include "analysis/phrases.h"
#include "base/text.h"
#include "report/html/figures.h"
#include "report/topology/drawing.h"

namespace ringside {
namespace {

constexpr std::size_t kMostHostCells = 1024;
constexpr std::size_t kMostViews = 6;
// How many ranks to draw, apart from blamed ones, on a host whose topology is not known.
constexpr std::size_t kMostRankBoxes = 12;

class TopologyFigure {
 public:
  TopologyFigure(const Report& report, const Blame& blame)
      : job_(*report.verdict.job), setup_(*report.setup), blame_(blame) {
    // Ranks that use neither NCCL nor RCCL have no JobNode, and are grouped by host name.
    std::map<std::pair<const JobNode*, std::string_view>, std::size_t> indexes;
    for (RankIndex rank = 0; rank < std::ssize(job_.ranks); ++rank) {
      const JobNode* node = setup_.node_of(rank);
      const std::string& name = job_.ranks[rank].process->host;
      const auto [entry, is_new] = indexes.try_emplace({node, name}, hosts_.size());
      if (is_new) hosts_.push_back({name, node != nullptr ? setup_.machine_of(*node) : nullptr});
      hosts_[entry->second].ranks.push_back(rank);
      host_of_.push_back(entry->second);
    }
    for (const BlamedLink& link : blame.links) ends_.insert({link.sender, link.receiver});
  }

  Json finish() {
    json_["hosts"] = json_["views"] = Json::array();
    add_cells();
    for (const BlamedLink& link : blame_.links) add_view(link);
    for (std::size_t host = 0; host < hosts_.size(); ++host) {
      if (role_of(host) == 2) add_view(host);
    }
    // Then one host of each kind.
    std::set<const topology::Machine*> seen;
    for (const auto& [host, index] : drawn_) seen.insert(hosts_[host].machine);
    for (std::size_t host = 0; host < hosts_.size(); ++host) {
      if (seen.insert(hosts_[host].machine).second) add_view(host);
    }
    seen.erase(nullptr);
    json_["summary"] = fmt::format("{} on {}{}.", counted(job_.ranks.size(), "rank"),
                                   counted(hosts_.size(), "node"),
                                   seen.size() > 1 ? fmt::format(" of {} kinds", seen.size()) : "");
    return std::move(json_);
  }

 private:
  struct Host {
    std::string name;
    const topology::Machine* machine = nullptr;
    std::vector<RankIndex> ranks{};
  };

  bool is_culprit(RankIndex rank) const { return blame_.has(job_.ranks[rank].number); }
  std::string title_of(const Host& host) const {
    return host.name + ", " + list_ranks(job_, host.ranks);
  }

  // 2 if the host has a culprit, 1 if it has an end of a blamed link, else 0.
  int role_of(std::size_t host) const {
    int role = 0;
    for (const RankIndex rank : hosts_[host].ranks) {
      role = std::max(role, is_culprit(rank) ? 2 : ends_.contains(rank) ? 1 : 0);
    }
    return role;
  }

  void add_cells() {
    const Bins bins(hosts_.size(), kMostHostCells);
    json_["hosts_in_cell"] = bins.width;
    for (std::size_t bin = 0; bin < bins.size(); ++bin) {
      int role = 0;
      std::vector<RankIndex> ranks;
      for (std::size_t host = bins.begin(bin); host < bins.end(bin); ++host) {
        role = std::max(role, role_of(host));
        ranks.insert(ranks.end(), hosts_[host].ranks.begin(), hosts_[host].ranks.end());
      }
      sort_unique(ranks);
      Json& cell = json_["cells"].emplace_back();
      cell["hosts"] = hosts_[bins.begin(bin)].name +
                      (bins.width > 1 ? " to " + hosts_[bins.end(bin) - 1].name : "");
      cell["ranks"] = list_ranks(job_, ranks);
      cell["role"] = std::array{"", "peer", "culprit"}[role];
    }
  }

  void add_view(std::size_t host) {
    if (drawn_.contains(host) || json_["views"].size() >= kMostViews) return;
    const std::string name = title_of(hosts_[host]);
    const std::size_t drawn = draw_host(host);
    json_["views"].push_back({{"name", name}, {"hosts", Json::array({drawn})}});
  }

  void add_view(const BlamedLink& link) {
    Json view;
    const std::string name = fmt::format("rank {} to rank {}", job_.ranks[link.sender].number,
                                         job_.ranks[link.receiver].number);
    view["name"] = name;
    view["hosts"].push_back(draw_host(host_of_[link.sender]));
    if (host_of_[link.receiver] != host_of_[link.sender]) {
      view["hosts"].push_back(draw_host(host_of_[link.receiver]));
    }
    view["link"] = {{"from", box_of_[link.sender]},
                    {"to", box_of_[link.receiver]},
                    {"label", name + ": " + link.trouble}};
    json_["views"].push_back(std::move(view));
  }

  // The boxes of the host's topology, and one more for each rank whose GPU is not among them.
  topology::Drawing drawing_of(const Host& host) {
    topology::Exploration found;
    if (host.machine != nullptr) found.machine = *host.machine;
    topology::Drawing drawing = topology::draw(found);
    std::vector<topology::Drawing::Box>& boxes = drawing.boxes;
    const std::vector<const topology::Part*> gpus = topology::gpus_of(found.machine);
    std::set<std::size_t> taken;
    for (const RankIndex rank : host.ranks) {
      const int gpu = host.machine != nullptr ? setup_.gpu_of(rank) : -1;
      const std::string name = gpu >= 0 && gpu < std::ssize(gpus) ? name_of(*gpus[gpu]) : "";
      std::size_t box =
          std::ranges::find(boxes, name, &topology::Drawing::Box::name) - boxes.begin();
      if (name.empty() || box == boxes.size() || taken.contains(box)) {
        if (taken.size() >= kMostRankBoxes && !ends_.contains(rank) &&
            (!is_culprit(rank) || taken.size() >= 2 * kMostRankBoxes)) {
          continue;
        }
        box = boxes.size();
        boxes.push_back({topology::Part::Kind::kGpu,
                         fmt::format("pid {}", job_.ranks[rank].process->pid),
                         job_.ranks[rank].bus_id, -1, ""});
      }
      taken.insert(box);
      box_of_[rank] = box;
    }
    return drawing;
  }

  // Draws the host once, and returns its index in the page's list of hosts.
  std::size_t draw_host(std::size_t index) {
    const auto [entry, is_new] = drawn_.try_emplace(index, drawn_.size());
    if (!is_new) return entry->second;
    const Host& host = hosts_[index];
    const topology::Drawing drawing = drawing_of(host);
    Json& json = json_["hosts"].emplace_back();
    json["title"] = title_of(host);
    json["has_machine"] = host.machine != nullptr;
    json["fabric"] = transformed(drawing.fabric_lines, [](const auto& line) {
      return std::tuple(line.a, line.b, line.count);
    });
    for (const topology::Drawing::Box& box : drawing.boxes) {
      json["boxes"].push_back(
          {{"kind", entry_for(std::array{"cpu", "bridge", "gpu", "nic", "other"}, box.kind)},
           {"name", box.name},
           {"note", box.note},
           {"parent", box.parent},
           {"uplink", box.uplink},
           {"links_to_switch", box.links_to_switch},
           {"rank", nullptr}});
    }
    for (const RankIndex rank : host.ranks) {
      if (!box_of_.contains(rank)) continue;
      Json& part = json["boxes"][box_of_[rank]];
      part["rank"] = job_.ranks[rank].number;
      part["is_culprit"] = is_culprit(rank);
    }
    return entry->second;
  }

  const Job& job_;
  const JobSetup& setup_;
  const Blame& blame_;
  std::vector<Host> hosts_;
  // By RankIndex.
  std::vector<std::size_t> host_of_;
  std::set<RankIndex> ends_;
  // From hosts to their places in the page's list, and from their ranks to boxes.
  std::map<std::size_t, std::size_t> drawn_;
  std::map<RankIndex, std::size_t> box_of_;
  Json json_;
};

}  // namespace

Json topology_figure(const Report& report, const Blame& blame) {
  if (report.verdict.job == nullptr || report.verdict.job->ranks.empty()) return {};
  return TopologyFigure(report, blame).finish();
}

}  // namespace ringside
