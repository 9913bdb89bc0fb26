#include "model/profile/call_totals.h"

#include <map>

#include "format/window.h"

namespace ringside {

std::vector<CallTotal> total_calls(const Selection& selection) {
  if (selection.job == nullptr) return {};
  std::map<std::pair<CommunicatorIndex, Function>, CallTotal> totals;
  for (const Rank& rank : selection.job->ranks) {
    if (!selection.has_rank(rank.number)) continue;
    const ProcessLog& log = rank.process->log;
    std::map<std::pair<std::uint16_t, Function>, CallTotal> own;
    const auto add = [&](const auto& row, std::uint64_t calls, std::uint64_t bytes,
                         Nanoseconds time) {
      CallTotal& total = own[{row.communicator, row.function}];
      total.calls += calls;
      total.bytes += bytes;
      total.time += time;
    };
    for (const TotalRecord& row : log.totals) add(row, row.calls, row.bytes, 0);
    for (const CallRecord& call : log.calls) add(call, 1, call.bytes(), 0);
    // This has only the calls whose end is known.
    for (const TotalRecord& row : totals_until(log, kNever)) add(row, 0, 0, row.estimated_wait());
    for (const Seat& seat : rank.seats) {
      if (seat.member->record->witness == Witness::kForming) continue;
      const std::uint16_t index = seat.member->record->index;
      for (auto part = own.lower_bound({index, Function::kUnknown});
           part != own.end() && part->first.first == index; ++part) {
        CallTotal& total = totals[{seat.communicator, part->first.second}];
        total = {&selection.job->communicators[seat.communicator],
                 part->first.second,
                 total.ranks + 1,
                 total.calls + part->second.calls,
                 total.bytes + part->second.bytes,
                 total.time + part->second.time};
      }
    }
  }
  std::vector<CallTotal> sorted;
  sorted.reserve(totals.size());
  for (const auto& [key, total] : totals) sorted.push_back(total);
  std::stable_sort(sorted.begin(), sorted.end(), [](const CallTotal& left, const CallTotal& right) {
    return left.time > right.time;
  });
  return sorted;
}

}  // namespace ringside
