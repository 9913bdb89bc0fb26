#pragma once

#include <functional>
#include <memory>

#include "agent/metrics/exporter.h"
#include "agent/rings/collector.h"
#include "agent/stalls/board.h"

namespace ringside {

struct AgentServices {
  const RunSettings& settings;
  Path folder;
  Collector& collector;
  Exporter& exporter;
  // Passes a request to all agents, this one included.
  std::function<void(const Request&)> send;
};

// The agent only notices a lack of progress. It is handed this, which reads the whole recording and
// announces a verdict on the agent's attempts: once per job, however many agents check.
class VerdictGiver {
 public:
  using Factory = std::function<std::unique_ptr<VerdictGiver>(AgentServices)>;

  virtual ~VerdictGiver() = default;

  // Returns how long to wait before the next check could find a stall.
  virtual Nanoseconds check_running_job() = 0;
  // Returns false if a job of this agent runs on elsewhere.
  virtual bool check_ended_job() = 0;
  // For an agent that is not the last: the launcher may kill the others before they give a verdict.
  virtual void point_to_verdict() = 0;
  // When the last stall was announced; 0 if there has been none since the previous call.
  virtual Nanoseconds take_announcement() = 0;
};

}  // namespace ringside
