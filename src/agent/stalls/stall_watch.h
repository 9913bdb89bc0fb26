#pragma once

#include <condition_variable>
#include <deque>
#include <future>

#include "agent/saver.h"
#include "agent/stalls/stillness.h"
#include "agent/stalls/verdict_giver.h"

namespace ringside {

// Watches for a stall, on a thread of its own. It notices that this agent's ranks make no progress,
// diagnoses the job if no other agent does, and answers requests for stacks and to end the job.
class StallWatch {
 public:
  StallWatch(const RunSettings& settings, const Path& folder, Collector& collector, Saver& saver,
             Exporter& exporter, const VerdictGiver::Factory& make_verdict_giver);

  // Call this once this agent's ranks have ended and are saved. The last agent gives the verdict.
  void conclude();
  // Lets work under way finish.
  void stop();

 private:
  void run(const std::stop_token& stop);
  // Returns how long to sleep.
  Nanoseconds look();
  void send(const Request& request);
  void join_jobs(const std::vector<LocalProcess>& processes);
  void ask_for_stacks_early(const std::vector<LocalProcess>& processes);
  void look_for_servers(const std::vector<LocalProcess>& processes);
  void look_for_stillness(const std::vector<LocalProcess>& processes);
  void diagnose_if_quiet(const LocalProcess* quietest);
  void answer(const std::vector<LocalProcess>& processes);
  void take_stacks_of(const std::vector<LocalProcess>& processes, const Request& request);
  void end_job();

  const RunSettings& settings_;
  std::string name_;
  Collector& collector_;
  Saver& saver_;
  Board board_;
  Lease lease_;
  std::unique_ptr<VerdictGiver> verdicts_;

  // Held for a whole look(), and by conclude().
  std::mutex looking_;
  std::set<std::string> seen_requests_;
  std::set<std::uint64_t> joined_;
  // By process: when it was last seen stopped. Time spent stopped does not count as a stall.
  std::map<std::uint64_t, Nanoseconds> last_stopped_;
  // By process: when it is next checked for being a server, and the current back-off.
  std::map<std::uint64_t, std::pair<Nanoseconds, Nanoseconds>> server_looks_;
  TreeActivity activity_;
  // By process: when it is next checked for standing still, and the current back-off.
  std::map<std::uint64_t, std::pair<Nanoseconds, Nanoseconds>> stillness_looks_;
  std::ptrdiff_t active_at_last_look_ = 0;
  std::deque<Request> unanswered_;
  std::uint64_t last_early_request_ = 0;
  Nanoseconds next_check_ = 0;
  Nanoseconds announced_at_ = 0;
  Nanoseconds kill_began_ = 0;
  bool has_concluded_ = false;
  std::atomic<bool> has_new_stacks_ = false;

  std::mutex sending_;
  std::condition_variable_any sent_;
  std::vector<Request> sent_here_;
  std::deque<std::pair<Nanoseconds, Request>> posted_;

  std::future<Nanoseconds> checking_;
  std::future<void> taking_stacks_;
  std::jthread thread_;
};

}  // namespace ringside
