#include "probe/roctracer/work.h"

#include <pthread.h>

#include <csignal>
#include <optional>

#include "probe/gpu/boot_clock.h"
#include "probe/roctracer/calls.h"

namespace ringside::roctracer {
namespace {

const gpu::ActivitySink* work_sink = nullptr;
gpu::BootClock work_clock;
// By node. Only the pool's thread uses it.
std::array<std::optional<gpu::BusId>, 512> bus_ids;

// The driver's file has a name and a number on each line.
gpu::BusId read_bus_id(std::uint32_t node) {
  std::array<char, 80> text{};
  std::snprintf(text.data(), text.size(), "/sys/class/kfd/kfd/topology/nodes/%u/properties", node);
  std::FILE* file = std::fopen(text.data(), "re");
  if (file == nullptr) return 0;
  std::uint64_t domain = 0;
  std::uint64_t place = 0;
  while (std::fgets(text.data(), text.size(), file) != nullptr) {
    const auto take = [&](std::string_view name, std::uint64_t& number) {
      if (!std::string_view(text.data()).starts_with(name)) return;
      number = std::strtoull(text.data() + name.size(), nullptr, 10);
    };
    take("domain ", domain);
    take("location_id ", place);
  }
  std::fclose(file);
  return gpu::bus_id(domain, place >> 8 & 0xff, place >> 3 & 0x1f, place & 7);
}

gpu::BusId bus_id_of(std::uint32_t node) {
  if (node >= bus_ids.size()) return 0;
  std::optional<gpu::BusId>& known = bus_ids[node];
  if (!known) known = read_bus_id(node);
  return *known;
}

void add_work(const abi::Work& work) {
  using enum abi::Command;
  using enum gpu::Memory;
  gpu::Activity activity{.kind = gpu::ActivityKind::kCopy,
                         .begin = work_clock.to_monotonic(work.begin),
                         .end = work_clock.to_monotonic(work.end),
                         .correlation = work.correlation,
                         .device = bus_id_of(work.node),
                         .stream = work.queue,
                         .graph = graph_launched_by(work.correlation)};
  const char* name = nullptr;
  if (work.operation == abi::Operation::kDispatch) {
    // A stream's waits and writes count as dispatches too.
    if (work.command != kKernel && work.command != kGraphKernel) return;
    activity.kind = gpu::ActivityKind::kKernel;
    name = work.kernel_name != nullptr ? work.kernel_name : "unknown";
  } else {
    activity.bytes = work.bytes;
  }
  // HIP has one command for copies within a GPU and for those from or to pinned host memory, so the
  // ends of that one are not known.
  if (work.command == kRead || work.command == kReadRectangle) {
    activity.from = kDevice;
    activity.to = kHost;
  } else if (work.command == kWrite || work.command == kWriteRectangle) {
    activity.from = kHost;
    activity.to = kDevice;
  } else if (work.command == kFill) {
    activity.kind = gpu::ActivityKind::kFill;
    activity.to = kDevice;
  }
  if (work.begin == 0 || work.end < work.begin) return work_sink->count_dropped(1);
  work_sink->add(activity, name);
}

void take_work(const abi::Work* begin, const abi::Work* end, void* /*data*/) {
  for (const abi::Work& work : std::span(begin, end)) add_work(work);
}

// The pool starts a thread, which inherits the mask and so is given none of the job's signals.
void* open_pool(const Library& library) {
  const abi::PoolProperties properties{.buffer_size = 256 << 10, .take = take_work};
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  void* pool = nullptr;
  const int status = library.open_pool(&properties, &pool);
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  return status == 0 ? pool : nullptr;
}

}  // namespace

void* trace_work(const Library& library, const gpu::ActivitySink& sink) {
  work_sink = &sink;
  work_clock.measure();
  void* pool = open_pool(library);
  // Barriers are left out, since HIP would then time each wait of one stream for another.
  for (const auto operation : {abi::Operation::kDispatch, abi::Operation::kCopy}) {
    if (pool == nullptr || library.enable_work(abi::Domain::kWork, operation, pool) != 0) {
      return nullptr;
    }
  }
  return pool;
}

}  // namespace ringside::roctracer
