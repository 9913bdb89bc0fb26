// One agent's metrics, in Prometheus's text format. docs/monitoring.md lists them.
#pragma once

#include <map>
#include <set>

#include "storage/log.h"

namespace ringside {

// What only the agent can tell of a process.
struct Liveness {
  // The process has a communicator open, or is creating one.
  bool takes_part = false;
  bool in_call = false;
  Nanoseconds quiet = 0;
};

struct AnnouncedFinding {
  std::string_view kind;
  std::vector<int> culprits;
  std::set<std::string> hosts;
};

// The counters never go down, whatever becomes of the tables that they are read from.
class AgentMetrics {
 public:
  // Further ranks share the label "other".
  static constexpr std::size_t kMostRankLabels = 256;

  AgentMetrics(std::string_view recording, std::string_view agent);

  // `liveness` is by process id.
  void update(const AgentLog& log, const std::map<std::uint64_t, Liveness>& liveness);
  void note_finding(AnnouncedFinding finding);
  std::string text() const;

 private:
  struct CallCounts {
    std::uint64_t calls = 0;
    std::uint64_t bytes = 0;
    std::uint64_t nanoseconds = 0;
  };
  struct Counts {
    std::map<std::string_view, CallCounts> functions;
    std::map<std::string_view, std::uint64_t> losses;
    std::uint64_t failures = 0;
  };
  struct RankSeries {
    Counts counts;
    bool up = false;
    Nanoseconds quiet = 0;
    Nanoseconds waiting = 0;
    // The last process that this series was given to.
    std::uint64_t holder = 0;
  };
  struct Followed {
    RankSeries* series = nullptr;
    // The process's highest counts so far, which `series` already includes.
    Counts counted;
  };

  void find_shared_ranks(const AgentLog& log);
  RankSeries* series_for(std::uint64_t id, const AgentLog& log);
  static void count(const ProcessLog& process, Followed& followed);

  std::string labels_;
  std::map<std::string, RankSeries> ranks_;
  std::map<std::uint64_t, Followed> followed_;
  // The launcher's ranks that several workers have inherited.
  std::set<int> shared_ranks_;
  AgentRecord agent_;
  std::size_t open_communicators_ = 0;
  std::string finding_labels_;
  Nanoseconds finding_time_ = 0;
};

// Extracts the last finding's metric family from Prometheus text; "" if it has none.
std::string finding_in_metrics(std::string_view text);

}  // namespace ringside
