#include "interpret/profile/region_replay.h"

namespace ringside {

void RegionReplay::advance(Nanoseconds time) {
  const Selection& selection = timeline_.selection;
  now_ = std::max(now_, time);
  if (phase_ == Phase::kBefore && now_ >= selection.from) {
    phase_ = Phase::kWithin;
    for (TimelineRegion& region : open_) {
      region.begin = selection.from;
      timeline_.sink.begin_region(thread_, region);
    }
  }
  if (phase_ == Phase::kWithin && now_ > selection.to) {
    phase_ = Phase::kAfter;
    for (std::size_t size = open_.size(); size > 0; --size) {
      timeline_.sink.end_region(thread_, {open_.data(), size}, size - 1, selection.to,
                                Ending::kCutOff);
    }
  }
}

void RegionReplay::begin(std::string_view name, Category category, Nanoseconds time) {
  advance(time);
  open_.push_back({++timeline_.regions, std::string(name), category, now_, {}});
  if (phase_ == Phase::kWithin) timeline_.sink.begin_region(thread_, open_.back());
}

void RegionReplay::end(std::size_t above, Nanoseconds time, Ending ending) {
  if (above >= open_.size()) return;
  advance(time);
  const std::size_t index = open_.size() - 1 - above;
  if (phase_ == Phase::kWithin) timeline_.sink.end_region(thread_, open_, index, now_, ending);
  open_.erase(open_.begin() + static_cast<std::ptrdiff_t>(index));
}

void RegionReplay::annotate(std::size_t above, Annotation annotation) {
  // A region that lasts for weeks may be given a new value at every step.
  constexpr std::size_t kMostAnnotations = 256;
  if (above >= open_.size()) return;
  std::vector<Annotation>& annotations = open_[open_.size() - 1 - above].annotations;
  std::erase_if(annotations,
                [&](const Annotation& earlier) { return earlier.key == annotation.key; });
  if (annotations.size() < kMostAnnotations) annotations.push_back(std::move(annotation));
}

void RegionReplay::end_all(Nanoseconds time, Ending ending) {
  while (!open_.empty()) end(0, time, ending);
}

}  // namespace ringside
