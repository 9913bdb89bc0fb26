#include "agent/rings/reused_slots.h"

#include <bitset>

#include "abi/shared_memory.h"

namespace ringside {
namespace {

using Indexes = std::bitset<UINT16_MAX + 1>;

void add_to(CallTotal& sum, const CallTotal& total) {
  sum.calls += total.calls;
  sum.bytes += total.bytes;
  sum.total_wait = std::min(sum.total_wait + total.total_wait, kNever);
  sum.longest_wait = std::max(sum.longest_wait, total.longest_wait);
  sum.untimed_calls += total.untimed_calls;
  sum.untimed_wait = std::min(sum.untimed_wait + total.untimed_wait, kNever);
}

void add_to(TrafficTotal& sum, const TrafficTotal& traffic) {
  sum.bytes += traffic.bytes;
  sum.bytes_received += traffic.bytes_received;
}

template <class Row>
void move_to_earlier(Table<Row>& table, const Indexes& replaced) {
  std::vector<Row> moved;
  table.erase_if([&](const Row& row) {
    if (replaced[row.communicator]) moved.push_back(row);
    return replaced[row.communicator];
  });
  for (Row& row : moved) {
    row.communicator = kEarlierCommunicators;
    if (Row* sum = table.find(row.key())) {
      add_to(*sum, row);
    } else {
      table.put(row);
    }
  }
}

}  // namespace

void forget_replaced_communicators(const Ring& ring, ProcessLog& process) {
  process.status.communicators_reused = shared::load(ring.status.communicators_reused);
  if (process.status.communicators_reused == 0) return;
  Indexes replaced;
  process.communicators.erase_if([&](const CommunicatorRecord& known) -> bool {
    return replaced[known.index] =
               shared::load(ring.communicators[known.index].created) != known.created;
  });
  if (replaced.none()) return;

  const auto is_replaced = [&](const CallSeries& row) { return replaced[row.id.communicator]; };
  process.lanes.erase_if(is_replaced);
  process.reductions.erase_if(is_replaced);
  process.milestones.erase_if([&](const Milestone& row) { return replaced[row.communicator]; });
  const auto is_own_and_replaced = [&](const auto& row) {
    return row.origin == tag_of(ring.identity.process_id) && replaced[row.communicator];
  };
  process.links.erase_if(is_own_and_replaced);
  process.proxy_operations.erase_if(is_own_and_replaced);
  move_to_earlier(process.totals, replaced);
  move_to_earlier(process.traffic, replaced);
}

}  // namespace ringside
