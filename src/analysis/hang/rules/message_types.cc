// Compares the types of sends and receives that match by tag. Which send a receive has got is not
// recorded, so it is at fault only if it differs from every send that it may have got.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <span>

#include "analysis/hang/rules/rules.h"
#include "analysis/phrases.h"
#include "base/parallel.h"

namespace ringside {
namespace {

// Newest first.
using Messages = std::vector<const Operation*>;
// By SeriesKey::packed().
using MessagesBySeries = std::map<std::uint64_t, Messages>;

struct OddMessage {
  const Operation* send = nullptr;
  const Operation* receive = nullptr;
};

bool has_type(const Operation* call) { return call->datatype != DataType::kBytes; }

// Programs often ignore the sign, and come to no harm.
DataType without_sign(DataType type) {
  if (type == DataType::kUint32) return DataType::kInt32;
  return type == DataType::kUint64 ? DataType::kInt64 : type;
}

// Those since the last call that is not listed.
MessagesBySeries latest_messages_of(const Rank& rank) {
  MessagesBySeries messages;
  Nanoseconds listed_since = 0;
  for (const Operation& call : rank.operations) {
    if (call.serial < rank.process->listed_from || call.member->is_rendezvous) continue;
    if (listed_since == 0) listed_since = call.called;
    // A request that outlives its slot is listed again, out of its order.
    if (call.is_message() && call.member->library->has_typed_messages && call.sequence != 0 &&
        call.called >= listed_since) {
      messages[call.series().packed()].push_back(&call);
    }
  }
  for (auto& [series, calls] : messages) std::ranges::reverse(calls);
  return messages;
}

// Whether the order of the calls is that in which the library has matched them.
bool is_in_order(const Messages& calls) {
  const auto is_plain = [&](const Operation* call) {
    return has_type(call) && call->thread == calls[0]->thread;
  };
  return std::ranges::all_of(calls, is_plain) &&
         std::ranges::is_sorted(calls, std::greater(), &Operation::called);
}

// Messages of one tag do not overtake each other. So the n-th newest receive has got the n-th
// newest send, or an older one if some of the `unreceived` are newer.
std::optional<OddMessage> compare_in_tag(const Messages& sends, const Messages& receives,
                                         std::size_t unreceived, bool has_all) {
  const bool is_exact = has_all && is_in_order(sends) && is_in_order(receives);
  for (std::size_t index = receives.size(); index-- > 0;) {
    const Operation& receive = *receives[index];
    const std::size_t end = index + unreceived + 1;
    if (!has_type(&receive) || (has_all ? index >= sends.size() : end > sends.size())) continue;
    const std::uint64_t size = size_of(receive.datatype);
    const Operation* odd = nullptr;
    for (const Operation* send :
         is_exact ? std::span(sends).first(std::min(end, sends.size())).subspan(index)
                  : std::span(sends)) {
      if ((send->bytes() + size - 1) / size != receive.count) continue;
      const bool fits =
          !has_type(send) || without_sign(send->datatype) == without_sign(receive.datatype);
      odd = fits ? nullptr : send;
      if (fits) break;
    }
    if (odd != nullptr) return OddMessage{odd, &receive};
  }
  return std::nullopt;
}

// Empty messages have no type, and leaving them out keeps the order of the rest.
std::optional<OddMessage> compare_types(const Messages& sends, const Messages& receives) {
  const Member& sender = *sends[0]->member;
  const Member& receiver = *receives[0]->member;
  // The sender's data may end before a message that the receiver's has.
  const Nanoseconds known_until = sender.closed != 0 || sender.process->ended != 0
                                      ? kNever
                                      : sender.process->observed - kSecond;
  const std::uint64_t sent = sender.calls_in(sends[0]->series());
  const std::uint64_t posted = receiver.calls_in(receives[0]->series());
  auto unreceived = static_cast<std::int64_t>(sent - posted);
  std::map<std::int64_t, std::pair<Messages, Messages>> by_tag;
  for (const Operation* call : receives) {
    if (!call->has_ended_before(known_until) || call->detail < 0 || call->count == 0) {
      ++unreceived;
    } else {
      by_tag[call->detail].second.push_back(call);
    }
  }
  for (const Operation* call : sends) {
    if (call->count > 0) by_tag[call->detail].first.push_back(call);
  }
  if (unreceived < 0) return std::nullopt;
  const bool has_all = sends.size() == sent && receives.size() == posted;
  for (const auto& [tag, calls] : by_tag) {
    if (const auto odd = compare_in_tag(calls.first, calls.second, unreceived, has_all)) return odd;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Finding> find_different_types(const Job& job) {
  std::vector<MessagesBySeries> messages(job.ranks.size());
  for_each_in_parallel(job.ranks.size(), [&](std::size_t rank) {
    messages[rank] = latest_messages_of(job.ranks[rank]);
  });
  std::vector<OddMessage> found;
  for (const MessagesBySeries& of_rank : messages) {
    for (const auto& [series, receives] : of_rank) {
      const Operation& example = *receives[0];
      const Communicator& communicator = job.communicator_of(example);
      const Member* sender = communicator.find(example.peer);
      if (example.function != Function::kRecv || sender == nullptr ||
          !communicator.sequences_agree) {
        continue;
      }
      const MessagesBySeries& of_sender = messages[sender->rank];
      const auto sends =
          of_sender.find(sender->partner_series(SeriesKind::kReceives, *example.member).packed());
      if (sends == of_sender.end()) continue;
      if (const auto odd = compare_types(sends->second, receives)) found.push_back(*odd);
    }
  }
  if (found.empty()) return std::nullopt;

  const auto [send, receive] =
      std::ranges::min(found, {}, [](const OddMessage& each) { return each.receive->ended; });
  Finding finding;
  finding.call = refer_to(*receive);
  for (const Operation* call : {send, receive}) {
    finding.culprits.push_back(call->member->rank);
    finding.sides.push_back({{call->member->rank}, refer_to(*call)});
  }
  sort_unique(finding.culprits);
  conclude(
      job, finding, rule("different-types"),
      fmt::format(
          "{} sent {}, and {} received it as {}, in {}{}", introduce(job, {send->member->rank}),
          name_of(send->datatype), introduce(job, {receive->member->rank}),
          name_of(receive->datatype), locate_call(job, refer_to(*receive)),
          found.size() > 1 ? fmt::format(" (the first of {} such pairs)", found.size()) : ""));
  return finding;
}

}  // namespace ringside
