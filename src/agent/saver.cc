#include "agent/saver.h"

#include <fmt/format.h>

#include "agent/threads.h"
#include "base/text.h"
#include "storage/recording.h"

namespace ringside {

Saver::Saver(Collector& collector, const Path& folder)
    : collector_(collector),
      folder_(folder),
      writer_(folder),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Saver::run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    save(false);
    // All agents write at the same wall-clock times, so that their windows of calls overlap.
    const Nanoseconds period = collector_.cadence().save_period;
    sleep_unless_stopped(stop, period - epoch_now() % period);
  }
}

bool Saver::attempt(const std::function<void()>& write) try {
  write();
  return true;
} catch (const std::exception& error) {
  collector_.note_failed_write();
  if (!std::exchange(failing_, true)) {
    tell_user(fmt::format("{}; the job goes on, but its recording is incomplete", error.what()));
  }
  return false;
}

bool Saver::save(bool full_copy) {
  const std::lock_guard lock(mutex_);
  const bool saved = attempt([&] {
    if (!created_) {
      create_recording(folder_.parent_path());
      // Even the first state must tell readers when to expect the next.
      if (is_object_store(folder_.parent_path())) collector_.note_object_store();
    }
    Collector::SaveBatch batch = collector_.take_save_batch();
    drained_rings_.insert(drained_rings_.end(), batch.drained_rings.begin(),
                          batch.drained_rings.end());
    AgentRecord& agent = batch.log.agent;
    const Path ring_directory = agent.ring_directory;
    if (agent.trace != 0) {
      // The tables may fit where the history does not.
      if (!attempt([&] { writer_.append_history(batch.history); })) {
        ++agent.failed_writes;
        collector_.restore_history(std::move(batch.history));
      }
      agent.history_size = writer_.history_size();
    }
    if (full_copy) {
      writer_.write_full_copy(std::move(batch.log));
    } else {
      writer_.write(std::move(batch.log));
    }
    if (!created_.exchange(true)) remove_folder_state(ring_directory);
  });
  while (drained_rings_.size() > (saved ? 0 : kMostDrainedRingsKept)) {
    unlink(drained_rings_.front().c_str());
    drained_rings_.erase(drained_rings_.begin());
  }
  return saved;
}

bool Saver::save_last() {
  thread_ = {};
  return save(true);
}

bool Saver::folder_is_gone() const {
  return created_ && access(folder_.c_str(), F_OK) != 0 && errno == ENOENT;
}

}  // namespace ringside
