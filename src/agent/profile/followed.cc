#include "agent/profile/followed.h"

#include <bit>

namespace ringside {

void Series::record(ProfileContext& context, PointRow point, std::string_view name, double value,
                    Nanoseconds since) {
  point.value = std::bit_cast<std::uint64_t>(value);
  if (!last_ && point.is_total != 0) {
    last_ = point;
    last_->time = std::min(since, point.time - 1);
    last_->value = 0;
  }
  const auto write = [&](PointRow row) {
    row.name = context.out.cached(name_, [&] { return context.out.text(name); });
    context.out.add(row);
  };
  const TimeWindows& windows = context.settings.windows;
  const bool is_news = point.is_total != 0 ? last_->value != point.value
                                           : !last_ || last_->value != point.value ||
                                                 !context.out.still_holds(name_);
  const bool is_written = is_news && windows.contain(point.time);
  // A rate needs both ends of the time in which it changed.
  if (is_written && point.is_total != 0 && !last_was_written_) write(*last_);
  if (is_written) write(point);
  if (point.is_total != 0 || is_written) last_ = point;
  last_was_written_ = is_written;
}

const std::shared_ptr<FollowedThread>& FollowedProcess::thread(ProfileContext& context, pid_t tid,
                                                               Nanoseconds now) {
  std::shared_ptr<FollowedThread>& known = threads[tid];
  if (known != nullptr) return known;
  known = std::make_shared<FollowedThread>();
  known->row = {++context.last_thread_id, row.id, tid, name_of_thread(handle.pid(), tid)};
  if (known->row.name.empty()) known->row.name = row.name;
  known->first_seen = now;
  context.out.add(known->row);
  return known;
}

void FollowedProcess::note_problem(ProfileContext& context, const std::string& problem) {
  if (!row.problem.empty()) return;
  row.problem = problem;
  context.out.add(row);
}

}  // namespace ringside
