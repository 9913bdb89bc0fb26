// The calls that NCCL's own lines show: creations, collectives under NCCL_DEBUG_SUBSYS=COLL, and
// the operations of RCCL's proxy trace.
#include <fmt/format.h>

#include "import/log/ranks.h"

namespace ringside::importer {
namespace {

using LoggedMembers = std::map<int, std::pair<int, const LoggedCommunicator*>>;

// By id, and then by number: the world rank, and what it logged.
std::map<std::uint64_t, LoggedMembers> communicators_in(const LoggedJob& logged) {
  std::map<std::uint64_t, LoggedMembers> communicators;
  for (const auto& [number, rank] : logged.ranks) {
    for (const Writer* writer : rank.writers) {
      for (const auto& [address, each] : writer->communicators) {
        if (each.id != 0) communicators[each.id][each.number] = {number, &each};
      }
    }
  }
  return communicators;
}

// A rank whose log is not here may have joined, so all must be.
void add_creation(std::uint64_t id, const LoggedMembers& members, const LoggedJob& logged,
                  JobData& job) {
  const int size = members.begin()->second.second->size;
  const auto is_heard = [](const auto& rank) { return !rank.second.writers.empty(); };
  const auto is_created = [](const auto& member) { return member.second.second->is_created; };
  if (size != job.world_size || std::ranges::count_if(logged.ranks, is_heard) < size ||
      std::ranges::any_of(members, is_created)) {
    return;
  }
  for (auto& [number, rank] : job.ranks) rank.process.sees_waits = true;
  for (const auto& [number, member] : members) {
    Process& process = job.ranks[member.first].process;
    process.reports_stall = true;
    process.blocking_calls.push_back({.name = member.second->creator,
                                      .action = ApiAction::kCreate,
                                      .rendezvous = id,
                                      .number = number,
                                      .size = size});
  }
}

// The lines show that a call was made, but not whether it ended.
void add_collectives(std::uint64_t id, const LoggedMembers& members, JobData& job) {
  std::vector<int> ranks;
  for (const auto& [number, member] : members) {
    if (member.second->size != std::ssize(members)) return;
    ranks.push_back(member.first);
  }
  if (std::set(ranks.begin(), ranks.end()).size() != ranks.size()) return;
  const auto list = std::make_shared<const std::vector<int>>(std::move(ranks));
  for (const auto& [number, member] : members) {
    const LoggedCommunicator& own = *member.second;
    RankData& rank = job.ranks[member.first];
    const std::uint16_t group = rank.join({.key = fmt::format("logged {}", id),
                                           .name = fmt::format("{:#x}", id),
                                           .ranks = list,
                                           .collectives = own.collectives});
    rank.process.sees_waits = true;
    rank.process.caveat = "NCCL logs a call when it is made, and a log may lack its last lines";
    std::uint64_t sequence = own.collectives - own.latest.size();
    for (const Signature& call : own.latest) {
      rank.calls.push_back({.membership = group,
                            .function = call.function,
                            .datatype = call.datatype,
                            .count = std::min<std::uint64_t>(call.count, std::uint64_t{1} << 40),
                            .peer = call.root,
                            .sequence = ++sequence});
    }
  }
}

void add_transfers(const LoggedJob& logged, JobData& job) {
  std::vector<const Writer*> writers = logged.other_writers;
  for (const auto& [number, rank] : logged.ranks) {
    writers.insert(writers.end(), rank.writers.begin(), rank.writers.end());
  }
  // By communicator and number.
  std::map<std::uint64_t, std::map<int, std::vector<const LoggedTransfer*>>> all;
  for (const Writer* writer : writers) {
    for (const LoggedTransfer& each : writer->transfers) {
      std::vector<const LoggedTransfer*>& active = all[each.communicator][each.number];
      if (each.state != State::kDone) active.push_back(&each);
    }
  }
  // Its numbers are world ranks only if the job has no other communicator.
  if (all.size() != 1) {
    if (!all.empty()) job.notes.emplace_back("proxy traces of several communicators are not read");
    return;
  }
  const auto& [id, members] = *all.begin();
  const Group group{.key = "proxy", .name = fmt::format("{:#x}", id), .is_world = true};
  for (auto [number, active] : members) {
    job.ranks[number].join(group);
    if (active.empty()) continue;
    std::ranges::stable_sort(active, {}, &LoggedTransfer::operation);
    RankData& rank = job.ranks[number];
    const Function function = active[0]->function;
    const Operation& call =
        rank.add_wait(group, is_point_to_point(function) ? Function::kUnknown : function);
    for (const LoggedTransfer* each : active) {
      job.note_size(each->peer + 1);
      if (each->operation != active[0]->operation) break;
      rank.transfers.push_back(static_cast<const Transfer&>(*each));
      rank.transfers.back().membership = call.membership;
      // A rank may have no use for the network, but not one whose data is awaited over it.
      const auto peer = members.find(each->peer);
      if (!each->is_send && peer != members.end() && peer->second.empty()) {
        job.ranks[each->peer].process.sees_waits = true;
        job.ranks[each->peer].process.caveat =
            "a proxy trace shows only the network's part of a call";
      }
    }
  }
}

}  // namespace

void add_library_calls(const LoggedJob& logged, JobData& job) {
  if (job.has_calls()) return;
  add_transfers(logged, job);
  if (job.has_calls()) return;
  const auto communicators = communicators_in(logged);
  const bool has_collectives = std::ranges::any_of(communicators, [](const auto& each) {
    return each.second.begin()->second.second->collectives > 0;
  });
  for (const auto& [id, members] : communicators) {
    add_creation(id, members, logged, job);
    if (has_collectives) add_collectives(id, members, job);
  }
}

}  // namespace ringside::importer
