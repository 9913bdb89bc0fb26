#include "model/stacks.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/types/frames.h"

namespace ringside {
namespace {

Stack frames_of(const Process& process, std::int32_t thread, Language language) {
  Stack frames;
  for (const StackFrame& frame : process.frames) {
    if (frame.thread != thread || frame.language != language) continue;
    if (!Path(frame.module).filename().string().starts_with("libringside-")) {
      frames.push_back(&frame);
    }
  }
  return frames;
}

Stack without_start_up(Stack frames) {
  const auto is_start_up = [](const StackFrame* frame) {
    return frame->function == "_start" ||
           Path(frame->module).filename().string().starts_with("libc.so");
  };
  const auto main = std::ranges::find(frames, "main", &StackFrame::function);
  if (main != frames.end()) frames.erase(main + 1, frames.end());
  while (frames.size() > 1 && is_start_up(frames.back())) frames.pop_back();
  return frames;
}

// Ranks at one line of the user's stand in the same place, wherever the framework is just now.
std::string key_of(const Stack& stack) {
  const bool has_users =
      std::ranges::any_of(stack, [](const StackFrame* frame) { return is_users_frame(*frame); });
  std::string key;
  for (const StackFrame* frame : stack) {
    if (has_users && !is_users_frame(*frame)) continue;
    key += fmt::format("{} {} {} {}\n", frame->function, frame->file, frame->line,
                       frame->function.empty() ? frame->offset : 0);
  }
  return key;
}

std::vector<Stack> stacks_along_waits(const Rank& rank) {
  std::vector<Stack> stacks = {representative_stack(rank)};
  for (const ThreadRecord* awaited :
       threads_awaited_by(*rank.process, representative_thread(rank))) {
    stacks.push_back(stack_of(*rank.process, awaited->thread));
  }
  return stacks;
}

}  // namespace

std::int32_t representative_thread(const Rank& rank) {
  const Process& process = *rank.process;
  const auto own_call = std::find_if(rank.operations.rbegin(), rank.operations.rend(),
                                     [](const Operation& call) { return !call.replay; });
  const std::array threads = {own_call != rank.operations.rend() ? own_call->thread : process.pid,
                              process.pid};
  for (const Language language : {Language::kPython, Language::kNative}) {
    for (const std::int32_t thread : threads) {
      if (!frames_of(process, thread, language).empty()) return thread;
    }
  }
  return process.pid;
}

Stack stack_of(const Process& process, std::int32_t thread) {
  Stack python = frames_of(process, thread, Language::kPython);
  const Stack native = frames_of(process, thread, Language::kNative);
  if (python.empty()) return without_start_up(native);
  // Within a GPU's runtime, the innermost frames only show how it polls.
  const auto runtime = std::find_if(native.rbegin(), native.rend(), [](const StackFrame* frame) {
    const std::string module = Path(frame->module).filename();
    return module.starts_with("libcuda") || module.starts_with("libamdhip64");
  });
  if (runtime != native.rend() && !(*runtime)->function.empty()) {
    python.insert(python.begin(), *runtime);
  } else if (!native.empty() && !native[0]->function.empty()) {
    python.insert(python.begin(), native[0]);
  }
  return python;
}

std::vector<const ThreadRecord*> threads_awaited_by(const Process& process, std::int32_t thread) {
  std::vector<const ThreadRecord*> found;
  // A thread has one waiter, so a cycle can only lead back to the first.
  const auto add = [&](const auto& self, std::int32_t waiter) -> void {
    for (const ThreadRecord& each : process.threads) {
      if (each.waiter != waiter || waiter == 0 || each.thread == thread) continue;
      found.push_back(&each);
      self(self, each.thread);
    }
  };
  add(add, thread);
  return found;
}

std::vector<std::int32_t> find_lock_cycle(const Process& process) {
  for (const ThreadRecord& first : process.threads) {
    std::vector<std::int32_t> path;
    for (const ThreadRecord* each = &first; each != nullptr && each->lock_holder != 0;
         each = process.threads.find(static_cast<std::uint32_t>(each->lock_holder))) {
      if (const auto seen = std::ranges::find(path, each->thread); seen != path.end()) {
        return {seen, path.end()};
      }
      path.push_back(each->thread);
    }
  }
  return {};
}

std::string describe_caller(const Process& process, std::int32_t thread) {
  for (const StackFrame* frame : frames_of(process, thread, Language::kNative)) {
    const std::string module = Path(frame->module).filename();
    if (frame->function.empty() || is_system_header(frame->file) || module.starts_with("libc.so") ||
        module.starts_with("libc-") || module.starts_with("libpthread") ||
        module.starts_with("libstdc++")) {
      continue;
    }
    if (frame->file.empty()) return frame->function;
    return fmt::format("{} ({}:{})", frame->function, Path(frame->file).filename().string(),
                       frame->line);
  }
  return fmt::format("thread {}", thread);
}

std::string describe_place(const Rank& rank) {
  std::string place;
  std::vector<Stack> stacks = {representative_stack(rank)};
  // Another process is known to be what it waits for, while a thread may be a guess.
  for (const ThreadRecord* awaited :
       threads_awaited_by(*rank.process, representative_thread(rank))) {
    if (awaited->pid != 0) stacks.push_back(stack_of(*rank.process, awaited->thread));
  }
  for (const Stack& stack : stacks) {
    const auto users =
        std::ranges::find_if(stack, [](const StackFrame* frame) { return is_users_frame(*frame); });
    if (users != stack.end()) {
      place = fmt::format("{} ({}:{})", (*users)->function,
                          Path((*users)->file).filename().string(), (*users)->line);
    }
  }
  return place;
}

std::vector<std::vector<RankIndex>> group_by_stack(const Job& job,
                                                   const std::vector<RankIndex>& ranks,
                                                   Nanoseconds since) {
  std::vector<std::vector<RankIndex>> groups;
  std::vector<RankIndex> without;
  std::map<std::string, std::size_t> index_of;
  for (const RankIndex index : ranks) {
    const Rank& rank = job.ranks[index];
    if (rank.process->frames.empty() || rank.process->snapshot.taken < since) {
      without.push_back(index);
      continue;
    }
    std::string key;
    for (const Stack& stack : stacks_along_waits(rank)) key += key_of(stack) + "\n";
    const auto [entry, is_new] = index_of.try_emplace(std::move(key), groups.size());
    (is_new ? groups.emplace_back() : groups[entry->second]).push_back(index);
  }
  std::ranges::stable_sort(groups, {}, &std::vector<RankIndex>::size);
  for (const RankIndex index : without) groups.push_back({index});
  return groups;
}

}  // namespace ringside
