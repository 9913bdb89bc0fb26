// What other tools' files say of each rank, before it is put into the model.
#pragma once

#include <algorithm>
#include <map>
#include <memory>

#include "model/builder.h"

namespace ringside::importer {

inline constexpr Library kNccl{.name = "NCCL", .uses_gpus = true};
inline constexpr Library kGloo{.name = "Gloo", .matches_by_tag = true};
// Of calls that are known only by a stack.
inline constexpr Library kAnyLibrary{.matches_by_tag = true};

inline constexpr int kLargestJob = 1 << 18;
constexpr bool is_rank(std::int64_t number) { return number >= 0 && number < kLargestJob; }

// Files can hold any number. These keep times where sums and differences of them cannot overflow.
inline Nanoseconds plausible_time(double nanoseconds) {
  return static_cast<Nanoseconds>(std::clamp(nanoseconds, 0.0, 3e18));
}
inline Nanoseconds plausible_duration(double nanoseconds) {
  return static_cast<Nanoseconds>(std::clamp(nanoseconds, 0.0, 1e16));
}

// World ranks, by their numbers in a group. Groups are large, so their members share the list.
using RankList = std::shared_ptr<const std::vector<int>>;

// A process group or communicator, as one rank's files show it.
struct Group {
  // The same on all members.
  std::string key;
  std::string name{};
  const Library* library = &kNccl;
  bool is_world = false;
  // Null if it is not known.
  RankList ranks{};
  // How many collectives the rank has made on it, if that is known.
  std::optional<std::uint64_t> collectives{};
  // Its collectives just before the listed ones, up to `last_older`.
  std::vector<Signature> older{};
  std::uint64_t last_older = 0;
};

struct RankData {
  // Returns the group's index.
  std::uint16_t join(Group group);
  // Notes a call that it had been waiting in for `waited` when its files were written.
  Operation& add_wait(Group group, Function function, Nanoseconds waited = 0);
  // The id of the user's innermost frame. `frames` are innermost first.
  std::uint16_t add_site(std::span<const StackFrame> frames);

  // Until a source says otherwise, nothing is known of its calls.
  Process process{.sees_waits = false, .is_watched = false};
  std::string bus_id;
  std::vector<Group> groups;
  // Their `membership` is an index into `groups`. A call without a time has its wait in `wait`.
  std::vector<Operation> calls;
  std::vector<Transfer> transfers;
  // It has made no call on a group of this library that it does not list.
  const Library* lists_all_groups_of = nullptr;
};

struct JobData {
  void note_size(std::int64_t size) {
    if (is_rank(size - 1)) world_size = std::max(world_size, static_cast<int>(size));
  }
  bool has_calls() const;

  // By world rank.
  std::map<int, RankData> ranks;
  // The job has at least so many.
  int world_size = 0;
  // When the files were written; 0 if they do not say.
  Nanoseconds written = 0;
  // Two looks have shown that it gets on, so its ranks' waits are the usual ones.
  bool is_moving = false;
  // Two looks have shown that it has launched nothing in between.
  bool stands_still = false;
  // Why it may have hung although its ranks have no calls, as a clause.
  std::string doubt;
  // As in Imported.
  std::string hint;
  // What else they say, and what is wrong with them, as sentences.
  std::vector<std::string> notes;
};

// The one group of all calls whose real group is not known. Its members go by their world ranks.
Group unknown_group();

// Takes any tool's spelling: all_reduce, _ALLGATHER_BASE, MPI_Bcast, ncclDevKernel_SendRecv.
Function function_named(std::string_view name);
// Takes PyTorch's names of scalar types.
DataType datatype_named(std::string_view name);
// Gives a call the size that its ranks must agree on, from the elements that go in and come out.
void set_size(Operation& call, std::uint64_t input, std::uint64_t output);

}  // namespace ringside::importer
