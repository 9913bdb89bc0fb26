// Perfetto's trace format, as far as we use it. The field numbers are those of its
// protos/perfetto/trace/perfetto_trace.proto (https://github.com/google/perfetto).
#pragma once

#include <protozero/pbf_writer.hpp>

#include <ostream>

#include "base/interner.h"
#include "model/profile/timeline.h"

namespace ringside::perfetto {

using TrackId = std::uint64_t;

struct Event {
  enum class Type : std::uint8_t { kBegin = 1, kEnd, kInstant, kCounter };

  Type type = Type::kInstant;
  TrackId track = 0;
  Nanoseconds time = 0;
  std::string_view name = {};
  // An end or a counter has no name or category.
  std::string_view category = {};
  std::span<const Annotation> annotations = {};
  // Events with the same flow are joined by arrows; 0 for none.
  std::uint64_t flow = 0;
  double value = 0;
};

// Writes one sequence of packets, as they come.
class Packets {
 public:
  explicit Packets(std::ostream& out) : out_(out) {}

  // Describing a track again renames it.
  void describe_process(TrackId track, std::int32_t pid, std::string_view name);
  void describe_thread(TrackId track, std::int32_t pid, std::int32_t tid, std::string_view name);
  // `parent` may be 0.
  void describe_track(TrackId track, TrackId parent, std::string_view name);
  void describe_counter(TrackId track, TrackId parent, std::string_view name,
                        std::string_view unit);

  void add_event(const Event& event);
  void add_stack_sample(std::int32_t pid, std::int32_t tid, Nanoseconds time,
                        const CallStack& stack);
  void flush();

 private:
  template <class Fill>
  void add_packet(Fill fill);
  template <class Fill>
  void add_descriptor(TrackId track, Fill fill);
  std::uint32_t intern(TextInterner& known, protozero::pbf_tag_type field, std::string_view text);
  void intern_frame(const CodeFrame& frame);

  std::ostream& out_;
  std::string bytes_;
  // What the next packet must define.
  std::string definitions_;

  // What has been interned. It is all reset together once it grows large.
  struct Definitions {
    bool were_cleared = false;
    TextInterner event_names;
    TextInterner categories;
    TextInterner annotation_names;
    TextInterner functions;
    TextInterner files;
    TextInterner path_parts;
    TextInterner mappings;
    std::vector<bool> frames;
    std::vector<bool> stacks;
  } defined_;
};

}  // namespace ringside::perfetto
