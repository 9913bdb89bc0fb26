#include "model/profile/function_totals.h"

#include <map>

namespace ringside {

std::vector<FunctionTotal> total_calls(const Selection& selection) {
  if (selection.job == nullptr) return {};
  std::map<std::pair<CommunicatorIndex, Function>, FunctionTotal> totals;
  for (const Rank& rank : selection.job->ranks) {
    if (!selection.has_rank(rank.number)) continue;
    std::map<std::pair<std::uint16_t, Function>, FunctionTotal> own;
    const auto add = [&](const CallTotal& row, std::uint64_t calls, std::uint64_t bytes,
                         Nanoseconds time) {
      FunctionTotal& total = own[{row.communicator, row.function}];
      total.calls += calls;
      total.bytes += bytes;
      total.time += time;
    };
    for (const CallTotal& row : rank.process->earlier_calls) add(row, row.calls, row.bytes, 0);
    for (const Operation& call : rank.operations)
      add(CallTotal::for_call(call), 1, call.bytes(), 0);
    // This has only the calls whose end is known.
    for (const CallTotal& row : rank.totals_until(kNever)) add(row, 0, 0, row.estimated_wait());
    for (const Member* member : rank.memberships) {
      if (member->is_rendezvous) continue;
      const std::uint16_t index = member->index;
      for (auto part = own.lower_bound({index, Function::kUnknown});
           part != own.end() && part->first.first == index; ++part) {
        FunctionTotal& total = totals[{member->communicator, part->first.second}];
        total = {&selection.job->communicators[member->communicator],
                 part->first.second,
                 total.ranks + 1,
                 total.calls + part->second.calls,
                 total.bytes + part->second.bytes,
                 total.time + part->second.time};
      }
    }
  }
  std::vector<FunctionTotal> sorted;
  sorted.reserve(totals.size());
  for (const auto& [key, total] : totals) sorted.push_back(total);
  std::stable_sort(
      sorted.begin(), sorted.end(),
      [](const FunctionTotal& left, const FunctionTotal& right) { return left.time > right.time; });
  return sorted;
}

}  // namespace ringside
