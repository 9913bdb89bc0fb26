#include <algorithm>
#include <map>

#include "base/parallel.h"
#include "interpret/nccl/nccl.h"

namespace ringside::nccl {

namespace {

// Fewer operations than this say nothing of a link's speed.
constexpr std::uint64_t kFewestOperations = 3;

Connection connection_of(const auto& row) {
  return {row.communicator, row.peer, row.channel, row.is_send != 0, row.function};
}

LinkSpeed speed_of(const LinkRecord& link) {
  auto times = link.times;
  const std::size_t known = std::min(link.operations, times.size());
  std::sort(times.begin(), times.begin() + static_cast<std::ptrdiff_t>(known));
  const auto lower_quartile = static_cast<double>(times[(known - 1) / 4]);
  return {connection_of(link), link.bytes, link.call_bytes, lower_quartile / link.bytes};
}

// With PXN a proxy also works for other processes of its node, and its rows have their tags.
class Owners {
 public:
  explicit Owners(std::span<ProcessBuilder> builders) {
    for (ProcessBuilder& each : builders) {
      by_tag_[{each.process->boot, tag_of(each.process->id)}].push_back(&each);
    }
  }

  // Tags are short, so of several it is the one that started nearest to the relay. Null if none.
  ProcessBuilder* find(const Process& relay, std::uint32_t tag) {
    const std::vector<ProcessBuilder*>& candidates = by_tag_[{relay.boot, tag}];
    const auto nearest = std::ranges::min_element(candidates, {}, [&](const ProcessBuilder* each) {
      return std::abs(each->process->started - relay.started);
    });
    return nearest != candidates.end() ? *nearest : nullptr;
  }

 private:
  std::map<std::pair<std::string_view, std::uint32_t>, std::vector<ProcessBuilder*>> by_tag_;
};

// `owner_of` gives the builder for a row's tag, or null to leave the row out.
void add_rows(const ProcessLog& log, const Process& runner, auto owner_of) {
  const auto add = [&](const auto& row, auto list, auto convert) {
    ProcessBuilder* owner = owner_of(row.origin);
    if (owner == nullptr) return;
    Connection& added = (owner->*list).emplace_back(convert(row));
    if (owner->process.get() != &runner) added.relay_process = runner.id;
  };
  for (const ProxyRecord& row : log.proxy_operations) {
    add(row, &ProcessBuilder::transfers, transfer_of);
  }
  for (const LinkRecord& row : log.links) {
    if (row.operations >= kFewestOperations && row.bytes > 0) {
      add(row, &ProcessBuilder::links, speed_of);
    }
  }
}

}  // namespace

Transfer transfer_of(const ProxyRecord& operation) {
  return {connection_of(operation),
          operation.serial,
          operation.call,
          operation.sequence,
          entry_for(std::array{State::kQueued, State::kRunning, State::kDone}, operation.phase),
          operation.steps,
          operation.counters,
          operation.began,
          operation.moved};
}

void add_transfers(std::span<ProcessLog* const> logs, std::span<ProcessBuilder> builders) {
  std::vector<Flag> relays(logs.size());
  for_each_in_parallel(logs.size(), [&](std::size_t index) {
    ProcessBuilder& builder = builders[index];
    builder.transfers.reserve(logs[index]->proxy_operations.size());
    add_rows(*logs[index], *builder.process, [&](std::uint32_t tag) {
      if (tag == tag_of(builder.process->id)) return &builder;
      relays[index] = 1;
      return static_cast<ProcessBuilder*>(nullptr);
    });
  });
  std::optional<Owners> owners;
  for (std::size_t index = 0; index < logs.size(); ++index) {
    if (relays[index] == 0) continue;
    if (!owners) owners.emplace(builders);
    const Process& relay = *builders[index].process;
    add_rows(*logs[index], relay, [&](std::uint32_t tag) {
      return tag != tag_of(relay.id) ? owners->find(relay, tag) : nullptr;
    });
  }
}

}  // namespace ringside::nccl
