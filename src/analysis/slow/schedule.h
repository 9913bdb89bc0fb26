// The calls that every rank has finished, as a graph: each rank's stops in order, and the meetings
// that tie them to other ranks'. It can be replayed with some of its time taken out.
#pragma once

#include <span>
#include <vector>

#include "model/job.h"

namespace ringside {

using StopIndex = std::uint32_t;

// A place where a rank comes to a meeting, waits for it, or both.
struct Stop {
  static constexpr std::uint32_t kNoMeeting = UINT32_MAX;

  const Operation* call = nullptr;
  // By the job's clock, without drift.
  Span span;
  OwnTime gap;
  // When the last rank that it waited for came. Never before its own beginning.
  Nanoseconds awaited = 0;
  RankIndex rank = 0;
  std::uint32_t meeting = kNoMeeting;
  // Of MPI's requests, the post only comes and the wait only waits.
  bool comes = true;
  bool waits = true;
  // As in the operation, which is dear to fetch for each of a million stops.
  bool on_host = false;
  Function function = Function::kUnknown;
  // The calls of a GPU's group, or of one wait in MPI, are a bundle, and end together. Its first
  // stop has the number of its stops, and the others 0.
  std::uint32_t bundle = 1;

  Nanoseconds waiting() const { return awaited - span.begin; }
  Nanoseconds moving() const { return span.end - awaited; }
};

// Time to take out of a stop: from the gap before it, and from its moving of data.
struct Relief {
  StopIndex stop = 0;
  Nanoseconds gap = 0;
  Nanoseconds moving = 0;
};

class Schedule {
 public:
  explicit Schedule(const Job& job);

  const Job& job() const { return job_; }
  // Rank after rank, and each one's in the order of time.
  const std::vector<Stop>& stops() const { return stops_; }
  std::span<const Stop> stops_of(RankIndex rank) const;
  StopIndex index_of(const Stop& stop) const {
    return static_cast<StopIndex>(&stop - stops_.data());
  }
  // From then on no rank's calls have left its window. 0 if none ever have.
  Nanoseconds complete_since() const { return complete_since_; }

  // How much sooner each rank would have finished.
  std::vector<Nanoseconds> replay(std::span<const Relief> reliefs) const;

 private:
  struct Event {
    Nanoseconds time = 0;
    StopIndex stop = 0;
    // Of the bundle that it begins.
    bool is_end = false;
  };

  std::span<const Stop> bundle_at(StopIndex first) const {
    return {stops_.data() + first, stops_[first].bundle};
  }
  void find_stops();
  void order_events();
  void find_awaited();
  template <class Visit>
  void for_each_event(Visit visit) const;

  const Job& job_;
  std::vector<Stop> stops_;
  // By rank, and one more.
  std::vector<StopIndex> first_stops_;
  std::size_t meetings_ = 0;
  std::vector<Event> events_;
  Nanoseconds complete_since_ = 0;
};

}  // namespace ringside
