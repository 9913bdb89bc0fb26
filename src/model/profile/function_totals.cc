#include "model/profile/function_totals.h"

#include <map>

namespace ringside {

std::vector<FunctionTotal> total_calls(const Selection& selection) {
  if (selection.job == nullptr) return {};
  std::map<std::pair<CommunicatorIndex, Function>, FunctionTotal> totals;
  for (const Rank& rank : selection.job->ranks) {
    if (!selection.has_rank(rank.number)) continue;
    std::map<std::pair<std::uint16_t, Function>, FunctionTotal> own;
    for (const CallTotal& row : rank.totals_until(kNever)) {
      own[{row.communicator, row.function}].time += row.estimated_wait();
    }
    // Those totals lack the calls whose end is not known, so calls and bytes are counted apart.
    const auto count = [&](const CallTotal& row, std::uint64_t calls, std::uint64_t bytes) {
      FunctionTotal& total = own[{row.communicator, row.function}];
      total.calls += calls;
      total.bytes += bytes;
    };
    for (const CallTotal& row : rank.process->earlier_calls) count(row, row.calls, row.bytes);
    for (const Operation& call : rank.operations) count(CallTotal::for_call(call), 1, call.bytes());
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
  std::ranges::stable_sort(sorted, std::greater(), &FunctionTotal::time);
  return sorted;
}

}  // namespace ringside
