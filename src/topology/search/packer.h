// One attempt of the search: packs as many channels as fit into the links, by backtracking.
//
// A channel is built by a list of moves that depends only on the pattern, and each move costs one
// step. The library keeps what it has found when its steps run out, so the count must equal its
// own.
#pragma once

#include <optional>
#include <vector>

#include "topology/search/capacity.h"
#include "topology/search/preferences.h"

namespace ringside::topology {

struct ChannelRange {
  int min;
  int max;
};

class Packer {
 public:
  struct Outcome {
    bool has_max_channels;  // The attempt found a better graph with `range.max` channels.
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

  bool can_enter() const;
  bool may_enter_by(int port) const;
  bool may_leave_by(int port) const;
  bool is_on_same_rail(int a, int b) const;
  bool allows(const Path& path, const Path& back, PathType limit) const;
  bool is_better_than_best() const;
  int fabric_hops(const std::vector<Channel>& channels, int count) const;
  template <class Next>
  void cross(const Path& path, const Demand& demand, float bandwidth, Next next);

  Channel& current() { return channels_[finished_]; }
  const Channel& current() const { return channels_[finished_]; }
  const Channel& previous() const { return channels_[finished_ - 1]; }
  bool is_second_of_pair() const;

  const View& view_;
  const Demands demands_;
  ResidualCapacity capacity_;
  Table<int> first_gpus_;  // By port.
  std::vector<int> local_gpus_;
  Table<int> inbound_links_;  // By vertex, its links that lie on a path from a port to a GPU.

  Terms terms_;
  ChannelRange range_{};
  std::vector<Move> moves_;
  std::optional<PathType> ports_listed_for_;
  std::vector<int> entries_;
  Table<int> exits_;  // By GPU.

  std::vector<Channel> channels_;
  Table<bool> visited_;  // By channel.
  int finished_ = 0;
  int hops_ = 0;
  int steps_ = 0;
  bool has_max_channels_ = false;
  Graph* best_ = nullptr;
  int best_hops_ = 0;
};

}  // namespace ringside::topology
