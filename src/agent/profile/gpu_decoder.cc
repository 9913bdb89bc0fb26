#include "agent/profile/gpu_decoder.h"

#include <fmt/format.h>

#include <bit>

#include "base/machine.h"
#include "base/text.h"
#include "inspect/symbols/sources.h"

namespace ringside {

GpuDecoder::GpuDecoder(ProfileContext& context, FollowedProcess& process, bool starts_paused)
    : context_(context), process_(process), correlations_before_(process.highest_gpu_correlation) {
  note_pause(kWholeProcess, 0, starts_paused);
}

void GpuDecoder::note_pause(pid_t tid, Nanoseconds time, bool paused) {
  constexpr std::size_t kMostChangesKept = 1 << 16;
  if (!paused && tid != kWholeProcess && !pauses_.contains(tid)) return;
  std::map<Nanoseconds, bool>& changes = pauses_[tid].changes;
  changes[time] = paused;
  if (changes.size() > kMostChangesKept) changes.erase(changes.begin());
}

bool GpuDecoder::was_paused(pid_t tid, Nanoseconds time) const {
  const auto history = pauses_.find(tid);
  return history != pauses_.end() && history->second.was_paused(time);
}

bool GpuDecoder::is_wanted_at(Nanoseconds time) const {
  return context_.settings.windows.contain(time) && !was_paused(kWholeProcess, time);
}

void GpuDecoder::write(const gpu::Activity& activity, std::uint32_t name) {
  const bool is_call = activity.kind == gpu::ActivityKind::kCall && activity.thread > 0;
  if (!is_wanted_at(activity.begin) || (is_call && was_paused(activity.thread, activity.begin))) {
    return;
  }
  const std::uint32_t thread =
      is_call ? process_.thread(context_, activity.thread, activity.begin)->row.id : 0;
  context_.out.add(GpuActivityRow{process_.row.id, thread, name, activity});
}

std::uint32_t GpuDecoder::take_name(BufferRecord& record, Names& names) {
  const auto named = names.find(record.take<std::uint64_t>());
  const auto define = [&] {
    return context_.out.text(readable_name(named->second.symbol.c_str()));
  };
  return named != names.end() ? context_.out.cached(named->second.id, define) : 0;
}

std::uint64_t GpuDecoder::renumber(std::uint64_t correlation) {
  if (correlation != 0) correlation += correlations_before_;
  process_.highest_gpu_correlation = std::max(process_.highest_gpu_correlation, correlation);
  return correlation;
}

void GpuDecoder::receive(BufferRecord& record, Names& names) {
  const std::uint32_t name = take_name(record, names);
  auto activity = record.take<gpu::Activity>();
  activity.begin = std::clamp<Nanoseconds>(activity.begin, 0, kNever);
  activity.end = std::clamp(activity.end, activity.begin, kNever);
  activity.correlation = renumber(activity.correlation);
  if (gpu::changes_memory(activity.kind)) return memory_.add(activity);
  received_.emplace_back(activity, name);
}

void GpuDecoder::receive_counter(BufferRecord& record, Names& names) {
  const std::uint32_t kernel = take_name(record, names);
  const auto reading = record.take<gpu::CounterReading>();
  if (kernel == 0) return;
  received_counters_.push_back({process_.row.id, kernel, context_.out.text(record.payload),
                                std::clamp<Nanoseconds>(reading.launched, 0, kNever),
                                renumber(reading.correlation), reading.device,
                                std::bit_cast<std::uint64_t>(reading.value)});
}

void GpuDecoder::add_note(std::string_view text, bool is_urgent) {
  context_.out.add(GpuGapRow{process_.row.id, 0, std::string(text)});
  if (is_urgent && context_.told_to_user.intern(text).is_new) {
    tell_user(printable(fmt::format("{} {}: {}", process_.row.name, process_.row.pid, text)));
  }
}

void GpuDecoder::decode(BufferRecord record, pid_t tid, Names& names) {
  using buffer::Kind;
  const bool flag = record.head.detail != 0;
  switch (record.head.kind) {
    case Kind::kThreadPaused: return note_pause(tid, context_.clock.time_at(record.ticks), flag);
    case Kind::kProcessPaused:
      return note_pause(kWholeProcess, context_.clock.time_at(record.ticks), flag);
    case Kind::kGpuName: {
      Name& name = names[record.take<std::uint64_t>() % buffer::kGpuNameSlots];
      if (record.head.detail == buffer::kFirstPiece) name = {};
      if (name.symbol.size() < buffer::kLongestGpuName) name.symbol += record.payload;
      return;
    }
    case Kind::kGpuActivity: return receive(record, names);
    case Kind::kGpuCounter: return receive_counter(record, names);
    case Kind::kGpuDropped:
      return context_.out.add(GpuGapRow{process_.row.id, record.take<std::uint64_t>(), ""});
    case Kind::kGpuNote: return add_note(record.payload, flag);
    default: return;
  }
}

void GpuDecoder::settle(bool is_final) {
  constexpr Nanoseconds kLongestDelayOfGpu = kSecond;
  for (const auto& [activity, name] : std::exchange(received_, {})) write(activity, name);
  for (const GpuCounterRow& row : std::exchange(received_counters_, {})) {
    if (is_wanted_at(row.launched)) context_.out.add(row);
  }
  const Nanoseconds until = is_final ? kNever : monotonic_now() - kLongestDelayOfGpu;
  while (const std::optional<GpuMemory::Change> change = memory_.take_next(until)) {
    const gpu::Activity& activity = change->activity;
    write(activity, 0);
    // A change that arrived very late must not take the series back in time.
    last_memory_change_ = std::max(last_memory_change_, activity.begin);
    if (!change->allocated || !context_.settings.windows.contain(activity.begin)) continue;
    const std::string series =
        fmt::format("{}{}", kGpuMemorySeries, text_of(gpu::bus_id_text(activity.device)));
    context_.out.add(
        PointRow{.process = process_.row.id,
                 .name = context_.out.text(series),
                 .unit = Unit::kBytes,
                 .time = last_memory_change_,
                 .value = std::bit_cast<std::uint64_t>(static_cast<double>(*change->allocated))});
  }
}

}  // namespace ringside
