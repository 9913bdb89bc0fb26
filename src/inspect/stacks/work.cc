#include "inspect/stacks/work.h"

#include "base/procfs.h"
#include "base/types/frames.h"
#include "base/types/patch.h"
#include "base/types/python.h"

namespace ringside {
namespace {

constexpr int kLooks = 10;
// A save may wait this many pauses for its disk, and a batch for its GPU.
constexpr int kPatientLooks = 60;
constexpr Nanoseconds kPause = 25 * kMillisecond;
// More than a loop prints while it waits.
constexpr std::uint64_t kLeastBytes = 32 << 10;
// Three ticks of the kernel's accounting. A process's idle threads can add up to one.
constexpr double kLeastCpuSeconds = 0.025;

double cpu_seconds_of(std::span<const pid_t> processes) {
  double seconds = 0;
  for (const pid_t pid : processes) {
    const ProcessStatus status = read_process_status(pid).value_or(ProcessStatus());
    seconds += status.user_seconds + status.kernel_seconds;
  }
  return seconds;
}

std::vector<pid_t> descendants_of(pid_t pid) {
  std::vector<pid_t> family = list_children(pid);
  for (std::size_t index = 0; index < family.size(); ++index) {
    std::ranges::copy(list_children(family[index]), std::back_inserter(family));
  }
  return family;
}

// A thread that waits for its GPU spins in the driver, and one that polls for a collective in c10d.
bool only_spins(std::span<const StackFrame> frames) {
  return mentions(frames, &StackFrame::module,
                  {"/libcuda.so", "/libamdhip64", "/libhsa-runtime"}) ||
         mentions(frames, &StackFrame::function, {"c10d::"});
}

bool is_in_operator(std::span<const StackFrame> frames) {
  const bool has_operator = std::ranges::any_of(frames, [](const StackFrame& frame) {
    return frame.function.starts_with("at::") ||
           frame.function.starts_with("torch::autograd::Engine");
  });
  return has_operator || mentions(frames, &StackFrame::module,
                                  {"/_multiarray_umath", "openblas", "/libmkl_", "/jaxlib/"});
}

Work work_named_by(std::span<const StackFrame> python) {
  const auto is_in = [&](std::initializer_list<std::string_view> files) {
    return mentions(python, &StackFrame::file, files);
  };
  // These wait for a lock file, which a killed job may have left behind.
  if (is_in({"/file_baton.py", "/filelock/"})) return Work::kNone;
  if (is_in({"/_dynamo/convert_frame.py", "/_inductor/compile_fx.py", "/_inductor/async_compile.py",
             "/triton/compiler/", "/cpp_extension.py", "/jax/_src/compiler.py"})) {
    return Work::kCompiling;
  }
  if (is_in({"/torch/serialization.py", "/torch/distributed/checkpoint/", "/safetensors/"})) {
    return Work::kSaving;
  }
  // A whole program may run within the import of its module.
  const auto innermost = python.first(std::min<std::size_t>(python.size(), 8));
  const bool is_importing = mentions(innermost, &StackFrame::file, {"importlib._bootstrap"}) &&
                            is_installed_code(python[0].file);
  return is_importing ? Work::kImporting : Work::kNone;
}

// The agent may take a while to decode a large library that the thread has opened.
bool awaits_patches(const Stacks& stacks, pid_t thread) {
  const auto frames = frames_of_thread(stacks.frames, thread, Language::kNative);
  return mentions(frames, &StackFrame::module, {kFunctionTracerName}) &&
         mentions(frames, &StackFrame::function, {kPatchingFunction});
}

struct Watched {
  pid_t pid;
  pid_t thread;
  Work named;
};

// The main thread, those that it waits for, and those that compile or save. A framework may run the
// whole program on another thread. Any other thread may be busy for ever, while the program hangs.
std::vector<Watched> threads_of_program(pid_t pid, const Stacks& stacks) {
  const auto python = [&](pid_t thread) {
    return frames_of_thread(stacks.frames, thread, Language::kPython);
  };
  std::vector<Watched> threads;
  for (const ThreadRecord& each : stacks.threads) {
    const Work named = each.pid == 0 ? work_named_by(python(each.thread)) : Work::kNone;
    const bool stands_in_for_main =
        has_users_code(python(each.thread)) && !has_users_code(python(pid));
    if (each.thread == pid || each.waiter != 0 || named != Work::kNone || stands_in_for_main) {
      threads.push_back({each.pid != 0 ? each.pid : pid, each.thread, named});
    }
  }
  return threads;
}

}  // namespace

Work find_work(pid_t pid, const Stacks& stacks, NativeStacks& native) {
  const std::vector<Watched> threads = threads_of_program(pid, stacks);
  if (std::ranges::any_of(
          threads, [&](const Watched& each) { return awaits_patches(stacks, each.thread); })) {
    return Work::kLoading;
  }
  const auto with_name =
      std::ranges::find_if(threads, [](const Watched& each) { return each.named != Work::kNone; });
  const Work named = with_name != threads.end() ? with_name->named : Work::kNone;
  // Compilers run as children, and so does a pool's work. A DataLoader's worker makes only a batch.
  const bool awaits_child =
      std::ranges::any_of(threads, [&](const Watched& each) { return each.pid != pid; }) &&
      !mentions(stacks.frames, &StackFrame::file, {"/_utils/worker.py"});
  const std::vector<pid_t> helpers =
      named == Work::kCompiling || awaits_child ? descendants_of(pid) : std::vector<pid_t>();
  const auto bytes_moved = [&] {
    std::uint64_t bytes = 0;
    for (const Watched& each : threads) bytes += bytes_read_and_written(each.pid, each.thread);
    return bytes;
  };

  const std::uint64_t bytes = bytes_moved();
  const double cpu_seconds = cpu_seconds_of(helpers);
  int looks = named != Work::kNone ? kPatientLooks : kLooks;
  for (int look = 0; look < looks; ++look) {
    for (const Watched& each : threads) {
      if (each.pid != pid || where_blocked(pid, each.thread)) continue;
      const std::vector<StackFrame> frames = native.read(each.thread);
      if (is_in_operator(frames)) looks = kPatientLooks;
      if (frames.empty() || only_spins(frames)) continue;
      if (each.named != Work::kNone) return each.named;
      if (is_in_operator(frames)) return Work::kComputing;
    }
    sleep_for(kPause);
    if (bytes_moved() > bytes + kLeastBytes) {
      return named != Work::kNone ? named : Work::kInputOutput;
    }
  }
  if (cpu_seconds_of(helpers) - cpu_seconds < kLeastCpuSeconds * looks / kLooks) return Work::kNone;
  return named != Work::kNone ? named : Work::kComputing;
}

}  // namespace ringside
