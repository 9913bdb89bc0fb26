// Records communicators, calls and kernels. Apart from opening and closing a communicator, nothing
// here locks, allocates or makes a system call.
#pragma once

#include "probe/lanes.h"
#include "probe/ring_writer.h"

namespace ringside::probe {

// What the program passed.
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

// What the library made of it.
struct CallPlan {
  Algorithm algorithm = Algorithm::kUnknown;
  Protocol protocol = Protocol::kUnknown;
  std::uint8_t channels = 0;
};

// The kernel's id of the calling thread, without a system call.
std::int32_t current_thread();

class CallRecorder {
 public:
  explicit CallRecorder(const RingWriter& writer) : writer_(writer), lanes_(writer.ring()) {}

  // One thread at a time. Null if there is no room.
  Handle open_communicator(CommunicatorSlot communicator);
  void close_communicator(Handle communicator);
  void rename_communicator(Handle communicator, const char* name);
  // For libraries that say what a communicator is only with its calls.
  void identify_communicator(Handle communicator, std::uint64_t id, std::int32_t rank,
                             const char* name);
  // The library has launched a call without counting it, as it does for replays of a graph that was
  // captured without kernel events.
  void note_uncounted_replay(Handle communicator);
  bool has_graphs(Handle communicator) const;

  Handle begin_group();
  void advance_group(Handle group, HostPhase phase);

  // The program makes a call, or captures one into a graph.
  Handle issue(Handle communicator, Handle group, const CallArguments& arguments);
  Handle capture(Handle communicator, const CallArguments& arguments);

  // The library launches a call. `issued` is from issue() or capture(), or null if the library does
  // not report those.
  Handle launch(Handle communicator, Handle issued, Handle group, const CallArguments& arguments,
                const CallPlan& plan);

  // For a library without a plugin: launches what the group has issued, from this serial on.
  void launch_group(Handle group, std::uint64_t first_call);

  // Once per channel. `device_time` is 0 if the library does not give it.
  Handle start_kernel(Handle call, std::uint64_t device_time);
  void set_kernel_end_time(Handle kernel, std::uint64_t device_time);
  void end_kernel(Handle kernel);

  // From now on reduction operators are seen.
  void keep_reductions() { shared::store(keeps_reductions_, true); }

  // The steps of recording a call, for a source that takes them itself. They give the call, its
  // position and its serial.
  CallSlot describe(Handle communicator, Handle group, const CallArguments& arguments) const;
  std::uint64_t count(const CallSlot& call);
  std::uint64_t append(CallSlot& call);
  // Takes a call out of its lane, if it is the last there, and leaves it without data.
  void retract(std::uint64_t serial);

 private:
  static constexpr std::size_t kOpenGroups = 1024;

  bool expects_kernel(const CommunicatorSlot& communicator, const CallArguments& arguments) const;
  void launch_issued(CallSlot& call, const CallArguments& arguments, const CallPlan& plan,
                     const CommunicatorSlot& communicator);

  const RingWriter& writer_;
  Lanes lanes_;
  bool keeps_reductions_ = false;
  std::uint32_t groups_ = 0;
  // By group number modulo the size.
  std::array<std::uint64_t, kOpenGroups> last_call_of_group_{};
};

}  // namespace ringside::probe
