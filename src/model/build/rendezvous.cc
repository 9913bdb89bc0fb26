#include "model/build/rendezvous.h"

#include <algorithm>
#include <map>
#include <set>

namespace ringside {
namespace {

// Beyond the serial of any other operation.
constexpr std::uint64_t kFirstMadeUpSerial = std::uint64_t{1} << 62;
// Clocks are not aligned yet.
constexpr Nanoseconds kClockSlack = kSecond;

struct Joiner {
  ProcessBuilder* builder = nullptr;
  const BlockingCall* call = nullptr;

  Nanoseconds until() const {
    const Nanoseconds ended = builder->process->ended;
    return call->is_pending() ? (ended != 0 ? ended : kNever) : call->returned;
  }
};

void add_joiner(const Joiner& joiner, bool has_ended) {
  ProcessBuilder& builder = *joiner.builder;
  const BlockingCall& call = *joiner.call;
  const auto parent = std::ranges::find(builder.memberships, call.membership, &Membership::index);
  const std::uint16_t membership =
      builder.join({.id = call.rendezvous,
                    .number = call.size > 0 ? call.number : 0,
                    .size = std::max(call.size, 1),
                    .name = call.name,
                    .created = call.began,
                    .closed = call.returned,
                    .thread = call.thread,
                    .bus_id = parent != builder.memberships.end() ? parent->bus_id : "",
                    .sees_ends = false,
                    .is_rendezvous = true});
  const State unfailed = has_ended ? State::kDone : State::kRunning;
  builder.add(membership, {.function = call.action == ApiAction::kCreate ? Function::kCreation
                                                                         : Function::kManagement,
                           .datatype = DataType::kBytes,
                           .serial = kFirstMadeUpSerial + membership,
                           .state = call.has_failed() ? State::kFailed : unfailed,
                           .evidence = Evidence::kHostCall,
                           .on_host = true,
                           .thread = call.thread,
                           .site = call.site,
                           .called = call.began,
                           .queued = call.began,
                           .started = call.began,
                           .ended = has_ended ? call.returned : 0});
}

void add_if_troubled(const std::vector<Joiner>& joiners) {
  const bool all_joined = static_cast<int>(joiners.size()) >= joiners[0].call->size;
  // A creation in the background may have ended without the program asking.
  const auto is_trouble = [&](const Joiner& joiner) {
    return (joiner.call->has_failed() &&
            (joiner.call->action == ApiAction::kCreate || joiner.call->waits_for_keys())) ||
           (joiner.call->is_pending() && !(all_joined && joiner.call->in_background));
  };
  if (std::ranges::none_of(joiners, is_trouble)) return;
  for (const Joiner& joiner : joiners) {
    // A rank whose creation failed while another was missing still counts as waiting for that one.
    const BlockingCall& call = *joiner.call;
    add_joiner(joiner,
               !call.is_pending() && !call.waits_for_keys() && (all_joined || !call.has_failed()));
  }
}

// By number in a communicator.
using Found = std::map<int, const Process*>;

// Finds who has yet to join a shrink. The parent's members keep their order, so those between two
// that have joined take the numbers between theirs. Returns nothing if that leaves a choice.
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
    const Nanoseconds ended = member.process->ended;
    return ended == 0 || ended > shrunk.members[0].created + kClockSlack;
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

// Finds the communicator in which all ranks that have joined have the same numbers. That takes two
// ranks, since one alone has the same number in many communicators.
const Communicator* find_alike(const Job& job, const Communicator& rendezvous) {
  if (rendezvous.members.size() < 2) return nullptr;
  const Communicator* found = nullptr;
  for (const Member* own : job.ranks[rendezvous.members[0].rank].memberships) {
    const Communicator& other = job.communicators[own->communicator];
    const auto agrees = [&](const Member& member) {
      const Member* same = other.find(member.number);
      return same != nullptr && same->rank == member.rank;
    };
    if (other.is_rendezvous() || other.size != rendezvous.size ||
        !std::ranges::all_of(rendezvous.members, agrees)) {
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
  Absentees(const Job& job, const Builders& processes, const Builders& bystanders)
      : job_(job), launcher_size_(processes[0].process->launcher_size().value_or(0)) {
    // If two processes have the same rank, the later one counts.
    for (const ProcessBuilder& each : bystanders) {
      by_number_[each.process->launcher_rank().value_or(-1)] = each.process.get();
    }
    for (const Rank& rank : job.ranks) by_number_[rank.number] = rank.process;
    std::set<const Process*> in_calls;
    const auto waits = [](const Operation& call) {
      return call.on_host ? call.started != 0 && call.ended == 0 : call.is_unfinished();
    };
    for (const ProcessBuilder& each : processes) {
      if (std::ranges::any_of(each.operations, waits)) in_calls.insert(each.process.get());
    }
    for (const auto& [number, process] : by_number_) {
      if (!in_calls.contains(process)) idle_.push_back(process);
    }
  }

  std::map<const Communicator*, Found> find() const {
    std::map<const Communicator*, Found> found;
    std::vector<const Communicator*> unsettled;
    const bool awaits_keys = std::ranges::any_of(job_.communicators, [](const Communicator& each) {
      const BlockingCall* call = each.members.front().joining_call;
      return call != nullptr && call->waits_for_keys();
    });
    for (const Communicator& rendezvous : job_.communicators) {
      // A group whose back end connects late is made without all its members, who then use its
      // store.
      if (!rendezvous.is_rendezvous() &&
          !(awaits_keys && rendezvous.lacks_members() && job_.is_world(rendezvous))) {
        continue;
      }
      if (std::optional<Found> known = by_numbers(rendezvous)) {
        found[&rendezvous] = std::move(*known);
      } else {
        unsettled.push_back(&rendezvous);
      }
    }
    if (std::ssize(by_number_) < std::max(job_.world_size, launcher_size_)) return found;
    for (const Communicator* rendezvous : unsettled) {
      const std::vector<int> missing = rendezvous->missing_members();
      std::vector<const Process*> candidates;
      if (rendezvous->size == std::ssize(by_number_)) {
        candidates = outside(*rendezvous);
      } else if (unsettled.size() == 1) {
        // Several creations may be waiting for each other's ranks instead.
        candidates = idle_;
      }
      if (candidates.size() != missing.size()) continue;
      for (std::size_t index = 0; index < missing.size(); ++index) {
        found[rendezvous][missing[index]] = candidates[index];
      }
    }
    return found;
  }

 private:
  // Returns nothing unless it is known which ranks the communicator's numbers stand for.
  std::optional<Found> by_numbers(const Communicator& rendezvous) const {
    const std::vector<int> missing = rendezvous.missing_members();
    Found found;
    if (missing.empty() || job_.is_world(rendezvous)) {
      for (const int number : missing) {
        if (by_number_.contains(number)) found[number] = by_number_.at(number);
      }
      return found;
    }
    const Member* parent = rendezvous.parent;
    const Communicator* alike = parent != nullptr ? &job_.communicators[parent->communicator]
                                                  : find_alike(job_, rendezvous);
    if (alike == nullptr) return std::nullopt;
    if (alike->size > rendezvous.size) return find_kept_members(*alike, rendezvous);
    for (const int number : missing) {
      if (const Member* member = alike->find(number)) found[number] = member->process;
    }
    return found;
  }

  std::vector<const Process*> outside(const Communicator& rendezvous) const {
    std::map<int, const Process*> rest = by_number_;
    for (const Member& member : rendezvous.members) rest.erase(job_.ranks[member.rank].number);
    std::vector<const Process*> processes;
    processes.reserve(rest.size());
    for (const auto& [number, process] : rest) processes.push_back(process);
    return processes;
  }

  const Job& job_;
  int launcher_size_;
  std::map<int, const Process*> by_number_;
  std::vector<const Process*> idle_;
};

}  // namespace

void add_rendezvous(Builders& processes) {
  std::map<std::uint64_t, std::vector<Joiner>> by_id;
  for (ProcessBuilder& builder : processes) {
    std::uint64_t count = 0;
    for (BlockingCall& call : builder.process->blocking_calls) {
      const bool may_have_partners =
          call.action == ApiAction::kCreate || call.action == ApiAction::kCollective;
      const bool has_timed_out = call.waits_for_keys() && &call == builder.process->last_error();
      if (!may_have_partners &&
          (!(call.is_pending() || has_timed_out) || call.action == ApiAction::kEndJob)) {
        continue;
      }
      // A call whose partners are not known is a rendezvous of one.
      if (call.rendezvous == 0) call.rendezvous = hash_pair(builder.process->id, ++count);
      by_id[call.rendezvous].push_back({&builder, &call});
    }
  }
  for (auto& [id, joiners] : by_id) {
    std::sort(joiners.begin(), joiners.end(), [](const Joiner& left, const Joiner& right) {
      return left.call->began < right.call->began;
    });
    // An id can recur, as with NCCL_COMM_ID.
    std::vector<Joiner> together;
    std::set<int> taken;
    Nanoseconds until = 0;
    for (const Joiner& joiner : joiners) {
      if (!together.empty() &&
          (taken.contains(joiner.call->number) || joiner.call->began - kClockSlack > until)) {
        add_if_troubled(std::exchange(together, {}));
        taken.clear();
        until = 0;
      }
      together.push_back(joiner);
      taken.insert(joiner.call->number);
      until = std::max(until, joiner.until());
    }
    add_if_troubled(together);
  }
}

void add_absent_members(Builders& processes, Builders bystanders) {
  Job job;
  job.communicators = match_communicators(processes);
  identify_ranks(processes, job);
  std::multimap<const Process*, Membership> added;
  for (const auto& [communicator, absentees] : Absentees(job, processes, bystanders).find()) {
    std::map<const Process*, Nanoseconds> closed_parent;
    if (const Member* parent = communicator->parent) {
      for (const Member& member : job.communicators[parent->communicator].members) {
        closed_parent[member.process] = member.closed != 0 ? member.began_closing() : 0;
      }
    }
    for (const auto& [number, process] : absentees) {
      Membership& membership = added.emplace(process, communicator->members[0])->second;
      membership.number = number;
      membership.closed = closed_parent[process];
      membership.thread = 0;
      membership.bus_id = {};
    }
  }
  for (ProcessBuilder& each : bystanders) {
    if (added.contains(each.process.get())) processes.push_back(std::move(each));
  }
  for (ProcessBuilder& each : processes) {
    const auto [first, last] = added.equal_range(each.process.get());
    for (auto entry = first; entry != last; ++entry) each.join(entry->second);
  }
}

}  // namespace ringside
