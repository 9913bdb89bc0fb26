// One attempt of the search: lays as many channels as fit on given terms, by backtracking.
//
// A channel is built by a list of moves that depends only on the pattern. Each move costs one step
// of the attempt's budget; the costs are the library's, since it keeps whatever it has found when
// the steps run out.
#pragma once

#include <optional>
#include <vector>

#include "topology/search/capacity.h"
#include "topology/search/preferences.h"

namespace ringside::topology {

struct ChannelRange {
  int fewest;
  int most;
};

class Packer {
 public:
  struct Outcome {
    bool is_perfect;  // The best graph has the most channels allowed.
    int steps_left;
  };

  explicit Packer(const View& view);

  // Replaces `best` with each better graph that it finds.
  Outcome attempt(const Terms& terms, ChannelRange range, int steps, Graph& best);

 private:
  enum class Move {
    kNextGpu,
    kLeave,      // To a NIC.
    kLeaveHalf,  // A balanced tree's first GPU sends half of the traffic...
    kLeaveRest,  // ...and its second the rest, by the same NIC.
    kCloseLoop,  // Back to the first GPU.
    kMulticast,  // Through the NVSwitch.
    kEndChain,   // Crosses no link, but counts against the library's limit on steps.
    kFinish,
  };
  enum class Order { kFree, kAsListed, kAsBefore };

  std::vector<Move> list_moves() const;
  void open_channel();
  void open_inside_node();
  void open_at_port(int port);
  void open_at_head();
  void start_at(int gpu, Order order);
  void make_move(std::size_t move, Order order);
  void visit(int gpu, std::size_t next_move, Order order);
  void go_to_next_gpu(std::size_t move, Order order);
  void leave(std::size_t move, Order order);
  void finish_channel();

  bool has_way_in() const;
  bool may_enter_by(int port) const;
  bool may_leave_by(int port) const;
  bool is_on_same_rail(int a, int b) const;
  bool allows(const Path& path, const Path& back, PathType reach) const;
  bool is_better_than_best() const;
  int fabric_hops(const std::vector<Channel>& channels, int count) const;
  template <class Next>
  void cross(const Path& path, const Demand& demand, float bandwidth, Next next);

  Channel& current() { return channels_[laid_]; }
  const Channel& current() const { return channels_[laid_]; }
  const Channel& previous() const { return channels_[laid_ - 1]; }
  bool is_second_of_pair() const;

  const View& view_;
  const Demands demands_;
  Ledger ledger_;
  Table<int> first_gpus_;  // By port.
  std::vector<int> owners_;
  Table<int> ways_in_;  // By vertex, its links that are on a path from a port to a GPU.

  Terms terms_;
  ChannelRange range_{};
  std::vector<Move> moves_;
  std::optional<PathType> listed_reach_;
  std::vector<int> entries_;
  Table<int> exits_;  // By GPU.

  std::vector<Channel> channels_;
  Table<bool> visited_;  // By channel.
  int laid_ = 0;
  int hops_ = 0;
  int steps_ = 0;
  bool is_perfect_ = false;
  Graph* best_ = nullptr;
  int best_hops_ = 0;
};

}  // namespace ringside::topology
