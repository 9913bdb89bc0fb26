#include "agent/setup/setup_recorder.h"

#include "agent/setup/node_survey.h"

namespace ringside {

SetupRecorder::SetupRecorder(const RunSettings& settings, Collector& collector)
    : collector_(collector), wants_node_(settings.probe.categories.has(Category::kDevices)) {}

// Due at each new stage, and a few times after the first call, since affinity may be set late.
bool SetupRecorder::is_due(std::uint64_t process, LibraryStage stage) {
  constexpr Nanoseconds kFirstPause = 2 * kSecond;
  constexpr Nanoseconds kLastPause = 200 * kSecond;
  Schedule& schedule = schedules_[process];
  const Nanoseconds now = monotonic_now();
  if (stage <= schedule.stage && now < schedule.next) return false;
  schedule.stage = std::max(schedule.stage, stage);
  if (schedule.stage == LibraryStage::kCalled) {
    schedule.pause = std::max(kFirstPause, 10 * schedule.pause);
    schedule.next = schedule.pause <= kLastPause ? now + schedule.pause : kNever;
  }
  return true;
}

void SetupRecorder::take_results() {
  if (std::optional<AgentLog> found = node_task_ ? node_task_->result() : std::nullopt) {
    if (found->node == NodeSurvey()) found->node.facts.problem = "the GPUs' driver hung or crashed";
    collector_.update([&](AgentLog& log) { log.node = std::move(found->node); });
    node_task_.reset();
  }
  if (const auto found = process_task_ ? process_task_->result() : std::nullopt) {
    for (const auto& [id, process] : found->processes) collector_.store(id, process.setup);
    process_task_.reset();
  }
}

void SetupRecorder::poll() {
  take_results();
  if (process_task_) return;
  const std::vector<LibraryUser> due = collector_.library_users(
      [&](std::uint64_t process, LibraryStage stage) { return is_due(process, stage); });
  if (due.empty()) return;
  process_task_.emplace([&](AgentLog& log) {
    for (const LibraryUser& user : due) log.processes[user.id].setup = survey_process(user);
  });
  if (std::exchange(wants_node_, false)) {
    node_task_.emplace([&](AgentLog& log) { log.node = survey_node(due.front()); });
  }
}

}  // namespace ringside
