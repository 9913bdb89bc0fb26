#include "agent/setup/setup_recorder.h"

#include "agent/setup/node_survey.h"

namespace ringside {

SetupRecorder::SetupRecorder(const RunSettings& settings, Collector& collector)
    : collector_(collector), wants_node_(settings.probe.categories.has(Category::kDevices)) {}

// Due at each new stage, and a few times after the first call, since affinity may be set late.
bool SetupRecorder::is_due(std::uint64_t process, LibraryStage stage) {
  constexpr Nanoseconds kFirstPause = 2 * kSecond;
  constexpr Nanoseconds kLastPause = 200 * kSecond;
  Looks& looks = looks_[process];
  const Nanoseconds now = monotonic_now();
  if (stage <= looks.stage && now < looks.next) return false;
  looks.stage = std::max(looks.stage, stage);
  if (looks.stage == LibraryStage::kCalled) {
    looks.pause = std::max(kFirstPause, 10 * looks.pause);
    looks.next = looks.pause <= kLastPause ? now + looks.pause : kNever;
  }
  return true;
}

void SetupRecorder::take_results() {
  if (std::optional<AgentLog> found = at_node_ ? at_node_->result() : std::nullopt) {
    if (found->node == NodeSurvey()) found->node.facts.problem = "the GPUs' driver hung or crashed";
    collector_.update([&](AgentLog& log) { log.node = std::move(found->node); });
    at_node_.reset();
  }
  if (const auto found = at_processes_ ? at_processes_->result() : std::nullopt) {
    for (const auto& [id, process] : found->processes) collector_.store(id, process.setup);
    at_processes_.reset();
  }
}

void SetupRecorder::poll() {
  take_results();
  if (at_processes_) return;
  const std::vector<LibraryUser> due = collector_.library_users(
      [&](std::uint64_t process, LibraryStage stage) { return is_due(process, stage); });
  if (due.empty()) return;
  at_processes_.emplace([&](AgentLog& log) {
    for (const LibraryUser& user : due) log.processes[user.id].setup = survey_process(user);
  });
  if (std::exchange(wants_node_, false)) {
    at_node_.emplace([&](AgentLog& log) { log.node = survey_node(due.front()); });
  }
}

}  // namespace ringside
