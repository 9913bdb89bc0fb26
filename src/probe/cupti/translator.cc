#include "probe/cupti/translator.h"

#include <algorithm>

#include "base/types/collectives.h"
#include "probe/cupti/library.h"

namespace ringside::cupti {
namespace {

using gpu::ActivityKind;
using gpu::Memory;

Memory memory_of(std::uint32_t kind) {
  return entry_for(std::array{Memory::kUnknown, Memory::kHost, Memory::kHost, Memory::kDevice,
                              Memory::kDevice, Memory::kManaged, Memory::kDevice, Memory::kManaged},
                   kind);
}

template <class Record>
const Record& as(const RecordKind& kind) {
  return reinterpret_cast<const Record&>(kind);
}

}  // namespace

void Translator::start(const Functions& functions, const gpu::ActivitySink& sink) {
  functions_ = &functions;
  sink_ = &sink;
  learn_call_names(functions, Domain::kDriver, driver_names_);
  learn_call_names(functions, Domain::kRuntime, runtime_names_);
}

// CUPTI could be given our clock, but a job that took it over would inherit that. The offset
// changes only if the system's time is set, and keeping it fixed keeps activities from overlapping.
void Translator::compare_clocks() {
  constexpr int kTries = 5;
  constexpr Nanoseconds kSmallestChange = 2000;
  Nanoseconds shortest = kNever;
  Nanoseconds offset = 0;
  for (int tries = 0; tries < kTries; ++tries) {
    std::uint64_t theirs = 0;
    const Nanoseconds before = monotonic_now();
    functions_->get_timestamp(&theirs);
    const Nanoseconds taken = monotonic_now() - before;
    if (taken < shortest) offset = before + taken / 2 - static_cast<Nanoseconds>(theirs);
    shortest = std::min(shortest, taken);
  }
  if (std::abs(offset - clock_offset_) > shortest + kSmallestChange) clock_offset_ = offset;
}

gpu::BusId Translator::bus_id_of(std::uint32_t device) {
  if (device >= bus_ids_.size()) return 0;
  if (bus_ids_[device] == 0) bus_ids_[device] = ask_bus_id(device);
  return bus_ids_[device];
}

// A forced flush also returns what has not ended, without its times.
void Translator::add(gpu::Activity activity, std::uint64_t start, std::uint64_t end,
                     const char* name) {
  if (start == 0 || end < start) return sink_->count_dropped(1);
  activity.begin = static_cast<Nanoseconds>(start) + clock_offset_;
  activity.end = static_cast<Nanoseconds>(end) + clock_offset_;
  sink_->add(activity, name);
}

void Translator::add_call(const CallRecord& call, const CallNames& names) {
  if (call.function >= names.size() || names[call.function][0] == '\0') return;
  add({.kind = ActivityKind::kCall,
       .thread = static_cast<std::int32_t>(call.thread),
       .correlation = call.correlation,
       .result = call.result},
      call.start, call.end, names[call.function].data());
}

void Translator::add_work(const auto& record, gpu::Activity activity, const char* name) {
  activity.correlation = record.correlation;
  activity.device = bus_id_of(record.device);
  activity.stream = record.stream;
  activity.graph = record.graph;
  add(activity, record.start, record.end, name);
}

void Translator::add_copy(const auto& copy) {
  add_work(copy, {.kind = ActivityKind::kCopy,
                  .from = memory_of(copy.from),
                  .to = memory_of(copy.to),
                  .bytes = copy.bytes});
}

void Translator::add_memory(const MemoryRecord& record) {
  const bool is_release = record.operation == MemoryOperation::kRelease;
  if (!is_release && record.operation != MemoryOperation::kAllocation) return;
  const Memory memory = memory_of(record.memory);
  add({.kind = is_release ? ActivityKind::kRelease : ActivityKind::kAllocation,
       .to = memory,
       .correlation = record.correlation,
       .device = memory != Memory::kHost ? bus_id_of(record.device) : 0,
       .bytes = record.bytes,
       .address = record.address},
      record.time, record.time, nullptr);
}

void Translator::add_record(const RecordKind& kind) {
  switch (kind) {
    case RecordKind::kDriverCall: return add_call(as<CallRecord>(kind), driver_names_);
    case RecordKind::kRuntimeCall: return add_call(as<CallRecord>(kind), runtime_names_);
    case RecordKind::kKernel: {
      const auto& kernel = as<KernelRecord>(kind);
      return add_work(kernel, {.kind = ActivityKind::kKernel},
                      kernel.name != nullptr ? kernel.name : "[unnamed]");
    }
    case RecordKind::kCopy: return add_copy(as<CopyRecord>(kind));
    case RecordKind::kPeerCopy: return add_copy(as<PeerCopyRecord>(kind));
    case RecordKind::kFill: {
      const auto& fill = as<FillRecord>(kind);
      return add_work(fill,
                      {.kind = ActivityKind::kFill, .to = memory_of(fill.to), .bytes = fill.bytes});
    }
    case RecordKind::kMemory: return add_memory(as<MemoryRecord>(kind));
  }
}

void Translator::translate(std::span<std::uint8_t> records) {
  if (records.empty()) return;
  compare_clocks();
  RecordKind* record = nullptr;
  const auto next = [&] {
    return functions_->get_next_record(records.data(), records.size(), &record);
  };
  Result result = next();
  for (; result == kSuccess; result = next()) add_record(*record);
  // Nothing can be read behind an incomplete record, nor counted.
  if (result == kInvalidRecord) sink_->count_dropped(1);
}

}  // namespace ringside::cupti
