#include "inspect/stacks/work.h"

#include "base/procfs.h"
#include "base/types/frames.h"
#include "base/types/python.h"

namespace ringside {
namespace {

constexpr int kLooks = 10;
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

std::vector<pid_t> with_descendants(pid_t pid) {
  std::vector<pid_t> family = {pid};
  for (std::size_t index = 0; index < family.size(); ++index) {
    std::ranges::copy(list_children(family[index]), std::back_inserter(family));
  }
  return family;
}

// A thread that waits for its GPU spins in the driver, under the operator that needs the result.
bool is_in_operator(std::span<const StackFrame> frames) {
  const bool has_operator = std::ranges::any_of(frames, [](const StackFrame& frame) {
    return frame.function.starts_with("at::") ||
           frame.function.starts_with("torch::autograd::Engine");
  });
  return (has_operator || mentions(frames, &StackFrame::module,
                                   {"/_multiarray_umath", "openblas", "/libmkl_", "/jaxlib/"})) &&
         !mentions(frames, &StackFrame::module,
                   {"/libcuda.so", "/libamdhip64", "/libhsa-runtime"}) &&
         !mentions(frames, &StackFrame::function, {"c10d::"});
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
  if (is_in({"/torch/serialization.py", "/torch/distributed/checkpoint/", "/safetensors/"}))
    return Work::kSaving;
  // A whole program may run within the import of its module.
  const auto innermost = python.first(std::min<std::size_t>(python.size(), 8));
  const bool is_importing = mentions(innermost, &StackFrame::file, {"importlib._bootstrap"}) &&
                            is_installed_code(python[0].file);
  return is_importing ? Work::kImporting : Work::kNone;
}

}  // namespace

Work find_work(pid_t pid, const Stacks& stacks, NativeStacks& native) {
  const Work named = work_named_by(frames_of_thread(stacks.frames, pid, Language::kPython));
  // Compilers run as children, and so does a pool's work. A DataLoader's worker has only one batch
  // to make.
  const bool awaits_child = std::ranges::any_of(stacks.threads,
                                                [&](const ThreadRecord& each) {
                                                  return each.waiter == pid && each.pid != 0;
                                                }) &&
                            !mentions(frames_of_thread(stacks.frames, pid, Language::kPython),
                                      &StackFrame::file, {"/dataloader.py"});
  const bool has_helpers = named == Work::kCompiling || awaits_child;
  const std::vector<pid_t> family = has_helpers ? with_descendants(pid) : std::vector{pid};
  const auto bytes_moved = [&] {
    std::uint64_t bytes = 0;
    for (const ThreadRecord& each : stacks.threads) {
      if (each.thread == pid || each.waiter != 0)
        bytes += bytes_read_and_written(each.pid != 0 ? each.pid : pid, each.thread);
    }
    return bytes;
  };
  const std::uint64_t bytes = bytes_moved();
  const double cpu_seconds = cpu_seconds_of(family);
  for (int look = 0; look < kLooks; ++look) {
    const bool runs = !where_blocked(pid, pid);
    if (runs && named != Work::kNone) return named;
    if (runs && is_in_operator(native.read(pid))) return Work::kComputing;
    sleep_for(kPause);
    if (bytes_moved() > bytes + kLeastBytes)
      return named != Work::kNone ? named : Work::kInputOutput;
  }
  if (!has_helpers || cpu_seconds_of(family) - cpu_seconds < kLeastCpuSeconds) return Work::kNone;
  return named != Work::kNone ? named : Work::kComputing;
}

}  // namespace ringside
