// The Python stacks of another process, which goes on running while we read its memory.
#include <fmt/format.h>
#include <sys/syscall.h>

#include "base/memory_cache.h"
#include "base/procfs.h"
#include "base/python_variables.h"
#include "base/types/python.h"
#include "inspect/stacks/python.h"
#include "inspect/symbols/address_space.h"
#include "inspect/symbols/process_memory.h"

namespace ringside {
namespace {

// Innermost first.
using Frames = std::vector<python::Frame>;

// `find(name)` gives a symbol's address in the process, or 0.
const python::Layout& find_layout(std::uint64_t runtime, const ProcessMemory& memory, auto find) {
  // From 3.13 on, a runtime begins with a cookie, PY_VERSION_HEX, and whether it is free-threaded.
  std::array<char, 24> head{};
  memory.read(runtime, head.data(), head.size());
  const bool has_cookie = std::string_view(head.data(), 8) == "xdebugpy";
  std::uint8_t minor = 0;
  if (const std::uint64_t version = has_cookie ? runtime + 8 : find("Py_Version")) {
    memory.read(version + 2, &minor, 1);
  } else {
    // Those before 3.11 export no number, so each is told by a function that it introduced.
    minor = find("Py_NewRef") ? 10 : find("PyFrame_GetCode") ? 9 : find("Py_RunMain") ? 8 : 0;
  }
  const bool is_free_threaded = has_cookie && head[16] != 0;
  if (const python::Layout* layout = python::layout_of(minor, is_free_threaded)) return *layout;
  if (minor == 0) throw std::runtime_error("its Python is older than 3.8, or cannot be identified");
  throw std::runtime_error(
      fmt::format("Python 3.{}{} is not supported", minor, is_free_threaded ? "t" : ""));
}

// Our id for each thread, by the ids that the process has for it.
class ThreadIds {
 public:
  explicit ThreadIds(pid_t pid) {
    for (const pid_t thread : list_threads(pid)) {
      by_own_id_[innermost_pid(thread)] = thread;
      std::uint64_t head = 0;
      std::size_t size = 0;
      if (syscall(SYS_get_robust_list, thread, &head, &size) == 0) by_robust_list_[head] = thread;
    }
  }

  // 0 if it has ended. `own_id` is 0 before Python 3.11.
  pid_t find(std::uint64_t own_id, std::uint64_t pthread) const {
    if (own_id != 0 && by_own_id_.contains(own_id)) return by_own_id_.at(own_id);
    // A pthread_t points to a structure of glibc's, which holds the head of the robust list.
    const auto next = by_robust_list_.lower_bound(pthread);
    return next != by_robust_list_.end() && next->first - pthread < 2048 ? next->second : 0;
  }

 private:
  std::map<std::uint64_t, pid_t> by_own_id_;
  std::map<std::uint64_t, pid_t> by_robust_list_;
};

// The outer frames that two readings share. The innermost of them may be at another line.
Frames agreed_frames(const Frames& earlier, const Frames& later) {
  auto [one, other] =
      std::mismatch(earlier.rbegin(), earlier.rend(), later.rbegin(), later.rend(),
                    [](const auto& left, const auto& right) { return left.key() == right.key(); });
  if (one != earlier.rend() && other != later.rend() && one->name == other->name) ++other;
  return {other.base(), later.end()};
}

// Looks for the variable of a training loop, from the outermost frame in, by the names that
// programs and trainers give it.
template <class Memory>
void find_step(python::Reader<Memory>& reader, const Frames& frames, Stacks& stacks) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"global_step", "step", "iteration", "iter_num", "train_step",
                                       "step_idx", "batch_idx", "batch_index"});
  python::Variables variables(reader);
  std::array<char, 4096> text;
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    const bool is_script = reader.text(frame->name, text) == "<module>";
    const std::string_view file = reader.text(frame->file, text);
    if (is_installed_code(file) &&
        (is_script || file.find("-packages/") == std::string_view::npos ||
         file.find("/torch/") != std::string_view::npos)) {
      continue;
    }
    for (const std::string_view name : kNames) {
      if (const auto value =
              is_script ? variables.global(*frame, name) : variables.local(*frame, name)) {
        stacks.step_name = name;
        stacks.step = *value;
        return;
      }
    }
  }
}

PythonStacks read_threads(pid_t pid, std::uint64_t runtime, const python::Layout& layout,
                          const ProcessMemory& memory) {
  // A thread that ends can cut the list of threads short, so even good readings are repeated.
  constexpr int kReadings = 12;
  const Nanoseconds deadline = monotonic_now() + kSecond / 4;
  MemoryCache<FetchFromProcess, 1024> cache({&memory});
  python::Reader reader(cache, layout);
  const ThreadIds ids(pid);
  // A call that returns while it is read can leave a mix of two stacks. So a thread gets the
  // deepest stack that two readings in a row agree on.
  std::map<pid_t, Frames> best;
  std::map<pid_t, Frames> earlier;
  PythonStacks found;
  bool lacks_some = false;
  for (int count = 0; count < kReadings || lacks_some; ++count) {
    if (count > 2 && monotonic_now() > deadline) break;
    std::map<pid_t, Frames> later;
    lacks_some = false;
    cache.clear();
    reader.for_each_state(runtime, [&](std::uint64_t state) {
      const std::uint64_t own_id =
          layout.native_thread_id >= 0 ? reader.word(state + layout.native_thread_id) : 0;
      const pid_t thread = ids.find(own_id, reader.word(state + layout.thread_id));
      found.threads[state] = thread;
      // A thread has a state in each interpreter that it has entered.
      Frames& frames = later[thread];
      const int room = python::kDeepestStack - static_cast<int>(frames.size());
      const bool is_whole =
          reader.for_innermost_frames(state, room, [&](const python::Frame& frame) {
            // The interpreter's own trampolines have no source.
            if (frame.first_line > 0) frames.push_back(frame);
          });
      lacks_some = lacks_some || ((!is_whole || !frames.empty()) && best[thread].empty());
      if (!is_whole) frames.clear();
      return true;
    });
    for (const auto& [thread, frames] : later) {
      if (thread == 0 || frames.empty()) continue;
      Frames agreed = agreed_frames(std::exchange(earlier[thread], frames), frames);
      if (agreed.size() >= best[thread].size()) best[thread] = std::move(agreed);
    }
  }
  Stacks& stacks = found.stacks;
  std::array<char, 4096> text;
  for (const auto& [thread, frames] : best) {
    const std::string name = name_of_thread(pid, thread);
    for (const python::Frame& frame : frames) {
      stacks.frames.push_back({0, thread, name, Language::kPython,
                               std::string(reader.text(frame.name, text)),
                               std::string(reader.text(frame.file, text)), reader.line(frame), ""});
      if (!stacks.frames.back().file.ends_with("/distributed_c10d.py")) continue;
      python::Variables variables(reader);
      stacks.frames.back().peer =
          variables.local(frame, "src").value_or(variables.local(frame, "dst").value_or(-1));
    }
  }
  if (lacks_some && stacks.frames.empty()) throw std::runtime_error("its threads cannot be read");
  find_step(reader, best[pid], stacks);
  return found;
}

}  // namespace

std::optional<Interpreter> find_interpreter(pid_t pid, ModuleCache& modules) {
  std::error_code has_ended;
  const Path program = std::filesystem::read_symlink(fmt::format("/proc/{}/exe", pid), has_ended);
  AddressSpace space(pid, read_file(fmt::format("/proc/{}/maps", pid)).value_or(""), modules);
  bool is_named_python = false;
  const auto find = [&](std::string_view symbol) {
    return space.address_of(symbol, [&](const Path& file) {
      const std::string name = file.filename();
      const bool is_python = name.starts_with("python") || name.starts_with("libpython");
      is_named_python = is_named_python || is_python;
      return is_python || file == program;
    });
  };
  std::uint64_t runtime = find("_PyRuntime");
  // A stripped program that exports nothing still has the section.
  if (runtime == 0) runtime = find(".PyRuntime");
  if (runtime == 0 && !is_named_python) return std::nullopt;
  return Interpreter{&find_layout(runtime, ProcessMemory(pid), find), runtime,
                     find("_PyEval_EvalFrameDefault")};
}

std::map<pid_t, std::uint64_t> find_python_threads(pid_t pid, const Interpreter& interpreter) {
  const ProcessMemory memory(pid);
  MemoryCache<FetchFromProcess, 1024> cache({&memory});
  const python::Layout& layout = *interpreter.layout;
  python::Reader reader(cache, layout);
  const ThreadIds ids(pid);
  std::map<pid_t, std::uint64_t> threads;
  reader.for_each_state(interpreter.runtime, [&](std::uint64_t state) {
    const std::uint64_t own_id =
        layout.native_thread_id >= 0 ? reader.word(state + layout.native_thread_id) : 0;
    const std::uint64_t pthread = reader.word(state + layout.thread_id);
    threads[ids.find(own_id, pthread)] = pthread;
    return true;
  });
  return threads;
}

PythonStacks read_python_stacks(pid_t pid) {
  ModuleCache modules;
  const std::optional<Interpreter> interpreter = find_interpreter(pid, modules);
  if (!interpreter) return {};
  return read_threads(pid, interpreter->runtime, *interpreter->layout, ProcessMemory(pid));
}

}  // namespace ringside
