// No single event says how far a call has come: events on its stream can be off, proxy operations
// exist only on a network, and some calls have neither.
#include <algorithm>
#include <map>

#include "interpret/nccl/nccl.h"

namespace ringside::nccl {

namespace {

// What a call's running transfers show.
struct NetworkProgress {
  // Its kernel cannot have ended: data has yet to reach the GPU, or to come from it.
  bool needs_gpu = false;
  bool gpu_moved_data = false;
  bool data_awaits_gpu = false;

  void add(const Transfer& transfer) {
    const StepCounters& steps = transfer.counters;
    if (transfer.is_send) {
      needs_gpu = needs_gpu || (steps.filled < steps.posted && steps.filled == steps.transmitted);
      gpu_moved_data = gpu_moved_data || steps.filled > 0;
    } else {
      needs_gpu = true;
      gpu_moved_data = gpu_moved_data || steps.done > 0;
      data_awaits_gpu = data_awaits_gpu || steps.done < steps.transmitted;
    }
  }
};

// The calls between a ncclGroupStart and its ncclGroupEnd.
struct Group {
  int calls = 0;
  int sends = 0;
  bool launched = false;
  bool returned = false;
  // kUnknown unless the host is inside it.
  HostPhase phase = HostPhase::kUnknown;
};

class StateFinder {
 public:
  StateFinder(const ProcessLog& log, bool has_device_events, const std::vector<Transfer>& transfers)
      : has_device_events_(has_device_events) {
    for (const Transfer& transfer : transfers) {
      if (transfer.state == State::kRunning) network_[transfer.operation].add(transfer);
    }
    for (const CallRecord& call : log.calls) {
      if (call.launched == 0 && call.on_host == 0) groups_[call.group];
    }
    if (groups_.empty()) return;
    for (const CallRecord& call : log.calls) {
      if (call.sequence != 0 && call.launched != 0 && call.replay == 0) {
        last_launched_[call.communicator] = call.serial;
      }
      const auto entry = groups_.find(call.group);
      if (entry == groups_.end()) continue;
      Group& group = entry->second;
      group.calls += 1;
      group.sends += call.function == Function::kSend ? 1 : 0;
      group.launched = group.launched || call.launched != 0;
      group.returned = group.returned || call.host_phase == HostPhase::kReturned;
      if (is_inside(call.host_phase)) group.phase = call.host_phase;
    }
  }

  // `later_end` is the first end of a call of a later group on its communicator, or kNever.
  void find_state(const CallRecord& call, Nanoseconds later_end, Operation& operation) const {
    const auto entry = network_.find(call.serial);
    const NetworkProgress* network = entry != network_.end() ? &entry->second : nullptr;
    const Nanoseconds finished =
        std::min(operation.ended != 0 ? operation.ended : kNever, later_end);
    const auto set = [&](State state, Evidence evidence) {
      operation.state = state;
      operation.evidence = evidence;
      operation.finished = state == State::kDone ? finished : 0;
    };
    if (is_never_launched(call)) return set(State::kUnknown, Evidence::kNeverSubmitted);
    if (finished != kNever && (network == nullptr || !network->needs_gpu)) {
      operation.is_draining = network != nullptr;
      if (operation.ended == 0) return set(State::kDone, Evidence::kLaterOperation);
      return set(State::kDone,
                 call.kernel_finished() ? Evidence::kDeviceEvent : Evidence::kDataMoved);
    }
    if (call.launched == 0 && call.overwritten == 0) {
      const HostPhase phase = groups_.at(call.group).phase;
      if (phase == HostPhase::kGrouping) return set(State::kCalled, Evidence::kOpenGroup);
      if (phase == HostPhase::kAheadOfStream) return set(State::kCalled, Evidence::kStreamBehind);
      // On a nonblocking communicator the host returns at once.
      if (phase == HostPhase::kSubmitting || is_point_to_point(call.function)) {
        return set(State::kCalled, Evidence::kInLibrary);
      }
    }
    const bool is_watched =
        call.overwritten == 0 &&
        (call.kernels_started > 0 || (call.expects_kernel != 0 && has_device_events_));
    if (!is_watched && network == nullptr) return set(State::kUnknown, Evidence::kNone);
    if (is_watched && operation.started != 0) return set(State::kRunning, Evidence::kDeviceEvent);
    if (call.moved_data != 0 || (network != nullptr && network->gpu_moved_data)) {
      return set(State::kRunning, Evidence::kDataMoved);
    }
    if (is_watched) return set(State::kQueued, Evidence::kDeviceEvent);
    if (network->data_awaits_gpu) return set(State::kQueued, Evidence::kDataWaits);
    set(State::kRunning, Evidence::kPendingTransfer);
  }

 private:
  bool is_never_launched(const CallRecord& call) const {
    if (call.sequence != 0 || call.launched != 0) return false;
    const auto last = last_launched_.find(call.communicator);
    if (last != last_launched_.end() && call.serial < last->second) return true;
    const Group& group = groups_.at(call.group);
    if (!group.returned) return false;
    // Some collectives are never reported as launched. They cannot be counted where order is by
    // launch.
    if (!is_point_to_point(call.function)) return true;
    // The library drops a send to oneself, and its receive, if they have the same buffer. A group
    // that is not launched at all may be connecting, on a nonblocking communicator.
    return group.launched || (group.calls == 2 && group.sends == 1);
  }

  bool has_device_events_;
  // By the serial of the call.
  std::map<std::uint64_t, NetworkProgress> network_;
  // Those with a call that is not launched.
  std::map<std::uint32_t, Group> groups_;
  std::map<std::uint16_t, std::uint64_t> last_launched_;
};

Nanoseconds place_on_gpu(const CallRecord& call) {
  if (call.ordered_by_launch == 0) return call.called;
  return call.launched != 0 ? call.launched : kNever;
}

// A communicator runs its groups in order, so the end of a later one implies that of an earlier.
struct LaterEnds {
  std::uint32_t group = 0;
  Nanoseconds in_group = kNever;
  Nanoseconds after_group = kNever;

  // The calls must be given from the last to the first.
  Nanoseconds first_after(const Operation& operation) {
    if (std::exchange(group, operation.group) != operation.group) {
      after_group = std::min(after_group, std::exchange(in_group, kNever));
    }
    if (operation.ended != 0) in_group = std::min(in_group, operation.ended);
    return after_group;
  }
};

}  // namespace

void find_states(const ProcessLog& log, bool has_device_events, ProcessBuilder& builder) {
  std::vector<Operation>& operations = builder.operations;
  const bool is_in_order = std::ranges::is_sorted(log.calls, {}, place_on_gpu);
  if (!is_in_order) {
    std::ranges::stable_sort(operations, {}, [&](const Operation& operation) {
      return place_on_gpu(*log.calls.find(operation.serial));
    });
  }
  const StateFinder finder(log, has_device_events, builder.transfers);
  std::map<std::uint16_t, LaterEnds> ends;
  for (std::size_t index = operations.size(); index-- > 0;) {
    Operation& operation = operations[index];
    if (operation.on_host) continue;
    const CallRecord& call = is_in_order ? log.calls[index] : *log.calls.find(operation.serial);
    finder.find_state(call, ends[operation.membership].first_after(operation), operation);
  }
}

}  // namespace ringside::nccl
