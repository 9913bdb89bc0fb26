// A recording as a stream of events on one clock, for outputs that cannot hold it all.
// Times are nanoseconds since the timeline's start. Text is valid UTF-8. Ids count from 1.
#pragma once

#include <map>
#include <set>
#include <span>
#include <variant>

#include "base/types/gpu_activity.h"
#include "base/types/pause_history.h"
#include "base/types/profile.h"
#include "model/job.h"

namespace ringside {

struct TimelineProcess {
  std::uint32_t id = 0;
  const TimelineProcess* parent = nullptr;
  std::string host;
  std::int32_t pid = 0;
  std::string name;
  // Its own, or else its nearest ancestor's.
  std::optional<int> rank;
  Nanoseconds started = 0;
  std::optional<Nanoseconds> ended;
  std::uint64_t lost_events = 0;
  std::uint64_t lost_samples = 0;
  std::string problem;
  std::uint64_t dropped_gpu_activities = 0;
  std::set<std::string> gpu_problems;
  PauseHistory pauses;

  // "python (rank 3, node1)"
  std::string label() const;
};

struct TimelineThread {
  std::uint32_t id = 0;
  const TimelineProcess* process = nullptr;
  std::int32_t tid = 0;
  std::string name;
};

struct CodeFrame {
  std::uint32_t id = 0;
  // The same for all places in one function.
  std::uint32_t function_id = 0;
  CodePlace place;
  // "step (train.py)", "main", or "[libfoo.so]" for code without a name.
  std::string label;
};

struct CallStack {
  std::uint32_t id = 0;
  const CallStack* caller = nullptr;
  const CodeFrame* frame = nullptr;
};

struct StackSample {
  Nanoseconds begin = 0;
  Nanoseconds end = 0;
  const CallStack* stack = nullptr;
  std::uint32_t count = 0;
  bool is_blocked = false;
  bool is_whole = false;
  Nanoseconds cpu_time = 0;
};

struct Annotation {
  std::string key;
  std::variant<std::string, std::int64_t, double> value;
};

struct TimelineRegion {
  std::uint64_t id = 0;
  std::string name;
  Category category = Category::kRegions;
  Nanoseconds begin = 0;
  std::vector<Annotation> annotations;
};

enum class Ending : std::uint8_t {
  kEnded,
  // It had not ended when its thread or the recording did.
  kStillOpen,
  kEndLost,
  // It goes on beyond the selected time.
  kCutOff,
};

constexpr const char* name_of(Ending ending) {
  return entry_for(std::array{"ended", "still open", "end lost", "cut off"}, ending);
}
constexpr const char* name_of(Category category) { return entry_for(kCategoryNames, category); }
constexpr const char* name_of(Unit unit) {
  return entry_for(
      std::array{"", "bytes", "seconds", "hertz", "percent", "watts", "celsius", "bytes/s"}, unit);
}
constexpr const char* name_of(Language language) {
  return entry_for(std::array{"native", "python"}, language);
}

struct TimelineMark {
  Nanoseconds time = 0;
  std::string_view name;
  Category category = Category::kRegions;
  // The mark stands for the end of a region that was not open.
  bool is_stray_end = false;
};

struct TimelineDevice {
  std::string bus_id;
  // The ranks that have a communicator on this GPU, sorted.
  std::vector<int> ranks;
  // Several agents of a node may measure one GPU. Only this folder's figures are shown.
  Path measured_in;
  // The GPU has a selected rank, or no rank at all.
  bool is_selected = false;
};

struct TimelineSeries {
  std::uint32_t id = 0;
  std::string host;
  // Both are null for a node's series, and `thread` is null for a whole process's.
  const TimelineProcess* process = nullptr;
  const TimelineThread* thread = nullptr;
  std::string name;
  Unit unit = Unit::kNone;
  bool is_total = false;
  // False for a counter that the program sets itself.
  bool is_polled = false;
  // Null unless it measures a GPU.
  const TimelineDevice* device = nullptr;
};

// An operation or a transfer. One whose end cannot be seen lasts no time.
template <class Item>
struct Communication {
  const Item& item;
  const TimelineProcess& process;
  const Communicator& communicator;
  const Member& member;
  int rank = 0;
  Nanoseconds begin = 0;
  Nanoseconds end = 0;
  Ending ending = Ending::kEnded;
  // For an operation: when the host made the call.
  Nanoseconds called = 0;
};

struct TimelineGpuActivity {
  const TimelineProcess& process;
  // Null unless it is a call.
  const TimelineThread* thread = nullptr;
  // Kinds other than calls and kernels get a name such as "copy host to device".
  std::string_view name;
  gpu::Activity activity;
  Ending ending = Ending::kEnded;
};

struct TimelineGpuCounter {
  const TimelineProcess& process;
  std::string_view kernel;
  std::string_view counter;
  gpu::CounterReading reading;
};

constexpr const char* name_of(gpu::ActivityKind kind) {
  return entry_for(std::array{"call", "kernel", "copy", "fill", "allocation", "release"}, kind);
}
constexpr const char* name_of(gpu::Memory memory) {
  return entry_for(std::array{"unknown", "host", "device", "managed"}, memory);
}

// A call that creates or closes a communicator, or that failed.
struct TimelineApiCall {
  const BlockingCall& item;
  const TimelineProcess& process;
  // Null if it is not known.
  const Communicator* communicator = nullptr;
  std::string site;
  Nanoseconds begin = 0;
  Nanoseconds end = 0;
  Ending ending = Ending::kEnded;
};

// Arguments stay valid until the replay is over, except regions, marks, samples, calls, transfers
// and GPU activity. A thread's regions and samples come in the order of time, and so do a series'
// points unless several threads set them.
class TimelineSink {
 public:
  virtual ~TimelineSink() = default;

  virtual void begin_region(const TimelineThread& /*thread*/, const TimelineRegion& /*region*/) {}
  // `open` is outermost first. Regions of different APIs need not end in order.
  virtual void end_region(const TimelineThread& thread, std::span<const TimelineRegion> open,
                          std::size_t index, Nanoseconds time, Ending ending) = 0;
  virtual void add_range(const TimelineProcess& process, const TimelineRegion& range,
                         Nanoseconds end, Ending ending) = 0;
  virtual void add_mark(const TimelineThread& /*thread*/, const TimelineMark& /*mark*/) {}
  // Calls that were only counted. A negative count takes back some that have been timed after all.
  virtual void add_untimed_calls(const TimelineThread& /*thread*/, const std::string& /*name*/,
                                 Category /*category*/, std::int64_t /*count*/) {}
  virtual void add_sample(const TimelineThread& thread, const StackSample& sample) = 0;
  virtual void add_point(const TimelineSeries& /*series*/, Nanoseconds /*time*/, double /*value*/) {
  }
  virtual void add_gpu_activity(const TimelineGpuActivity& /*done*/) {}
  virtual void add_gpu_counter(const TimelineGpuCounter& /*counted*/) {}

  virtual bool wants_communication() const { return false; }
  virtual void add_call(const Communication<Operation>& /*call*/) {}
  virtual void add_api_call(const TimelineApiCall& /*call*/) {}
  virtual void add_transfer(const Communication<Transfer>& /*transfer*/) {}

  // These follow all events of the thread or process, which by then has its final name.
  virtual void finish_thread(const TimelineThread& /*thread*/) {}
  virtual void finish_process(const TimelineProcess& process) = 0;
};

}  // namespace ringside
