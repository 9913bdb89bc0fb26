#include "report/html/figures.h"

namespace ringside {
namespace {

constexpr std::size_t kMostTotals = 20;

// Bytes by the bins of sender and receiver.
class TrafficMatrix {
 public:
  explicit TrafficMatrix(const Job& job)
      : job_(job),
        bins_(job.ranks.size()),
        direct_(bins_.size() * bins_.size()),
        spread_(direct_) {}

  std::size_t bin_of(RankIndex rank) const { return rank / bins_.width; }

  void add(const Traffic& traffic) {
    const std::size_t sender = bin_of(static_cast<RankIndex>(
        std::ranges::lower_bound(job_.ranks, traffic.rank, {}, &Rank::number) -
        job_.ranks.begin()));
    const Communicator& communicator = *traffic.communicator;
    const auto sent = static_cast<double>(traffic.moved.sent);
    if (traffic.moved.peer != kAllPeers) {
      const Member* peer = communicator.find(traffic.moved.peer);
      if (peer != nullptr) direct_[sender * bins_.size() + bin_of(peer->rank)] += sent;
      return;
    }
    for (const auto& [bin, members] : members_by_bin(communicator)) {
      spread_[sender * bins_.size() + bin] +=
          sent * (members - (bin == sender ? 1 : 0)) / std::max(communicator.size - 1, 1);
    }
  }

  Json finish() const {
    Json json;
    for (std::size_t bin = 0; bin < bins_.size(); ++bin) {
      json["bins"].push_back(
          std::pair(job_.ranks[bins_.begin(bin)].number, job_.ranks[bins_.end(bin) - 1].number));
    }
    const auto rounded = [](double bytes) { return std::llround(bytes); };
    json["direct"] = transformed(direct_, rounded);
    json["spread"] = transformed(spread_, rounded);
    return json;
  }

 private:
  const std::map<std::size_t, int>& members_by_bin(const Communicator& communicator) {
    std::map<std::size_t, int>& counts = members_[&communicator];
    if (!counts.empty()) return counts;
    for (const Member& member : communicator.members) ++counts[bin_of(member.rank)];
    return counts;
  }

  const Job& job_;
  Bins bins_;
  // Bytes sent to one peer, and bytes of collectives, spread over all other members.
  std::vector<double> direct_;
  std::vector<double> spread_;
  std::map<const Communicator*, std::map<std::size_t, int>> members_;
};

}  // namespace

Json traffic_figure(const Report& report, const Blame& blame) {
  if (report.traffic.empty()) return {};
  TrafficMatrix matrix(*report.verdict.job);
  std::map<Family, double> by_family;
  for (const Traffic& traffic : report.traffic) {
    if (traffic.moved.sent == 0) continue;
    matrix.add(traffic);
    by_family[report.families.of(*traffic.communicator)] += static_cast<double>(traffic.moved.sent);
  }
  if (by_family.empty()) return {};
  Json json = matrix.finish();
  json["marked"] = transformed(blame.links, [&](const BlamedLink& link) {
    return std::pair(matrix.bin_of(link.sender), matrix.bin_of(link.receiver));
  });
  std::vector<std::pair<Family, double>> totals(by_family.begin(), by_family.end());
  std::ranges::stable_sort(totals, std::greater(), &std::pair<Family, double>::second);
  totals.resize(std::min(totals.size(), kMostTotals));
  for (const auto& [family, bytes] : totals) {
    json["totals"].push_back({{"on", report.families.label(family)}, {"bytes", bytes}});
  }
  return json;
}

}  // namespace ringside
