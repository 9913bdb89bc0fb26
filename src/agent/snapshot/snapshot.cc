#include "agent/snapshot/snapshot.h"

#include <fmt/format.h>

#include <future>

#include "agent/devices/poller.h"
#include "agent/snapshot/flight_recorder.h"
#include "agent/snapshot/ras_client.h"
#include "agent/stalls/stacks.h"
#include "base/procfs.h"
#include "base/text.h"
#include "base/types/frames.h"
#include "inspect/stacks/thread_capture.h"
#include "storage/recording.h"

namespace ringside {
namespace {

constexpr Nanoseconds kWatchedFor = 3 * kSecond;

// Where the program stands: its Python, or else its native frames down to the call into MPI.
std::string place_in(std::span<const StackFrame> frames, pid_t pid) {
  auto own = frames_of_thread(frames, pid, Language::kPython);
  if (own.empty()) own = frames_of_thread(frames, pid, Language::kNative);
  std::string place;
  for (auto frame = own.rbegin(); frame != own.rend(); ++frame) {
    if (frame->language == Language::kNative && frame->module != own.back().module &&
        frame->module.find("/libc.so") == std::string::npos) {
      break;
    }
    place += fmt::format("{} {} {}\n", frame->function, frame->line, frame->offset);
  }
  return place;
}

void look_twice(pid_t pid, ProcessLog& process) {
  Stacks first = take_stacks(pid);
  const std::string place = place_in(first.frames, pid);
  const std::int32_t step = first.step;
  const ThreadRecord* main = first.threads.find(pid);
  const ThreadRecord before = main != nullptr ? *main : ThreadRecord();
  const Nanoseconds began = monotonic_now();
  store_stacks(std::move(first), 0, began, process);
  if (!process.frames.empty()) {
    sleep_for(kShortestStall);
    store_stacks(take_stacks(pid), 0, monotonic_now(), process);
  }
  StackSnapshot& snapshot = process.snapshot;
  main = process.threads.find(pid);
  const ThreadRecord after = main != nullptr ? *main : ThreadRecord();
  bool was_woken = after.woken_before > before.woken_after;
  // A step may take seconds, and counting wake-ups for longer costs no more than the wait.
  while (main != nullptr && !was_woken && monotonic_now() < began + kWatchedFor) {
    sleep_for(kWatchedFor / 100);
    was_woken = times_blocked(pid, pid) > after.woken_after;
    snapshot.taken = monotonic_now();
  }
  // A wait without a near timeout that has been woken is a later one, even at the same place.
  const bool has_moved = place_in(process.frames, pid) != place || snapshot.step != step ||
                         (was_woken && before.is_blocked != 0 && after.is_blocked != 0);
  // A thread that only runs is not woken either.
  const bool has_slept = !was_woken && where_blocked(pid, pid);
  snapshot.first_taken = began;
  snapshot.has_moved = static_cast<Flag>(has_moved);
  snapshot.stays_blocked = static_cast<Flag>(
      !has_moved && (has_slept || (after.polls != 0 && snapshot.still_since == began)));
  const std::optional<ProcessStatus> status = read_process_status(pid);
  process.status.observed = monotonic_now();
  process.status.frozen = static_cast<Flag>(status && status->stopped);
}

// A rank that waits in a collective keeps its GPU busy, and one that has not made the call does
// not.
void note_gpus(std::span<const devices::Reading> readings, ProcessLog& process) {
  const auto is_used = [&](const devices::Reading& reading) {
    return std::ranges::count(reading.metrics.users, process.identity.pid) > 0;
  };
  // Many programs also leave a context on the first GPU, so the last one counts.
  for (const devices::Reading& reading : readings) {
    if (!is_used(reading)) continue;
    const auto busy = reading.metrics.values[static_cast<std::size_t>(DeviceMeasure::kBusy)];
    process.snapshot.gpu = text_of(reading.bus_id);
    process.snapshot.gpu_busy = static_cast<std::int32_t>(busy.value_or(-1));
  }
}

void save(const Path& folder, std::string_view prefix, int number, std::string_view content) {
  const Path path = folder / fmt::format("{}{}", prefix, number);
  if (!content.empty() && !write_private_file(path, content)) {
    throw_errno("cannot write " + path.string());
  }
}

}  // namespace

std::size_t take_snapshot(pid_t root, const Path& recording) {
  constexpr std::size_t kMostAtOnce = 64;
  const std::vector<FoundRank> ranks = find_ranks(root);
  AgentLog log;
  AgentRecord& agent = log.agent;
  agent.host = text_of(host_name());
  agent.boot = text_of(boot_id());
  agent.epoch_offset = epoch_offset();
  agent.started = monotonic_now();
  const Path folder = recording / fmt::format("{}-{:016x}", agent.host, random_id());
  create_recording(recording);
  create_private_directory(folder);

  // Each report covers the whole job, and takes every node's time, so one node asks for all.
  const bool asks_ras = root != 0 || std::ranges::any_of(ranks, [](const FoundRank& rank) {
                          return find_launcher_rank(rank.environment) == 0;
                        });
  const auto save_ras_report = [&](int number) {
    const std::string report = asks_ras ? ask_ras(ranks) : "";
    save(folder, kRasReportPrefix, number, report);
    return !report.empty();
  };
  // Its process is forked, which must come before any thread.
  devices::Poller gpus(0);
  const bool has_ras = save_ras_report(1);
  std::vector<std::future<void>> looks;
  std::vector<std::future<void>> dumps;
  for (const FoundRank& rank : ranks) {
    ProcessLog& process = log.processes[random_id()];
    process.identity = {.pid = rank.pid,
                        .host = agent.host,
                        .boot = agent.boot,
                        .environment = rank.environment,
                        .started = agent.started,
                        .epoch_offset = agent.epoch_offset,
                        .is_bystander = 1,
                        .is_rank_guessed = static_cast<Flag>(rank.is_guessed)};
    if (looks.size() >= kMostAtOnce) looks[looks.size() - kMostAtOnce].wait();
    looks.push_back(std::async(std::launch::async, look_twice, rank.pid, std::ref(process)));
    dumps.push_back(std::async(std::launch::async, [&] {
      save(folder, kDumpPrefix, find_launcher_rank(rank.environment).value_or(0),
           ask_flight_recorder(rank, monotonic_now() + kWatchedFor));
    }));
  }
  for (std::future<void>& look : looks) look.get();
  for (std::future<void>& dump : dumps) dump.get();
  if (has_ras) {
    // Where no stack can be read, no time has passed yet.
    sleep_for(std::max<Nanoseconds>(agent.started + kShortestStall - monotonic_now(), 0));
    save_ras_report(2);
  }
  std::vector<devices::Reading> readings = gpus.take();
  for (; !gpus.has_ended() && monotonic_now() < agent.started + kWatchedFor;
       sleep_for(kWatchedFor / 100)) {
    std::ranges::copy(gpus.take(), std::back_inserter(readings));
  }
  for (auto& [id, process] : log.processes) note_gpus(readings, process);
  agent.heartbeat = monotonic_now();
  agent.finished = 1;
  FolderWriter(folder).write_full_copy(std::move(log));
  return ranks.size();
}

}  // namespace ringside
