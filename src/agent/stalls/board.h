// How the agents of a job talk to each other: through small files in the recording, so that no
// service and no network connection is needed.
//
//   board/stacks-ID      a request for stacks, removed by its author after a while
//   board/kill-ID        a request to end the job
//   board/judge-JOB      a lease: its holder alone reads the whole recording to look for a stall
//   board/running-JOB/   a file per agent, so that the last to finish can tell
//   verdicts/ID          a verdict that has been announced; whoever creates the file announces it
//
// On an object store no file may ever change or go, and two nodes can both create one. So there:
//
//   board/left-JOB/      a file per agent that has finished
//   board/claim-ID/      an election, whose winner announces the verdict
//   board/judge-JOB/N/   an election, whose winner holds the lease for one term
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "base/clock.h"
#include "base/files.h"

namespace ringside {

struct Request {
  enum class Kind : std::uint8_t { kStacks, kKill };

  Kind kind = Kind::kStacks;
  std::uint64_t id = 0;
  // The request is for processes with any of these communicators, as jobs may share a directory.
  std::vector<std::uint64_t> communicators;
  // The processes whose stacks a verdict is waiting for. If there are none, the request is a
  // precaution, and stacks from earlier in the same stall will do.
  std::vector<std::uint64_t> urgent;
};

class Board {
 public:
  explicit Board(Path recording) : recording_(std::move(recording)) {}

  // False if the request is there already, or cannot be written.
  bool post(const Request& request) const;
  void withdraw(const Request& request) const;
  // Returns the requests that are not in `seen`, and updates `seen`.
  std::vector<Request> new_requests(std::set<std::string>& seen) const;

  // False if another agent has claimed it. If the recording cannot be written, all claims succeed.
  bool claim_verdict(std::uint64_t id) const;
  void unclaim_verdict(std::uint64_t id) const;
  void keep_verdict(std::uint64_t id, std::string_view text) const;

  std::optional<Path> kept_verdicts() const;

  void join(std::uint64_t job, const std::string& agent) const;
  // True for the last to leave, and if the recording cannot be written.
  bool leave(std::uint64_t job, const std::string& agent) const;
  // For an agent that has left: whether all remaining agents are silent, as when their node is
  // lost. If `may_wait`, it takes a few seconds to find out; else a recent write counts as life.
  bool rest_has_vanished(std::uint64_t job, const std::string& agent, Nanoseconds extra_lag,
                         bool may_wait) const;

  Path lease_path(std::uint64_t job) const;
  void tidy() const;

 private:
  Path path_of(const Request& request) const;
  Path entry(std::string_view prefix, std::uint64_t id) const;

  Path recording_;
  mutable Nanoseconds last_claim_won_ = 0;
};

// Keeps thousands of agents from reading the whole recording at once. Two may hold it for a moment.
class Lease {
 public:
  Lease() = default;
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() { release(); }

  // Call these two repeatedly. `watch` learns whether another holder is still alive.
  void watch(const Path& path);
  bool acquire_or_renew(const Path& path);
  void release();
  bool is_held() const { return !held_.empty(); }

 private:
  bool hold_by_election(const Path& path);

  Path held_;
  // The last term in whose election this agent took part.
  std::int64_t term_ = 0;
  Nanoseconds renewed_ = 0;
  std::optional<std::string> seen_;
  Nanoseconds seen_since_ = 0;
};

}  // namespace ringside
