#include "import/assemble.h"

#include <fmt/format.h>

#include <numeric>
#include <set>

#include "base/sorting.h"
#include "base/text.h"

namespace ringside::importer {
namespace {

// A group, over all ranks.
struct SharedGroup {
  const Group* first = nullptr;
  // Null if the members are not known.
  const std::vector<int>* ranks = nullptr;
  // The group's index on each rank that lists it.
  std::map<int, std::uint16_t> indexes{};
};

class Assembler {
 public:
  explicit Assembler(JobData& job) : job_(job), knows_size_(job.world_size > 0) {
    job.note_size(job.ranks.rbegin()->first + 1);
    world_.resize(job.world_size);
    std::iota(world_.begin(), world_.end(), 0);
  }

  std::vector<ProcessBuilder> run() {
    share_groups();
    std::vector<int> stale;
    for (const SharedGroup& group : groups_) {
      settle_by_counts(group, stale);
      complete_signatures(group);
    }
    sort_unique(stale);
    for (const int rank : stale) job_.ranks[rank].process.sees_waits = false;
    if (!stale.empty()) {
      job_.notes.push_back(fmt::format("the data of {} is older than the rest, and is left out",
                                       describe_ranks(stale)));
    }
    find_times();
    for (auto& [number, rank] : job_.ranks) {
      builders_.emplace(number, ProcessBuilder(describe(number, rank)));
      memberships_[number].resize(rank.groups.size());
    }
    for (const SharedGroup& group : groups_) add_members(group);
    std::vector<ProcessBuilder> builders;
    for (auto& [number, builder] : builders_) {
      add_calls(job_.ranks[number], memberships_[number], builder);
      builders.push_back(std::move(builder));
    }
    return builders;
  }

 private:
  // Groups that were split from one parent have one name, and differ in their ranks.
  void share_groups() {
    std::map<std::string_view, std::set<const std::vector<int>*>> lists;
    for (const auto& [number, rank] : job_.ranks) {
      for (const Group& group : rank.groups) {
        if (group.ranks) lists[group.key].insert(group.ranks.get());
      }
    }
    std::map<std::pair<std::string_view, const void*>, std::size_t> places;
    for (const auto& [number, rank] : job_.ranks) {
      for (std::size_t index = 0; index < rank.groups.size(); ++index) {
        const Group& group = rank.groups[index];
        const std::vector<int>* ranks = group.is_world ? &world_ : group.ranks.get();
        for (auto list = lists[group.key].begin();
             ranks == nullptr && list != lists[group.key].end(); ++list) {
          if (std::ranges::count(**list, number) > 0) ranks = *list;
        }
        const auto [place, is_new] = places.try_emplace({group.key, ranks}, groups_.size());
        if (is_new) groups_.push_back({&group, ranks});
        groups_[place->second].indexes[number] = static_cast<std::uint16_t>(index);
      }
    }
    // One group of all ranks makes them one job, and shows which are missing.
    if (std::ranges::count(groups_, &world_, &SharedGroup::ranks) == 0) {
      groups_.push_back({&whole_job_, &world_});
    }
  }

  template <class Visit>
  void for_each_collective(const SharedGroup& group, Visit visit) {
    for (const auto& [number, index] : group.indexes) {
      RankData& rank = job_.ranks[number];
      for (Operation& call : rank.calls) {
        if (call.membership == index && !is_point_to_point(call.function)) visit(rank, call);
      }
    }
  }

  std::optional<std::uint64_t> count_of(const SharedGroup& group, int number) {
    const RankData& rank = job_.ranks[number];
    if (const auto index = group.indexes.find(number); index != group.indexes.end()) {
      return rank.groups[index->second].collectives;
    }
    return rank.lists_all_groups_of == group.first->library ? std::optional(0) : std::nullopt;
  }

  // The members of which there is data, each with its number in the group.
  std::vector<std::pair<int, int>> members_of(const SharedGroup& group) const {
    std::vector<std::pair<int, int>> members;
    if (group.ranks == nullptr) {
      for (const auto& [rank, index] : group.indexes) members.emplace_back(rank, members.size());
      return members;
    }
    for (int number = 0; number < std::ssize(*group.ranks); ++number) {
      const int rank = (*group.ranks)[number];
      if (job_.ranks.contains(rank)) members.emplace_back(rank, number);
    }
    return members;
  }

  // A collective that needs every member cannot have finished without one. So if its end is in
  // doubt, it has failed; and if not, that member's file was written earlier.
  void settle_by_counts(const SharedGroup& group, std::vector<int>& stale) {
    const std::vector<std::pair<int, int>> members = members_of(group);
    std::uint64_t least = UINT64_MAX;
    for (const auto& [rank, number] : members) {
      least = std::min(least, count_of(group, rank).value_or(least));
    }
    std::uint64_t finished = 0;
    for_each_collective(group, [&](RankData& rank, Operation& call) {
      if (call.state == State::kUnknown && call.sequence > least && synchronizes(call.function)) {
        job_.written = std::max({job_.written, call.ended, call.called + call.wait});
        call.state = State::kRunning;
        call.evidence = Evidence::kNoEnd;
        call.ended = 0;
        rank.process.reports_stall = true;
      } else if (call.state == State::kDone && synchronizes(call.function)) {
        finished = std::max(finished, call.sequence);
      }
    });
    for (const auto& [rank, number] : members) {
      if (count_of(group, rank).value_or(finished) < finished) stale.push_back(rank);
    }
  }

  // A log says less of a call than a dump does, and what it leaves out must not seem to differ.
  void complete_signatures(const SharedGroup& group) {
    const auto detail = [](const Operation& call) {
      return call.called != 0 ? 2 : (call.function != Function::kUnknown ? 1 : 0);
    };
    std::map<std::uint64_t, const Operation*> fullest;
    for_each_collective(group, [&](RankData& /*rank*/, const Operation& call) {
      const Operation*& kept = fullest[call.sequence];
      if (kept == nullptr || detail(call) > detail(*kept)) kept = &call;
    });
    for_each_collective(group, [&](RankData& /*rank*/, Operation& call) {
      const Operation& full = *fullest[call.sequence];
      if (call.sequence == 0 || detail(call) == detail(full)) return;
      // NCCL's barrier is an all-reduce, and coalesced calls go by several names.
      if (detail(call) == 0 || is_barrier(full.function) || full.function == Function::kUnknown) {
        call.function = full.function;
        call.count = full.count;
        call.uneven = full.uneven;
      }
      call.datatype = full.datatype;
    });
  }

  // Logs have local times without a year, so only how long their calls waited is used.
  void find_times() {
    Nanoseconds longest_wait = 1;
    Nanoseconds first_call = kNever;
    for (const auto& [number, rank] : job_.ranks) {
      if (const Nanoseconds time = rank.process.snapshot.first_taken) {
        first_call = std::min(first_call, time);
      }
      for (const Operation& call : rank.calls) {
        job_.written = std::max({job_.written, call.called, call.ended});
        if (call.called != 0) first_call = std::min(first_call, call.called);
        if (call.called == 0) longest_wait = std::max(longest_wait, call.wait);
      }
    }
    job_.written = std::max(job_.written, longest_wait + kSecond);
    for (auto& [number, rank] : job_.ranks) {
      for (Operation& call : rank.calls) {
        if (call.called == 0) {
          call.called = job_.written - (call.wait > 0 ? call.wait : longest_wait);
        }
      }
    }
    started_ = std::min(first_call, job_.written - longest_wait) - 1;
  }

  Process describe(int number, RankData& rank) const {
    Process process = std::move(rank.process);
    process.id = number + 1;
    process.environment.insert(0, fmt::format("RANK={}{}", number, '\0'));
    if (knows_size_) process.environment += fmt::format("WORLD_SIZE={}{}", job_.world_size, '\0');
    process.started = started_;
    process.observed = job_.written;
    if (process.end_cause != EndCause::kUnknown) process.ended = job_.written;
    if (!process.frames.empty()) process.snapshot.taken = job_.written;
    for (RaisedException& each : process.exceptions) each.first = each.last = job_.written;
    for (BlockingCall& each : process.blocking_calls) {
      each.began = started_;
      each.returned = each.result != 0 ? job_.written : 0;
    }
    return process;
  }

  // The members' digests must begin at one call, which is the first that all still have.
  std::uint64_t first_compared(const SharedGroup& group) {
    std::uint64_t first = 1;
    for (const auto& [number, index] : group.indexes) {
      const RankData& rank = job_.ranks[number];
      const Group& own = rank.groups[index];
      const auto listed = std::ranges::find_if(rank.calls, [&, at = index](const Operation& call) {
        return call.membership == at && call.sequence != 0 && !is_point_to_point(call.function);
      });
      if (!own.older.empty()) {
        first = std::max(first, own.last_older + 1 - own.older.size());
      } else if (listed != rank.calls.end() && listed->state == State::kDone) {
        first = std::max(first, listed->sequence);
      }
    }
    return first;
  }

  void add_members(const SharedGroup& group) {
    const std::vector<std::pair<int, int>> members = members_of(group);
    const std::uint64_t first = first_compared(group);
    for (const auto& [rank, number] : members) {
      RankData& data = job_.ranks[rank];
      ProcessBuilder& builder = builders_.at(rank);
      if (builder.memberships.size() >= UINT16_MAX) {
        throw std::runtime_error(fmt::format("rank {} is in too many groups", rank));
      }
      const std::optional<std::uint64_t> count =
          builder.process->sees_waits ? count_of(group, rank) : std::nullopt;
      const std::uint16_t membership =
          builder.join({.id = static_cast<std::uint64_t>(&group - groups_.data()) + 1,
                        .number = number,
                        .size = group.ranks != nullptr ? static_cast<int>(group.ranks->size()) : 0,
                        .library = group.first->library,
                        .name = group.first->name,
                        .created = started_,
                        .bus_id = data.bus_id,
                        .is_counted = count.has_value(),
                        .has_unlisted_members = group.ranks == nullptr,
                        .is_placeholder = group.first->name.empty()});
      const auto index = group.indexes.find(rank);
      if (index == group.indexes.end()) continue;
      memberships_[rank][index->second] = {membership, group.ranks != nullptr};
      if (!count) continue;
      Group& own = data.groups[index->second];
      Digest digest;
      digest.calls = first - 1;
      if (!own.older.empty() && own.last_older >= first) {
        for (const Signature& call : std::span(own.older).last(own.last_older + 1 - first)) {
          digest.push(call);
        }
      }
      own.older = {};
      builder.process->series.put({{membership}, *count, digest});
    }
  }

  struct OwnMembership {
    std::uint16_t index = 0;
    // Otherwise a peer's number in the real group means nothing in ours.
    bool has_real_numbers = false;
  };

  static void add_calls(RankData& rank, const std::vector<OwnMembership>& memberships,
                        ProcessBuilder& builder) {
    if (!builder.process->sees_waits) return;
    builder.operations = std::move(rank.calls);
    std::uint64_t serial = 0;
    for (Operation& call : builder.operations) {
      const OwnMembership own = memberships[call.membership];
      call.membership = own.index;
      if (is_point_to_point(call.function) && !own.has_real_numbers) {
        call.peer = -1;
        call.sequence = 0;
      }
      call.serial = ++serial;
      call.queued = call.called;
      if (call.on_host) call.started = call.called;
      if (call.state == State::kUnknown) call.state = State::kDone;
      call.wait = 0;
      if (call.state == State::kDone) {
        call.ended = call.finished = call.wait_ended = std::max(call.ended, call.called);
        call.wait = call.ended - std::clamp(call.started, call.called, call.ended);
      }
      if (is_point_to_point(call.function) && call.sequence != 0) {
        builder.process->series.put({call.series(), call.sequence, {}});
      }
    }
    builder.transfers = std::move(rank.transfers);
    for (Transfer& each : builder.transfers) each.membership = memberships[each.membership].index;
  }

  JobData& job_;
  bool knows_size_;
  const Group whole_job_ = unknown_group();
  std::vector<int> world_;
  std::vector<SharedGroup> groups_;
  Nanoseconds started_ = 0;
  // By world rank.
  std::map<int, ProcessBuilder> builders_;
  std::map<int, std::vector<OwnMembership>> memberships_;
};

}  // namespace

std::vector<ProcessBuilder> assemble(JobData& job) {
  return job.ranks.empty() ? std::vector<ProcessBuilder>() : Assembler(job).run();
}

}  // namespace ringside::importer
