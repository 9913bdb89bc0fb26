#include "agent/profile/markers.h"

#include <fmt/format.h>

namespace ringside {
namespace {

using buffer::category_of;

void add_region(ProfileContext& context, const FollowedThread& thread,
                const FollowedThread::OpenRegion& region, EventKind kind) {
  RegionName& name = *region.name;
  context.out.add(
      EventRow{thread.row.id, region.began, kind, category_of(name.nesting),
               context.out.cached(name.id, [&] { return context.out.text(name.text); })});
}

constexpr std::size_t kMostStepNames = 1 << 16;

// What a step waits for once it is posted, filled and transmitted.
constexpr std::array<std::array<const char*, 3>, 2> kStepWaits = {{
    {"on the network", "being flushed", "waiting for the GPU"},
    {"waiting for the GPU", "waiting for the receiver", "on the network"},
}};

}  // namespace

void MarkerDecoder::add(EventKind kind, Category category, std::string_view text,
                        std::uint64_t value) {
  if (kind != EventKind::kRangeEnd && !context_.settings.windows.contain(thread_->last_event)) {
    return;
  }
  context_.out.add(EventRow{thread_->row.id, thread_->last_event, kind, category,
                            context_.out.text(text), 0, value});
}

void MarkerDecoder::begin_call(std::uint32_t number) {
  const std::shared_ptr<RegionName>* name = calls_.find(number);
  if (name == nullptr) return;
  std::uint32_t& depth = call_depths_[(*name)->nesting];
  if (depth <= buffer::Head::kLargestSize) begin_region(*name, depth++);
}

void MarkerDecoder::read_call_counts(BufferReader& buffer, std::uint64_t ticks, bool is_last) {
  calls_.read_counts(context_, *thread_, buffer, ticks);
  if (is_last) calls_.free_counts(buffer);
}

void MarkerDecoder::begin_region(const std::shared_ptr<RegionName>& name, std::uint32_t depth) {
  if (name == nullptr) return;
  end_region(name->nesting, depth, EventKind::kEndLost);
  if (!context_.settings.windows.contain(thread_->last_event)) return;
  thread_->open_regions.push_back({name, depth, thread_->last_event});
  add_region(context_, *thread_, thread_->open_regions.back(), EventKind::kBegin);
}

// Deeper regions that are still open have lost their ends, and are closed too.
void MarkerDecoder::end_region(std::uint8_t nesting, std::uint32_t depth, EventKind kind) {
  auto& open = thread_->open_regions;
  for (std::size_t index = open.size(); index-- > 0;) {
    if (open[index].name->nesting != nesting) continue;
    if (open[index].depth < depth) break;
    context_.out.add(EventRow{thread_->row.id, thread_->last_event,
                              open[index].depth == depth ? kind : EventKind::kEndLost,
                              category_of(nesting), 0,
                              static_cast<std::uint32_t>(open.size() - 1 - index)});
    open.erase(open.begin() + static_cast<std::ptrdiff_t>(index));
  }
}

void MarkerDecoder::annotate(BufferRecord& record) {
  const auto annotation = record.take<buffer::Annotation>();
  const auto& open = thread_->open_regions;
  const auto region =
      std::find_if(open.rbegin(), open.rend(), [&](const FollowedThread::OpenRegion& each) {
        return each.name->nesting == annotation.nesting && each.depth == annotation.depth;
      });
  if (region == open.rend()) return;
  const bool is_site = record.head.detail == static_cast<int>(buffer::AnnotationType::kSite);
  const EventKind kind =
      is_site ? EventKind::kTextAnnotation
              : entry_for(std::array{EventKind::kTextAnnotation, EventKind::kIntegerAnnotation,
                                     EventKind::kDoubleAnnotation},
                          record.head.detail);
  const std::uint32_t key = context_.out.text(record.take_text(annotation.key_size));
  const std::string_view text =
      is_site ? sites_.label(annotation.value, record.ticks) : record.payload;
  context_.out.add(
      EventRow{thread_->row.id, thread_->last_event, kind, category_of(region->name->nesting), key,
               static_cast<std::uint32_t>(region - open.rbegin()),
               kind == EventKind::kTextAnnotation ? context_.out.text(text) : annotation.value});
}

void MarkerDecoder::trace_step(const buffer::ProxyStage& stage) {
  EventRow row{thread_->row.id, thread_->last_event, EventKind::kRangeEnd, Category::kCollectives};
  const auto [open, is_new] = open_steps_.try_emplace(stage.step);
  if (!is_new) {
    row.value = open->second;
    context_.out.add(row);
  }
  const auto& waits = kStepWaits[stage.is_send != 0 ? 1 : 0];
  if (stage.stage >= waits.size() || !context_.settings.windows.contain(thread_->last_event)) {
    open_steps_.erase(open);
    return;
  }
  if (step_names_.size() > kMostStepNames) step_names_.clear();
  const std::uint64_t key = std::uint64_t{static_cast<std::uint32_t>(stage.peer)} << 32 |
                            stage.channel << 16 | stage.is_send << 8 | stage.stage;
  row.kind = EventKind::kRangeBegin;
  row.value = open->second = ++last_step_range_;
  row.text = context_.out.cached(step_names_[key], [&] {
    return context_.out.text(fmt::format("{} {}, channel {}: {}",
                                         stage.is_send != 0 ? "step to" : "step from", stage.peer,
                                         stage.channel, waits[stage.stage]));
  });
  context_.out.add(row);
}

void MarkerDecoder::decode(BufferRecord& record) {
  using buffer::Kind;
  FollowedThread& thread = *thread_;
  thread.last_event = std::max(thread.last_event, context_.clock.time_at(record.ticks));
  const buffer::Head& head = record.head;
  switch (head.kind) {
    case Kind::kBegin: return begin_region(names_[head.detail], head.size);
    case Kind::kCall: return begin_call(head.name_of_call());
    case Kind::kCallName: return calls_.define(record);
    case Kind::kCallCounts: return calls_.add_counts(record.take<buffer::CallCounts>());
    case Kind::kEnd:
      if (head.detail < call_depths_.size()) call_depths_[head.detail] = head.size;
      return end_region(head.detail, head.size, EventKind::kEnd);
    case Kind::kName: {
      const auto word = record.take<std::uint64_t>();
      std::string text(record.payload);
      if (word >> 8 != 0) text += " at " + sites_.label(word >> 8, record.ticks);
      names_[head.detail] = std::make_shared<RegionName>(
          RegionName{std::move(text), static_cast<std::uint8_t>(word), {}});
      return;
    }
    case Kind::kStrayEnd: return add(EventKind::kStrayEnd, category_of(head.detail), "");
    case Kind::kMark: return add(EventKind::kMark, category_of(head.detail), record.payload);
    case Kind::kRangeBegin:
    case Kind::kRangeEnd: {
      const auto id = record.take<std::uint64_t>();
      return add(head.kind == Kind::kRangeBegin ? EventKind::kRangeBegin : EventKind::kRangeEnd,
                 category_of(head.detail), record.payload, id);
    }
    case Kind::kCounter: {
      const auto value = record.take<std::uint64_t>();
      if (!context_.settings.windows.contain(thread.last_event)) return;
      return context_.out.add(PointRow{.process = thread.row.process,
                                       .name = context_.out.text(record.payload),
                                       .time = thread.last_event,
                                       .value = value,
                                       .is_programs = 1});
    }
    case Kind::kAnnotation: return annotate(record);
    case Kind::kProxyStage: return trace_step(record.take<buffer::ProxyStage>());
    case Kind::kProcessPaused:
      return context_.out.add(EventRow{thread.row.id, thread.last_event,
                                       head.detail != 0 ? EventKind::kPause : EventKind::kResume});
    case Kind::kThreadPaused: thread.paused = head.detail != 0; return;
    case Kind::kThreadName:
      thread.row.name = record.payload;
      thread.named_by_program = true;
      return context_.out.add(thread.row);
    case Kind::kThreadEnd:
      if (!thread.named_by_program) thread.row.name = record.payload;
      thread.row.ended = thread.last_event;
      return;
    default: return;
  }
}

void abandon_regions(ProfileContext& context, FollowedThread& thread, Nanoseconds time) {
  thread.last_event = std::max(thread.last_event, time);
  for (auto& open = thread.open_regions; !open.empty(); open.pop_back()) {
    context.out.add(EventRow{thread.row.id, thread.last_event, EventKind::kAbandoned,
                             category_of(open.back().name->nesting)});
  }
}

void repeat_open_regions(ProfileContext& context, const FollowedThread& thread) {
  for (const auto& region : thread.open_regions) {
    add_region(context, thread, region, EventKind::kStillOpen);
  }
}

}  // namespace ringside
