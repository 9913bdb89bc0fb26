#include "agent/profile/blocked.h"

#include "abi/shared_memory.h"
#include "agent/profile/python_keys.h"

namespace ringside {
namespace {

// schedstat changes whenever the thread runs. Returns "" if the kernel does not keep it.
std::string read_schedule(PolledFile& file) {
  std::string schedule = file.read();
  if (schedule.starts_with("0 ")) schedule.clear();
  return schedule;
}

}  // namespace

BlockedSampler::BlockedSampler(ProfileContext& context, FollowedProcess& process,
                               const buffer::Header& header, CodeHistory& code, StackMaker& stacks)
    : context_(context),
      process_(process),
      header_(header),
      code_(code),
      stacks_(stacks),
      last_time_(context.clock.time_at(header.started_ticks)) {}

void BlockedSampler::find_threads() {
  const pid_t pid = process_.handle.pid();
  std::map<pid_t, Watched> living;
  for (const pid_t tid : list_threads(pid)) {
    if (auto known = threads_.extract(tid)) {
      living.insert(std::move(known));
      continue;
    }
    Watched& watched =
        living.try_emplace(tid, fmt::format("/proc/{}/task/{}/schedstat", pid, tid)).first->second;
    watched.own_tid = header_.pid == pid ? tid : innermost_pid(tid);
  }
  // The probe reports the end of the threads that it knows, so only the others are ended here.
  for (const auto& [tid, gone] : threads_) {
    const auto thread = process_.threads.find(gone.own_tid);
    if (thread != process_.threads.end() && thread->second->pthread == 0) {
      thread->second->row.ended = last_time_;
    }
  }
  threads_ = std::move(living);
}

BlockedSampler::Reading BlockedSampler::read_stack(const BlockedThread& place,
                                                   std::uint64_t pthread) {
  CachedMemory stack({&*memory_});
  const auto read = [&](std::uint64_t address) {
    std::uint64_t word = 0;
    return stack.read(address, &word, sizeof word) ? std::optional(word) : std::nullopt;
  };
  // The innermost native and Python frames change first if the thread wakes, so read them first.
  read(place.stack_pointer);
  CachedMemory heap({&*memory_});
  std::vector<std::uint64_t> python_keys = read_python_keys(heap, header_, pthread, stacks_).keys;
  return {code_.unwind_at(UINT64_MAX, place.state(), read), std::move(python_keys)};
}

bool BlockedSampler::take_stack(pid_t tid, Watched& watched) {
  constexpr int kTries = 3;
  constexpr std::size_t kMostPlaces = 64;
  const auto followed = process_.threads.find(watched.own_tid);
  const std::uint64_t pthread = followed != process_.threads.end() ? followed->second->pthread : 0;
  std::optional<BlockedThread> blocked = where_blocked(process_.handle.pid(), tid);
  for (int tries = 0; blocked && tries < kTries; ++tries) {
    const BlockedThread place = *blocked;
    const Reading reading = read_stack(place, pthread);
    if (code_.program_was_replaced()) return false;
    blocked = where_blocked(process_.handle.pid(), tid);
    // If the thread has run meanwhile, we may have read parts of two stacks, even at the same
    // place.
    const bool has_run =
        blocked != place || read_schedule(watched.schedule_file) != watched.schedule;
    if (has_run) {
      // To drop the sample would make short waits look shorter.
      const auto known = watched.known.find(place);
      if (known != watched.known.end() && context_.out.still_holds(known->second.kept)) {
        watched.stack = known->second;
        return true;
      }
      if (blocked != place) continue;
    }
    watched.stack = {context_.out.keep(stacks_.make(reading.native, reading.python_keys,
                                                    code_.space_at(UINT64_MAX))),
                     reading.native.is_whole};
    if (watched.known.size() == kMostPlaces) watched.known.clear();
    if (!has_run) watched.known[place] = watched.stack;
    // Forces a new read, since Python frames can be found once the probe has reported the thread.
    if (pthread == 0 && header_.python_runtime != 0) watched.schedule.clear();
    return true;
  }
  return false;
}

void BlockedSampler::sample(Nanoseconds now) {
  const Nanoseconds weight = now - std::exchange(last_time_, now);
  if (weight <= 0 || shared::load(header_.paused) != 0 ||
      !context_.settings.sample_windows.contain(now) || code_.program_was_replaced()) {
    return;
  }
  try {
    if (!memory_) memory_.emplace(process_.handle.pid());
  } catch (const std::system_error& error) {
    const bool is_refused = error.code().value() == EACCES || error.code().value() == EPERM;
    // The /proc files of an exiting process belong to root, so a few refusals are normal.
    if (is_refused && ++refusals_ > 10) {
      process_.note_problem(context_, "its blocked threads may not be read; see `ringside doctor`");
    }
    return;
  }
  find_threads();
  for (auto& [tid, watched] : threads_) {
    const std::string before =
        std::exchange(watched.schedule, read_schedule(watched.schedule_file));
    const bool has_not_run = !before.empty() && before == watched.schedule;
    if (!has_not_run || !context_.out.still_holds(watched.stack.kept)) {
      watched.stack = {};
      if (!take_stack(tid, watched)) continue;
    }
    const FollowedThread& thread = *process_.thread(context_, watched.own_tid, now);
    if (thread.paused) continue;
    context_.out.add(SampleRow{.thread = thread.row.id,
                               .time = now,
                               .weight = weight,
                               .stack = watched.stack.kept.id,
                               .is_blocked = 1,
                               .is_whole = static_cast<Flag>(watched.stack.is_whole)});
  }
}

}  // namespace ringside
