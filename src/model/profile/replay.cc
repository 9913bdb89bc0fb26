#include <fmt/format.h>

#include <algorithm>

#include "model/profile/replay.h"

namespace ringside {

namespace {

std::string label_of(const CodePlace& place) {
  const auto last_part = [](const std::string& path) { return path.substr(path.rfind('/') + 1); };
  if (place.language == Language::kPython) {
    return fmt::format("{} ({})", place.function, last_part(place.file));
  }
  if (!place.function.empty()) return place.function;
  if (place.module.starts_with('[')) return place.module;
  return fmt::format("[{}]", place.module.empty() ? "generated code" : last_part(place.module));
}

}  // namespace

bool Selection::has_rank(std::optional<int> rank) const {
  return ranks.empty() || std::ranges::any_of(ranks, [&](const auto& interval) {
           return rank >= interval.first && rank <= interval.second;
         });
}

std::vector<int> Selection::missing_ranks() const {
  if (job == nullptr || is_of_one_agent) return {};
  std::vector<int> missing = job->missing_ranks;
  std::erase_if(missing, [&](int rank) { return !has_rank(rank); });
  return missing;
}

std::string TimelineProcess::label() const {
  return fmt::format("{} ({}{})", name, rank ? fmt::format("rank {}, ", *rank) : "", host);
}

bool Timeline::matches_no_process() const {
  return !selection.ranks.empty() && std::ranges::none_of(processes, [&](const auto& process) {
    return selection.has_rank(process.rank);
  });
}

const CodeFrame& Timeline::frame(CodePlace place) {
  for (std::string* text : {&place.function, &place.file, &place.module, &place.build_id}) {
    *text = valid_utf8(std::move(*text));
  }
  const std::string function = fmt::format(
      "{}\n{}", place.function, place.language == Language::kPython ? place.file : place.module);
  const auto [id, is_new] = frame_ids_.intern(fmt::format(
      "{}\n{}\n{} {} {}", function, place.file, place.line, place.offset, place.build_id));
  if (is_new) frames.push_back({id, function_ids_.intern(function).id, place, label_of(place)});
  return frames[id - 1];
}

const CallStack& Timeline::stack(const CallStack* caller, const CodeFrame& frame) {
  const auto [id, is_new] = stack_ids_.intern(caller != nullptr ? caller->id : 0, frame.id);
  if (is_new) stacks.push_back({id, caller, &frame});
  return stacks[id - 1];
}

}  // namespace ringside
