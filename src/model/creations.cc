#include "model/creations.h"

#include <algorithm>
#include <map>
#include <set>

#include "format/window.h"
#include "model/communicators.h"
#include "model/ranks.h"

namespace ringside {
namespace {

// Beyond anything that a ring gives.
constexpr std::uint16_t kFirstMadeUpIndex = 0x8000;
constexpr std::uint64_t kFirstMadeUpSerial = std::uint64_t{1} << 62;
// Clocks are not aligned yet.
constexpr Nanoseconds kClockSlack = kSecond;

struct Joiner {
  Process* process = nullptr;
  const ApiRecord* call = nullptr;

  Nanoseconds until() const {
    const Nanoseconds ended = process->log.status.ended;
    return call->is_pending() ? (ended != 0 ? ended : kNever) : call->returned;
  }
};

std::uint16_t add_made_up(ProcessLog& log, CommunicatorRecord record) {
  const std::uint16_t last =
      log.communicators.empty() ? 0 : log.communicators[log.communicators.size() - 1].index;
  record.index = std::max<std::uint16_t>(last + 1, kFirstMadeUpIndex);
  record.witness = Witness::kForming;
  return log.communicators.put(record).index;
}

void add_joiner(const Joiner& joiner, std::uint64_t id, bool has_ended) {
  const ApiRecord& api = *joiner.call;
  CommunicatorRecord communicator;
  communicator.id = id;
  communicator.created = api.began;
  communicator.closed = api.returned;
  communicator.rank = api.size > 0 ? api.rank : 0;
  communicator.size = std::max(api.size, 1);
  communicator.thread = api.thread;
  assign_text(communicator.name, text_of(api.name));
  if (const auto* parent = joiner.process->log.communicators.find(api.communicator - 1)) {
    communicator.bus_id = parent->bus_id;
  }

  CallRecord call;
  call.serial = kFirstMadeUpSerial + api.serial;
  call.position = 1;
  call.issued = call.launched = call.kernel_started = api.began;
  call.kernel_ended = has_ended ? api.returned : 0;
  call.kernels_started = 1;
  call.kernels_ended = has_ended ? 1 : 0;
  call.thread = api.thread;
  call.communicator = add_made_up(joiner.process->log, communicator);
  call.function = api.action == ApiAction::kCreate ? Function::kCreation : Function::kManagement;
  call.datatype = DataType::kBytes;
  call.site = api.site;
  call.on_host = 1;
  joiner.process->log.calls.put(call);
}

void add_if_troubled(const std::vector<Joiner>& joiners, std::uint64_t id) {
  const bool all_joined = static_cast<int>(joiners.size()) >= joiners[0].call->size;
  // One in the background may have ended with nobody looking.
  const auto is_trouble = [&](const Joiner& joiner) {
    return (joiner.call->has_failed() && joiner.call->action == ApiAction::kCreate) ||
           (joiner.call->is_pending() && !(all_joined && joiner.call->in_background != 0));
  };
  if (std::none_of(joiners.begin(), joiners.end(), is_trouble)) return;
  for (const Joiner& joiner : joiners) {
    // One that failed for want of a rank has given up waiting.
    add_joiner(joiner, id,
               !joiner.call->is_pending() && (all_joined || !joiner.call->has_failed()));
  }
}

// By number in a communicator.
using Found = std::map<int, const Process*>;

// Who has yet to join a shrink. The parent's members keep their order, so those between two that
// have joined take the numbers between theirs. Nothing if that leaves a choice.
std::optional<Found> find_kept_members(const Communicator& parent, const Communicator& shrunk) {
  Found found;
  std::vector<const Process*> between;
  int number = 0;
  const auto number_them = [&](int until) {
    if (number < until && std::ssize(between) != until - number) return false;
    for (std::size_t index = 0; number < until; ++index) found[number++] = between[index];
    between.clear();
    number = until + 1;
    return true;
  };
  const auto was_alive = [&](const Member& member) {
    const Nanoseconds ended = member.process->log.status.ended;
    return ended == 0 || ended > shrunk.members[0].record->created + kClockSlack;
  };
  auto joined = shrunk.members.begin();
  for (const Member& member : parent.members) {
    if (joined != shrunk.members.end() && joined->rank == member.rank) {
      if (!number_them((joined++)->number)) return std::nullopt;
    } else if (was_alive(member)) {
      between.push_back(member.process);
    }
  }
  return number_them(shrunk.size) ? std::optional(found) : std::nullopt;
}

// Another communicator in which all who have joined have the same numbers. One rank alone has the
// same number in many.
const Communicator* find_alike(const Job& job, const Communicator& forming) {
  if (forming.members.size() < 2) return nullptr;
  const std::vector<Seat>& seats = job.ranks[forming.members[0].rank].seats;
  const Communicator* found = nullptr;
  for (const Seat& seat : seats) {
    const Communicator& other = job.communicators[seat.communicator];
    const auto agrees = [&](const Member& member) {
      const Member* same = other.find(member.number);
      return same != nullptr && same->rank == member.rank;
    };
    if (other.witness() == Witness::kForming || other.size != forming.size ||
        !std::all_of(forming.members.begin(), forming.members.end(), agrees)) {
      continue;
    }
    const auto is_same_rank = [](const Member& left, const Member& right) {
      return left.rank == right.rank;
    };
    if (found != nullptr && !std::equal(found->members.begin(), found->members.end(),
                                        other.members.begin(), other.members.end(), is_same_rank)) {
      return nullptr;
    }
    found = &other;
  }
  return found;
}

class Absentees {
 public:
  Absentees(const Job& job, const Processes& bystanders) : job_(job) {
    // Of two with one rank, the later.
    for (const auto& process : bystanders) {
      by_number_[process->launcher_rank().value_or(-1)] = process.get();
    }
    for (const Rank& rank : job.ranks) by_number_[rank.number] = rank.process;
    for (const auto& [number, process] : by_number_) {
      const ProcessLog& log = process->log;
      const auto is_in_call = [&](const CallRecord& call) { return is_unfinished(call, log); };
      if (std::none_of(log.calls.begin(), log.calls.end(), is_in_call)) idle_.push_back(process);
    }
  }

  std::map<const Communicator*, Found> find() const {
    std::map<const Communicator*, Found> found;
    std::vector<const Communicator*> unsettled;
    for (const Communicator& forming : job_.communicators) {
      if (forming.witness() != Witness::kForming) continue;
      if (std::optional<Found> known = by_numbers(forming)) {
        found[&forming] = std::move(*known);
      } else {
        unsettled.push_back(&forming);
      }
    }
    const int all = std::max(job_.world_size, job_.processes[0]->launcher_size().value_or(0));
    if (std::ssize(by_number_) < all) return found;
    for (const Communicator* forming : unsettled) {
      const std::vector<int> missing = forming->missing_members();
      std::vector<const Process*> candidates;
      if (forming->size == std::ssize(by_number_)) {
        candidates = outside(*forming);
      } else if (unsettled.size() == 1) {
        // Several creations may be waiting for each other's ranks instead.
        candidates = idle_;
      }
      if (candidates.size() != missing.size()) continue;
      for (std::size_t index = 0; index < missing.size(); ++index) {
        found[forming][missing[index]] = candidates[index];
      }
    }
    return found;
  }

 private:
  // Nothing unless it is known what the communicator's numbers stand for.
  std::optional<Found> by_numbers(const Communicator& forming) const {
    const std::vector<int> missing = forming.missing_members();
    Found found;
    if (missing.empty() || job_.is_world(forming)) {
      for (const int number : missing) {
        if (by_number_.contains(number)) found[number] = by_number_.at(number);
      }
      return found;
    }
    const Seat* parent = job_.parent_of(forming);
    const Communicator* alike =
        parent != nullptr ? &job_.communicators[parent->communicator] : find_alike(job_, forming);
    if (alike == nullptr) return std::nullopt;
    if (alike->size > forming.size) return find_kept_members(*alike, forming);
    for (const int number : missing) {
      if (const Member* member = alike->find(number)) found[number] = member->process;
    }
    return found;
  }

  std::vector<const Process*> outside(const Communicator& forming) const {
    std::map<int, const Process*> rest = by_number_;
    for (const Member& member : forming.members) rest.erase(job_.ranks[member.rank].number);
    std::vector<const Process*> processes;
    processes.reserve(rest.size());
    for (const auto& [number, process] : rest) processes.push_back(process);
    return processes;
  }

  const Job& job_;
  std::map<int, const Process*> by_number_;
  std::vector<const Process*> idle_;
};

}  // namespace

void add_forming_communicators(Processes& processes) {
  std::map<std::uint64_t, std::vector<Joiner>> meetings;
  for (const auto& process : processes) {
    for (const ApiRecord& call : process->log.api_calls) {
      const bool may_have_partners =
          call.action == ApiAction::kCreate || call.action == ApiAction::kCollective;
      if (!may_have_partners && (!call.is_pending() || call.action == ApiAction::kEndJob)) continue;
      meetings[call.meeting_of(process->id)].push_back({process.get(), &call});
    }
  }
  for (auto& [id, joiners] : meetings) {
    std::sort(joiners.begin(), joiners.end(), [](const Joiner& left, const Joiner& right) {
      return left.call->began < right.call->began;
    });
    // An id can recur, as with NCCL_COMM_ID.
    std::vector<Joiner> together;
    std::set<int> taken;
    Nanoseconds until = 0;
    for (const Joiner& joiner : joiners) {
      if (!together.empty() &&
          (taken.contains(joiner.call->rank) || joiner.call->began - kClockSlack > until)) {
        add_if_troubled(std::exchange(together, {}), id);
        taken.clear();
        until = 0;
      }
      together.push_back(joiner);
      taken.insert(joiner.call->rank);
      until = std::max(until, joiner.until());
    }
    add_if_troubled(together, id);
  }
}

void seat_absentees(Processes& processes, Processes bystanders) {
  Job job;
  job.processes = std::move(processes);
  job.communicators = match_communicators(job.processes);
  identify_ranks(job);
  std::multimap<const Process*, CommunicatorRecord> seats;
  for (const auto& [communicator, absentees] : Absentees(job, bystanders).find()) {
    const Seat* parent = job.parent_of(*communicator);
    std::map<const Process*, Nanoseconds> closed_parent;
    if (parent != nullptr) {
      for (const Member& member : job.communicators[parent->communicator].members) {
        closed_parent[member.process] = member.record->closed != 0 ? member.began_closing() : 0;
      }
    }
    for (const auto& [number, process] : absentees) {
      CommunicatorRecord record = *communicator->members[0].record;
      record.rank = number;
      record.closed = closed_parent[process];
      record.thread = 0;
      record.bus_id = {};
      seats.emplace(process, record);
    }
  }
  processes = std::move(job.processes);
  for (auto& process : bystanders) {
    if (seats.contains(process.get())) processes.push_back(std::move(process));
  }
  for (const auto& process : processes) {
    const auto [first, last] = seats.equal_range(process.get());
    for (auto seat = first; seat != last; ++seat) add_made_up(process->log, seat->second);
  }
}

}  // namespace ringside
