#pragma once

#include <sys/mman.h>

#include <memory>

#include "agent/rings/ring_reader.h"
#include "probe/recorder.h"

namespace ringside::simulator {

// The time that every simulated process reads. A ring's epoch offset says how wrong its host's
// clock is.
inline Nanoseconds now = 0;

// The probe's own recorder, on a ring in private memory and on simulated time.
class SimulatedProcess {
 public:
  explicit SimulatedProcess(const RingIdentity& identity)
      : ring_(static_cast<Ring*>(mmap(nullptr, sizeof(Ring), PROT_READ | PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
              [](Ring* ring) { munmap(ring, sizeof(Ring)); }) {
    ring_->identity = identity;
    recorder_ = std::make_unique<probe::Recorder>(*ring_, [] { return now; });
    set_kernel_events(true);
  }

  void set_kernel_events(bool is_on) const {
    ring_->status.kernel_events = is_on ? KernelEvents::kOn : KernelEvents::kSwitchedOff;
    calls().expect_kernel_events(is_on);
  }

  Ring& ring() const { return *ring_; }
  probe::CallRecorder& calls() const { return recorder_->calls; }
  probe::ApiRecorder& api() const { return recorder_->api; }
  probe::ProxyRecorder& proxies() const { return recorder_->proxies; }

  CallSlot& call(std::uint64_t serial) const { return *recorder_->writer.call(serial); }

  probe::Handle join(std::uint64_t id, int rank, int size) const {
    CommunicatorSlot communicator;
    communicator.id = id;
    communicator.rank = rank;
    communicator.size = size;
    return calls().open_communicator(communicator);
  }

  // As its agent would.
  const ProcessLog& read() {
    drain_ring(*ring_, log.status.ended != 0 ? kNever : now, log, nullptr, &cursor_);
    log.status.observed = log.status.ended != 0 ? log.status.ended : now;
    return log;
  }

  ProcessLog log;

 private:
  ProxyCursor cursor_;
  std::shared_ptr<Ring> ring_;
  std::unique_ptr<probe::Recorder> recorder_;
};

inline RingIdentity identity_of(int rank, const std::string& host = "node") {
  RingIdentity identity;
  identity.pid = 1000 + rank;
  identity.process_id = scramble(rank + 1) | 1;
  identity.started = now;
  identity.has_api = 1;
  identity.epoch_offset = 1'700'000'000 * kSecond;
  assign_text(identity.host, host);
  assign_text(identity.boot, host);
  return identity;
}

}  // namespace ringside::simulator
