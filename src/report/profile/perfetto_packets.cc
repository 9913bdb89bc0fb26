#include "report/profile/perfetto_packets.h"

#include "base/text.h"

namespace ringside::perfetto {
namespace {

using protozero::pbf_writer;
using Field = protozero::pbf_tag_type;

constexpr Field kPacket = 1;
// Fields that every interned entry has.
constexpr Field kEntryId = 1;
constexpr Field kEntryText = 2;

namespace packet {
enum : Field {
  kTimestamp = 8,
  kSequence = 10,
  kEvent = 11,
  kInternedData = 12,
  kFlags = 13,
  kDescriptor = 60,
  kPerfSample = 66
};
enum : std::uint8_t { kStateCleared = 1, kNeedsState = 2 };
}  // namespace packet
namespace descriptor {
enum : Field { kUuid = 1, kName = 2, kProcess = 3, kThread = 4, kParent = 5, kCounter = 8 };
enum : Field { kPid = 1, kTid = 2, kThreadName = 5, kProcessName = 6 };
constexpr Field kUnitName = 6;
}  // namespace descriptor
namespace event {
enum : Field {
  kCategory = 3,
  kAnnotation = 4,
  kType = 9,
  kName = 10,
  kTrack = 11,
  kValue = 44,
  kFlow = 47
};
enum : Field { kKey = 1, kInteger = 4, kDouble = 5, kText = 6 };
}  // namespace event
namespace interned {
enum : Field {
  kCategory = 1,
  kEventName,
  kAnnotationName,
  kFunctionName = 5,
  kFrame,
  kCallstack,
  kMappingPath = 17,
  kSourcePath,
  kMapping
};
enum : Field { kFrameFunction = 2, kFrameMapping, kFrameOffset, kFrameFile, kFrameLine };
constexpr Field kPathPart = 7;
constexpr Field kCallstackFrame = 2;
}  // namespace interned
namespace sample {
enum : Field { kPid = 2, kTid, kCallstack, kMode };
constexpr std::uint32_t kUserMode = 2;
}  // namespace sample

void add_text(pbf_writer& message, Field field, std::string_view text) {
  message.add_string(field, text.data(), text.size());
}

// Marks the id as known.
bool is_first_use(std::vector<bool>& known, std::uint32_t id) {
  known.resize(std::max<std::size_t>(known.size(), id + 1));
  const bool is_first = !known[id];
  known[id] = true;
  return is_first;
}

}  // namespace

template <class Fill>
void Packets::add_packet(Fill fill) {
  constexpr std::size_t kFlushSize = 1 << 18;
  constexpr std::size_t kMostNames = 1 << 16;
  {
    pbf_writer trace(bytes_);
    pbf_writer message(trace, kPacket);
    message.add_uint32(packet::kSequence, 1);
    message.add_uint32(packet::kFlags, std::exchange(defined_.were_cleared, true)
                                           ? packet::kNeedsState
                                           : packet::kStateCleared);
    fill(message);
    if (!definitions_.empty()) message.add_message(packet::kInternedData, definitions_);
    definitions_.clear();
  }
  if (bytes_.size() >= kFlushSize) flush();
  if (defined_.event_names.size() + defined_.annotation_names.size() >= kMostNames) defined_ = {};
}

template <class Fill>
void Packets::add_descriptor(TrackId track, Fill fill) {
  add_packet([&](pbf_writer& message) {
    pbf_writer described(message, packet::kDescriptor);
    described.add_uint64(descriptor::kUuid, track);
    fill(described);
  });
}

void Packets::flush() {
  out_.write(bytes_.data(), static_cast<std::streamsize>(bytes_.size()));
  if (!out_) throw_errno("cannot write the trace");
  bytes_.clear();
}

void Packets::describe_process(TrackId track, std::int32_t pid, std::string_view name) {
  add_descriptor(track, [&](pbf_writer& described) {
    pbf_writer process(described, descriptor::kProcess);
    process.add_int32(descriptor::kPid, pid);
    add_text(process, descriptor::kProcessName, name);
  });
}

void Packets::describe_thread(TrackId track, std::int32_t pid, std::int32_t tid,
                              std::string_view name) {
  add_descriptor(track, [&](pbf_writer& described) {
    pbf_writer thread(described, descriptor::kThread);
    thread.add_int32(descriptor::kPid, pid);
    thread.add_int32(descriptor::kTid, tid);
    add_text(thread, descriptor::kThreadName, name);
  });
}

void Packets::describe_track(TrackId track, TrackId parent, std::string_view name) {
  add_descriptor(track, [&](pbf_writer& described) {
    if (parent != 0) described.add_uint64(descriptor::kParent, parent);
    add_text(described, descriptor::kName, name);
  });
}

void Packets::describe_counter(TrackId track, TrackId parent, std::string_view name,
                               std::string_view unit) {
  add_descriptor(track, [&](pbf_writer& described) {
    described.add_uint64(descriptor::kParent, parent);
    add_text(described, descriptor::kName, name);
    pbf_writer counter(described, descriptor::kCounter);
    add_text(counter, descriptor::kUnitName, unit);
  });
}

std::uint32_t Packets::intern(TextInterner& known, Field field, std::string_view text) {
  const auto [id, is_new] = known.intern(text);
  if (!is_new) return id;
  pbf_writer data(definitions_);
  pbf_writer entry(data, field);
  entry.add_uint64(kEntryId, id);
  add_text(entry, kEntryText, text);
  return id;
}

void Packets::add_event(const Event& added) {
  add_packet([&](pbf_writer& message) {
    message.add_uint64(packet::kTimestamp, added.time);
    pbf_writer fields(message, packet::kEvent);
    fields.add_uint32(event::kType, static_cast<std::uint32_t>(added.type));
    fields.add_uint64(event::kTrack, added.track);
    if (added.type == Event::Type::kCounter) fields.add_double(event::kValue, added.value);
    if (!added.category.empty()) {
      fields.add_uint64(event::kName,
                        intern(defined_.event_names, interned::kEventName, added.name));
      fields.add_uint64(event::kCategory,
                        intern(defined_.categories, interned::kCategory, added.category));
    }
    if (added.flow != 0) fields.add_fixed64(event::kFlow, added.flow);
    for (const auto& [key, value] : added.annotations) {
      pbf_writer annotation(fields, event::kAnnotation);
      annotation.add_uint64(event::kKey,
                            intern(defined_.annotation_names, interned::kAnnotationName, key));
      if (const auto* text = std::get_if<std::string>(&value)) {
        add_text(annotation, event::kText, *text);
      }
      if (const auto* integer = std::get_if<std::int64_t>(&value)) {
        annotation.add_int64(event::kInteger, *integer);
      }
      if (const auto* number = std::get_if<double>(&value)) {
        annotation.add_double(event::kDouble, *number);
      }
    }
  });
}

void Packets::intern_frame(const CodeFrame& frame) {
  const CodePlace& place = frame.place;
  const std::string& module = place.language == Language::kPython ? place.file : place.module;
  const auto [mapping, is_new] = defined_.mappings.intern(module);
  std::vector<std::uint32_t> path;
  for (const std::string_view part : split(is_new ? module : std::string_view(), '/')) {
    path.push_back(intern(defined_.path_parts, interned::kMappingPath, part));
  }
  const std::uint32_t function = intern(defined_.functions, interned::kFunctionName, frame.label);
  const std::uint32_t file =
      place.file.empty() ? 0 : intern(defined_.files, interned::kSourcePath, place.file);
  pbf_writer data(definitions_);
  if (is_new) {
    pbf_writer entry(data, interned::kMapping);
    entry.add_uint64(kEntryId, mapping);
    for (const std::uint32_t part : path) entry.add_uint64(interned::kPathPart, part);
  }
  pbf_writer entry(data, interned::kFrame);
  entry.add_uint64(kEntryId, frame.id);
  entry.add_uint64(interned::kFrameFunction, function);
  entry.add_uint64(interned::kFrameMapping, mapping);
  entry.add_uint64(interned::kFrameOffset, place.offset);
  if (file != 0) entry.add_uint64(interned::kFrameFile, file);
  if (file != 0) entry.add_uint32(interned::kFrameLine, place.line);
}

void Packets::add_stack_sample(std::int32_t pid, std::int32_t tid, Nanoseconds time,
                               const CallStack& stack) {
  if (is_first_use(defined_.stacks, stack.id)) {
    std::vector<std::uint32_t> frames;
    for (const CallStack* part = &stack; part != nullptr; part = part->caller) {
      if (is_first_use(defined_.frames, part->frame->id)) intern_frame(*part->frame);
      frames.push_back(part->frame->id);
    }
    pbf_writer data(definitions_);
    pbf_writer entry(data, interned::kCallstack);
    entry.add_uint64(kEntryId, stack.id);
    for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
      entry.add_uint64(interned::kCallstackFrame, *frame);
    }
  }
  add_packet([&](pbf_writer& message) {
    message.add_uint64(packet::kTimestamp, time);
    pbf_writer fields(message, packet::kPerfSample);
    fields.add_uint32(sample::kPid, pid);
    fields.add_uint32(sample::kTid, tid);
    fields.add_uint64(sample::kCallstack, stack.id);
    fields.add_uint32(sample::kMode, sample::kUserMode);
  });
}

}  // namespace ringside::perfetto
