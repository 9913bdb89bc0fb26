// Records PyTorch's process groups, their calls, and the waits on its stores. Its objects are known
// by their addresses. Any thread may call these; each takes a lock, but never calls PyTorch.
#pragma once

#include <optional>

#include "probe/torch/arguments.h"

namespace ringside::probe::torch {

// A store's id is the same on all ranks that use it, and tells its process group from all others.
// It is odd for the kinds of store that are known to reach other processes.
constexpr bool is_shared_store(std::uint64_t id) { return id % 2 != 0; }
void set_store_id(const void* store, std::uint64_t id);
std::uint64_t id_of_store(const void* store);

// These begin a blocking call, and return its serial or 0.
std::uint64_t begin_creation(const Rendezvous& rendezvous);
std::uint64_t begin_wait_for_keys(std::string_view keys);
// `error` is nothing if the call has returned.
void end_blocking_call(std::uint64_t serial, std::optional<std::string_view> error);
void end_wait_for_keys(std::uint64_t serial, std::string_view keys,
                       std::optional<std::string_view> error);
// Whether a group is open, and this is the main thread or the one that opened the first. Other
// threads may wait on a store for ever, as for an order to abort.
bool is_thread_of_rank();

struct Group {
  Handle recorded;
  Rendezvous place;
};
std::uint64_t begin_destruction(const Group& group);
void open_group(const void* group, const Rendezvous& place);
std::optional<Group> find_group(const void* group);
void name_group(const void* group, const char* name);
void close_group(const void* group);

// The calling thread's Python frames.
std::uint16_t site_here();
// `work` is what PyTorch returns for the call. A collective runs at once, on another thread; a send
// or receive counts as running only while it is waited for.
void post(const void* work, const Group& group, const Call& call);
// Returns false if the work is not an unfinished call.
bool note_wait(const void* work);
// `source` is that of a receive from any rank.
void finish(const void* work, int source = -1);
// A call in which its rank has waited in vain stays unfinished.
void fail(const void* work, std::string_view error, bool has_waited = true);
// For a call that PyTorch has refused to post.
void note_refusal(const Group& group, const Call& call, std::string_view error);

}  // namespace ringside::probe::torch
