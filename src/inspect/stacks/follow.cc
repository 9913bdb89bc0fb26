#include "inspect/stacks/follow.h"

#include <fmt/format.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#include <set>

#include "base/procfs.h"
#include "base/types/frames.h"
#include "base/types/python.h"
#include "inspect/stacks/native.h"
#include "inspect/stacks/python.h"
#include "inspect/stacks/system_calls.h"
#include "inspect/stacks/thread_wait.h"

namespace ringside {
namespace {

// A wait that ends by itself within this time is a pause.
constexpr Nanoseconds kLongestTimeout = 15 * 60 * kSecond;
constexpr std::size_t kMostChildrenRead = 64;
constexpr std::size_t kMostFollowed = 3;
constexpr int kMostGenerations = 4;

// A pool's worker without a task, or a helper that waits for its parent to end.
bool is_idle_worker(std::span<const StackFrame> python) {
  const auto is_in = [&](std::size_t index, std::initializer_list<std::string_view> files) {
    return index < python.size() && mentions(python.subspan(index, 1), &StackFrame::file, files);
  };
  std::size_t caller = 0;
  while (is_in(caller, {"/selectors.py", "/multiprocessing/connection.py",
                        "/multiprocessing/queues.py", "/multiprocessing/synchronize.py"})) {
    ++caller;
  }
  return is_in(caller,
               {"/multiprocessing/resource_tracker.py", "/multiprocessing/forkserver.py"}) ||
         (caller > 0 && is_in(caller, {"/_utils/worker.py", "/multiprocessing/pool.py",
                                       "/futures/process.py", "/multiprocessing/managers.py"}));
}

class Follower {
 public:
  Follower(pid_t pid, int generation, const std::map<std::uint64_t, pid_t>& python_threads,
           Stacks& stacks)
      : pid_(pid),
        generation_(generation),
        memory_(pid),
        python_threads_(python_threads),
        stacks_(stacks),
        threads_(list_threads(pid)),
        blocked_(find_blocked(pid, threads_)) {}

  // The main thread goes first, so that it gets the children that several threads wait for.
  void follow_all() {
    follow(pid_);
    for (const pid_t thread : threads_) {
      if (thread != pid_ && !python(thread).empty() && generation_ == 0) follow(thread);
    }
    if (generation_ != 0) return;
    note_lock_holders();
    for (const pid_t thread : threads_) note_activity(thread);
  }

 private:
  std::span<const StackFrame> python(pid_t thread) const {
    return frames_of_thread(stacks_.frames, thread, Language::kPython);
  }
  std::span<const StackFrame> native(pid_t thread) const {
    return frames_of_thread(stacks_.frames, thread, Language::kNative);
  }

  ThreadRecord& record_of(pid_t thread) {
    ThreadRecord* known = stacks_.threads.find(thread);
    return known != nullptr
               ? *known
               : stacks_.threads.put({.thread = thread, .pid = generation_ > 0 ? pid_ : 0});
  }

  // After a stop, such as for its stack, a call goes on under another number.
  long call_of(pid_t thread) const {
    const long call = blocked_.at(thread).call;
    if (call != SYS_restart_syscall) return call;
    const auto innermost = native(thread).first(std::min<std::size_t>(native(thread).size(), 4));
    if (mentions(innermost, &StackFrame::function, {"sleep"})) return SYS_clock_nanosleep;
    if (!mentions(innermost, &StackFrame::function, {"poll"})) return SYS_futex;
      // Of the two, only poll is restarted in this way.
#ifdef SYS_poll
    return SYS_poll;
#else
    return SYS_ppoll;
#endif
  }

  void follow(pid_t thread) {
    if (!followed_.insert(thread).second) return;
    ThreadRecord& record = record_of(thread);
    if (!blocked_.contains(thread)) return;
    const BlockedThread& blocked = blocked_.at(thread);
    const long call = call_of(thread);
    const std::optional<Nanoseconds> timeout = timeout_of(call, blocked, memory_);
    record.is_blocked = static_cast<Flag>(timeout.value_or(kNever) > kLongestTimeout);
    record.blocked_in = describe_input_output(pid_, call, blocked, memory_);

    if (call == SYS_futex && follow_owner(thread, blocked)) return;
    if (mentions(python(thread), &StackFrame::file, {"/torch/utils/data/dataloader.py"}) &&
        follow_children(thread, "its DataLoader worker", "/_utils/worker.py")) {
      return;
    }
    const bool waits_for_child =
        call == SYS_wait4 || call == SYS_waitid ||
        mentions(python(thread).first(std::min<std::size_t>(python(thread).size(), 5)),
                 &StackFrame::file, {"/subprocess.py", "/multiprocessing/", "/futures/"});
    if (waits_for_child && follow_children(thread, "its child", "")) return;
    if (call == SYS_futex && thread == pid_) follow_users_threads(thread);
  }

  void note_activity(pid_t thread) {
    const std::span<const StackFrame> frames = native(thread);
    const bool is_blocked = blocked_.contains(thread);
    const bool awaits_thread = is_blocked ? call_of(thread) == SYS_futex : spins_in_openmp(frames);
    const bool computes = !is_blocked && !awaits_thread && runs_for_program(frames);
    if (!computes && thread != pid_) return;
    ThreadRecord& record = record_of(thread);
    record.own_id = innermost_pid(thread);
    record.computes = static_cast<Flag>(computes);
    record.awaits_thread = static_cast<Flag>(awaits_thread);
  }

  bool is_other_thread(pid_t thread, pid_t other) const {
    return other != thread && std::ranges::binary_search(threads_, other);
  }

  // By the id that the process has for it; 0 if there is none.
  pid_t thread_known_as(std::int32_t own_id) const {
    const auto found = std::ranges::find(threads_, own_id, innermost_pid);
    return own_id > 0 && found != threads_.end() ? *found : 0;
  }

  // Python's interpreter lock names its last holder a few words before the futex of its condition.
  pid_t holder_of_interpreter_lock(std::uint64_t futex) const {
    std::array<std::uint64_t, 10> words{};
    memory_.read((futex & ~std::uint64_t{7}) - sizeof words, words.data(), sizeof words);
    for (const std::uint64_t word : words) {
      if (python_threads_.contains(word)) return python_threads_.at(word);
    }
    return 0;
  }

  bool is_within(pid_t thread, std::string_view function) const {
    return mentions(native(thread).first(std::min<std::size_t>(native(thread).size(), 5)),
                    &StackFrame::function, {function});
  }

  // The thread that a futex wait is for, or 0; and its role. The layouts are glibc's: a mutex has
  // its owner 8 bytes in. A read-write lock has its futexes at 8 and 12, and its writer at 24. A
  // join waits on the id.
  std::pair<pid_t, const char*> find_owner(pid_t thread, const BlockedThread& blocked) const {
    const std::uint64_t futex = blocked.arguments[0];
    const auto word_at = [&](std::uint64_t address) {
      std::int32_t word = 0;
      memory_.read(address, &word, sizeof word);
      return word;
    };
    if (is_within(thread, "pthread_mutex_")) {
      return {thread_known_as(word_at(futex + 8)), "the thread that holds the mutex"};
    }
    if (is_within(thread, "pthread_rwlock_")) {
      return {thread_known_as(word_at((futex & ~std::uint64_t{7}) + 16)),
              "the thread that holds the lock for writing"};
    }
    const bool is_join = (blocked.arguments[1] & FUTEX_PRIVATE_FLAG) == 0 &&
                         static_cast<std::int32_t>(blocked.arguments[2]) == word_at(futex);
    return {is_join ? thread_known_as(word_at(futex)) : 0, "the thread that it joins"};
  }

  // A cycle need not include a thread that was followed. Its waits must all hold at one moment, so
  // only threads that have not stirred from before the first reading to after the last count.
  void note_lock_holders() {
    std::map<pid_t, std::uint64_t> woken;
    for (const auto& [thread, blocked] : blocked_) woken[thread] = times_blocked(pid_, thread);
    std::map<pid_t, pid_t> holders;
    for (const auto& [thread, blocked] : find_blocked(pid_, threads_)) {
      if (!blocked_.contains(thread) || blocked.call != SYS_futex || blocked.arguments[3] != 0 ||
          blocked.arguments != blocked_.at(thread).arguments ||
          is_within(thread, "pthread_cond_")) {
        continue;
      }
      if (const pid_t holder = find_owner(thread, blocked).first) holders[thread] = holder;
    }
    for (const auto& [thread, holder] : holders) {
      if (times_blocked(pid_, thread) == woken[thread]) record_of(thread).lock_holder = holder;
    }
  }

  bool follow_owner(pid_t thread, const BlockedThread& blocked) {
    if (is_within(thread, "pthread_cond_")) {
      const bool is_found = link(thread, holder_of_interpreter_lock(blocked.arguments[0]),
                                 "the thread that holds the GIL");
      record_of(thread).polls = static_cast<Flag>(is_found);
      return is_found;
    }
    const auto [owner, role] = find_owner(thread, blocked);
    return link(thread, owner, role);
  }

  bool link(pid_t thread, pid_t awaited, const char* role) {
    if (!is_other_thread(thread, awaited)) return false;
    if (ThreadRecord& record = record_of(awaited); record.waiter == 0) {
      record.waiter = thread;
      record.role = role;
    }
    follow(awaited);
    return true;
  }

  // Python's locks and queues do not say whom they wait for. It is likely to be a thread that is in
  // the user's own code.
  void follow_users_threads(pid_t thread) {
    std::size_t count = 0;
    for (const pid_t other : threads_) {
      const bool is_users = has_users_code(python(other));
      if (is_users && !python(thread).empty() && count < kMostFollowed &&
          link(thread, other, "another thread, perhaps this one")) {
        ++count;
      }
    }
  }

  // With `file`, only those whose Python has got there.
  bool follow_children(pid_t thread, const char* role, std::string_view file) {
    std::vector<pid_t> children =
        generation_ < kMostGenerations ? list_children(pid_) : std::vector<pid_t>();
    children.resize(std::min(children.size(), kMostChildrenRead));
    std::size_t count = 0;
    for (const pid_t child : children) {
      if (count < kMostFollowed && stacks_.threads.find(child) == nullptr &&
          follow_child(thread, child, role, file)) {
        ++count;
      }
    }
    if (count == 0) return false;
    // The pipe that it may be reading says less than the child does.
    record_of(thread).blocked_in.clear();
    record_of(thread).polls = static_cast<Flag>(
        mentions(python(thread), &StackFrame::file, {"/dataloader.py", "/subprocess.py"}));
    return true;
  }

  bool follow_child(pid_t thread, pid_t child, const char* role, std::string_view file) try {
    const std::uint64_t woken = times_blocked(child, child);
    const PythonStacks read = read_python_stacks(child);
    const auto main = frames_of_thread(read.stacks.frames, child, Language::kPython);
    if (is_idle_worker(main) || (!file.empty() && !mentions(main, &StackFrame::file, {file}))) {
      return false;
    }
    const std::vector<StackFrame> own = NativeStacks(child).read(child);
    // A forked child still has the frames from which its parent started it.
    const auto start = std::ranges::find_if(main, [](const StackFrame& frame) {
      return frame.file.ends_with("/multiprocessing/process.py");
    });
    stacks_.frames.insert(stacks_.frames.end(), main.begin(), start);
    std::ranges::copy_if(read.stacks.frames, std::back_inserter(stacks_.frames),
                         [&](const StackFrame& frame) { return frame.thread != child; });
    stacks_.frames.insert(stacks_.frames.end(), own.begin(), own.end());
    stacks_.threads.put(
        {.thread = child, .pid = child, .waiter = thread, .role = role, .woken_before = woken});
    Follower(child, generation_ + 1, read.threads, stacks_).follow_all();
    return true;
  } catch (const std::runtime_error&) {
    // It has ended, or may not be read.
    return false;
  }

  pid_t pid_;
  int generation_;
  ProcessMemory memory_;
  const std::map<std::uint64_t, pid_t>& python_threads_;
  Stacks& stacks_;
  std::vector<pid_t> threads_;
  std::map<pid_t, BlockedThread> blocked_;
  std::set<pid_t> followed_;
};

}  // namespace

void follow_waits(pid_t pid, const std::map<std::uint64_t, pid_t>& python_threads, Stacks& stacks) {
  Follower(pid, 0, python_threads, stacks).follow_all();
}

}  // namespace ringside
