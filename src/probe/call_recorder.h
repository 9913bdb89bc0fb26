// Records communicators, calls and kernels. Apart from opening and closing a communicator, nothing
// here locks, allocates or makes a system call.
#pragma once

#include "probe/lanes.h"
#include "probe/ring_writer.h"

namespace ringside::probe {

struct CallArguments {
  Function function = Function::kUnknown;
  DataType datatype = DataType::kUnknown;
  Reduction reduction = Reduction::kUnknown;
  std::int32_t peer = -1;
  std::uint64_t count = 0;
  // The rest is as in CallSlot, and known only at the library's API.
  Reduction given_reduction = Reduction::kUnknown;
  std::uint16_t site = 0;
  bool uneven = false;
  std::int64_t detail = 0;
};

struct CallPlan {
  Algorithm algorithm = Algorithm::kUnknown;
  Protocol protocol = Protocol::kUnknown;
  std::uint8_t channels = 0;
};

// The calls of one group on one communicator. Other calls may lie between their serials.
struct Batch {
  std::uint64_t first_call = 0;
  std::uint64_t last_call = 0;
  std::uint32_t group = 0;
  std::uint16_t communicator = 0;
};

// The kernel's id of the calling thread, without a system call.
std::int32_t current_thread();

class CallRecorder {
 public:
  explicit CallRecorder(const RingWriter& writer) : writer_(writer), lanes_(writer.ring()) {}

  Nanoseconds now() const { return writer_.now(); }

  // These two are for one thread at a time. The handle is null if there is no room.
  Handle open_communicator(CommunicatorSlot communicator);
  void close_communicator(Handle communicator);
  void rename_communicator(Handle communicator, const char* name);
  // For libraries that say what a communicator is only with its calls.
  void identify_communicator(Handle communicator, std::uint64_t id, std::int32_t rank,
                             const char* name, std::int32_t size = 0);
  // The library has launched a call without counting it, as it does for replays of a graph that was
  // captured without kernel events.
  void note_uncounted_replay(Handle communicator);
  bool has_graphs(Handle communicator) const;

  // Who records a communicator's calls. The plugin only adds to those of the hooks.
  enum class Source : std::uint8_t { kPlugin, kHooks, kHooksWithMarks };
  Source source_of(Handle communicator) const {
    const std::uint16_t index = communicator.communicator_index();
    return index < Ring::kCommunicators ? shared::load(states_[index].source) : Source::kPlugin;
  }
  void set_source(Handle communicator, Source source) {
    shared::store(states_[communicator.communicator_index()].source, source);
  }
  // After an abort the communicator's calls no longer start or end, whatever the GPU does.
  void note_abort(Handle communicator) {
    shared::store(states_[communicator.communicator_index()].is_aborted, true);
  }

  // `communicator` is that of any of the group's calls, if known.
  Handle begin_group(Handle communicator = {});
  void advance_group(Handle group, HostPhase phase);

  // For the plugin.
  //
  // The program makes a call, or captures one into a graph.
  Handle issue(Handle communicator, Handle group, const CallArguments& arguments);
  Handle capture(Handle communicator, const CallArguments& arguments);

  // The library launches a call. `called` is from issue() or capture(), or null if the library does
  // not report those.
  Handle launch(Handle communicator, Handle called, Handle group, const CallArguments& arguments,
                const CallPlan& plan);
  // The fast path of launch(), for a call whose arguments are recorded already. Null for others.
  Handle launch_issued(Handle communicator, Handle called, std::int32_t peer, const CallPlan& plan);

  // Adds the plan to a call that the hooks have recorded. Null if its slot has been overwritten.
  Handle add_plan(Handle communicator, Handle call, const CallPlan& plan);

  // Once per channel. `device_time` is 0 if the library does not give it.
  Handle start_kernel(Handle call, std::uint64_t device_time);
  void set_kernel_end_time(Handle kernel, std::uint64_t device_time);
  void end_kernel(Handle kernel);

  void expect_kernel_events(bool expects) { shared::store(expects_kernel_events_, expects); }

  // For the hooks.
  //
  // A call in an open group is not counted until the group is submitted.
  enum class Stage : std::uint8_t { kGrouped, kSubmitted, kReplayed };
  void prepare_to_add() const { prepare_to_write(writer_.ring().status.calls); }
  // Returns the call's serial.
  std::uint64_t add(Batch& batch, const CallArguments& arguments, Nanoseconds now, Stage stage);
  void submit(const Batch& batch);
  void launch(const Batch& batch, Nanoseconds now, bool is_marked) const;
  // No later call of the communicator may have been counted.
  void discard(const Batch& batch);

  // For the poller of the streams.
  void note_stream_of_unlaunched(const Batch& batch, bool is_behind) const;
  void start_on_gpu(const Batch& batch, Nanoseconds started) const;
  void end_on_gpu(const Batch& batch, Nanoseconds started, Nanoseconds ended,
                  std::uint8_t time_error_bits) const;
  void lose_sight_of(const Batch& batch) const;

  // From now on reduction operators are seen.
  void keep_reductions() { shared::store(keeps_reductions_, true); }

  // The steps of recording a call on the host. They return the call, its sequence number and its
  // serial.
  CallSlot describe(Handle communicator, Handle group, const CallArguments& arguments) const;
  std::uint64_t count(const CallSlot& call);
  std::uint64_t append(CallSlot& call);
  // For a call that the host begins to run at once.
  std::uint64_t append_running(const CallSlot& call);
  // The calling thread begins to wait for a call that was posted earlier.
  void wait_on_host(CallSlot& call) const;
  // A receive from any rank is counted now, if its `source` is known.
  void end_on_host(CallSlot& call, std::int32_t source = -1);
  // Takes a call out of its series, if it is the last there, and sets its count to 0.
  void retract(std::uint64_t serial);

 private:
  // Groups are numbered in several series, chosen by communicator, so that threads which drive
  // different GPUs share no cache line. A group's number is its count times kSeries plus its
  // series.
  static constexpr std::uint32_t kSeries = 16;
  struct OpenGroup {
    std::uint32_t number = 0;
    std::uint64_t last_call = 0;
  };
  struct alignas(128) GroupSeries {
    std::uint32_t count = 0;
    // By count modulo the size.
    std::array<OpenGroup, 64> groups{};
  };

  struct CommunicatorState {
    Source source = Source::kPlugin;
    bool is_aborted = false;
  };

  OpenGroup& entry_of(std::uint32_t group) {
    auto& groups = group_series_[group % kSeries].groups;
    return groups[group / kSeries % groups.size()];
  }
  static CallSlot describe(std::uint16_t communicator, std::uint32_t group,
                           const CallArguments& arguments, Nanoseconds now);
  CallSlot* last_call_of(std::uint32_t group);
  bool expects_kernel(const CommunicatorSlot& communicator, Function function,
                      std::int32_t peer) const;
  CallSlot& claim_slot(std::uint64_t& serial, bool is_on_host);
  template <class Finish>
  std::uint64_t append_issued(const CallSlot& call, Finish finish);
  std::uint64_t append_issued(const CallSlot& call);
  void uncount(CallSlot& slot);
  CallSlot* member_of(const Batch& batch, std::uint64_t serial) const;
  template <class Visit>
  void for_each_call(const Batch& batch, Visit visit) const;
  std::uint16_t take_communicator_slot();
  void count_late(CallSlot& call);

  const RingWriter& writer_;
  bool keeps_reductions_ = false;
  bool expects_kernel_events_ = false;
  bool has_calls_beside_mpi_ = false;
  std::array<GroupSeries, kSeries> group_series_{};
  std::array<CommunicatorState, Ring::kCommunicators> states_{};
  // Closed communicators, oldest first, in a circular queue. The ring counts those reused.
  std::array<std::uint16_t, Ring::kCommunicators> closed_{};
  std::uint32_t closed_count_ = 0;
  Lanes lanes_;
};

}  // namespace ringside::probe
