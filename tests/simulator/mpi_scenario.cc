#include "simulator/mpi_scenario.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace ringside::simulator {
namespace {

class Solver {
 public:
  Solver(Fault fault, Dice& dice, int most_ranks)
      : dice_(dice),
        size_(dice.between(2, std::min(16, most_ranks))),
        halo_bytes_(choose_halo_bytes(fault, dice)),
        has_blocking_messages_(fault != Fault::kUnmatchedSend &&
                               fault != Fault::kUnmatchedReceive && fault != Fault::kWrongTag),
        sums_without_blocking_(dice.toss()),
        faulty_step_(dice.between(kSplitStep + 1, kStepCount - 2)),
        everyone_(size_) {
    std::iota(everyone_.begin(), everyone_.end(), 0);
    scenario_.library = Library::kMpi;
    scenario_.fault = fault;
    scenario_.communicators = {everyone_, everyone_, {}, {}};
    for (const int rank : everyone_) scenario_.communicators[half_of(rank)].push_back(rank);
    scenario_.programs.resize(size_);
    for (; step_ < kStepCount; ++step_) {
      for (const int rank : everyone_) add_step(rank);
    }
    scenario_.culprit = dice.between(fault == Fault::kUnmatchedWildcard ? 1 : 0, size_ - 1);
    scenario_.ranks_per_host = dice.between(1, size_);
    scenario_.launcher_gives_ranks = dice.toss();
    scenario_.aftermath = dice.toss() ? Aftermath::kKilled : Aftermath::kStillRunning;
    scenario_.expected_culprits = {scenario_.culprit};
    plant(fault);
  }

  const Scenario& scenario() const { return scenario_; }

 private:
  static constexpr int kStepCount = 8;
  static constexpr int kSplitStep = 2;
  static constexpr int kMaster = 0;
  enum Communicator : std::uint8_t { kAll, kCopy, kFirstHalf, kSecondHalf };
  enum Tag : std::uint8_t { kStray, kRightward, kLeftward, kShifted, kResult };
  enum class Part : std::uint8_t {
    kDuplicate,
    kSplit,
    kHaloReceives,
    kHaloSends,
    kShiftSend,
    kShiftReceive,
    kResults,
    kHalfSum,
    kSum,
    kCopySum,
    kBroadcast,
  };

  static std::uint64_t choose_halo_bytes(Fault fault, Dice& dice) {
    // If a send with the wrong tag waits too, nothing tells it from a receive with the wrong tag.
    const bool must_be_eager = fault == Fault::kWrongTag || fault == Fault::kWrongTagBeforeShift;
    const bool is_eager = must_be_eager || (fault != Fault::kUnmatchedSend && dice.toss());
    return is_eager ? kLargestEagerSend / 8 : 16 * kLargestEagerSend;
  }

  // Each has at least two ranks.
  int half_of(int rank) const { return size_ >= 4 && rank % 2 == 1 ? kSecondHalf : kFirstHalf; }

  static Operation message(Function function, std::uint64_t bytes, int peer, Tag tag) {
    return {kAll, function, DataType::kBytes, bytes, peer, tag};
  }
  static Operation sum(int communicator) {
    return {communicator, Function::kAllReduce, DataType::kFloat64, 128, -1, 0, Reduction::kSum};
  }
  static Operation creation(int child) {
    return {kAll, Function::kCreation, DataType::kBytes, 0, -1, 0, Reduction::kUnknown, child};
  }

  void add(int rank, Part part, std::vector<Operation> operations, bool is_nonblocking = false) {
    std::vector<Group>& program = scenario_.programs[rank];
    if (step_ <= faulty_step_) places_[{rank, part}] = program.size();
    // The halo's receives are waited for along with its sends.
    program.push_back({.operations = std::move(operations),
                       .synchronizes = part != Part::kHaloReceives,
                       .host_delay = dice_.milliseconds(0, 2),
                       .is_nonblocking = is_nonblocking});
  }

  void add_messages(int rank) {
    const int left = (rank + size_ - 1) % size_;
    const int right = (rank + 1) % size_;
    add(rank, Part::kHaloReceives,
        {message(Function::kRecv, halo_bytes_, left, kRightward),
         message(Function::kRecv, halo_bytes_, right, kLeftward)},
        true);
    add(rank, Part::kHaloSends,
        {message(Function::kSend, halo_bytes_, right, kRightward),
         message(Function::kSend, halo_bytes_, left, kLeftward)},
        true);
    if (!has_blocking_messages_) return;

    // Blocking calls shift a large block round a ring, so even ranks send first.
    const Operation send = message(Function::kSend, 4 * kLargestEagerSend, right, kShifted);
    if (rank % 2 == 0) add(rank, Part::kShiftSend, {send});
    add(rank, Part::kShiftReceive, {message(Function::kRecv, send.count, left, kShifted)});
    if (rank % 2 == 1) add(rank, Part::kShiftSend, {send});

    if (rank != kMaster) add(rank, Part::kResults, {message(Function::kSend, 8, kMaster, kResult)});
    for (int worker = 1; rank == kMaster && worker < size_; ++worker) {
      add(rank, Part::kResults, {message(Function::kRecv, 8, kAnyRank, kResult)});
    }
  }

  void add_step(int rank) {
    if (step_ == 0) add(rank, Part::kDuplicate, {creation(kCopy)});
    if (step_ == kSplitStep) {
      add(rank, Part::kSplit, {creation(half_of(rank))});
      add(rank, Part::kSum, {sum(kAll)});
    }
    add_messages(rank);
    if (step_ >= kSplitStep) {
      add(rank, Part::kHalfSum, {sum(half_of(rank))}, sums_without_blocking_);
    }
    add(rank, Part::kSum, {sum(kAll)}, sums_without_blocking_);
    add(rank, Part::kCopySum, {sum(kCopy)});
    add(rank, Part::kBroadcast, {{kAll, Function::kBroadcast, DataType::kBytes, 256, kMaster}});
  }

  // The part's last group, up to the end of the faulty step.
  std::vector<Group>::iterator find(int rank, Part part) {
    return scenario_.programs[rank].begin() + static_cast<std::ptrdiff_t>(places_.at({rank, part}));
  }

  void expect(const char* kind) { scenario_.expected_kind = kind; }

  void expect_minority_of(const char* kind, int communicator) {
    expect(kind);
    const std::vector<int>& members = scenario_.communicators[communicator];
    if (members.size() == 2) scenario_.expected_culprits = members;
  }

  void plant_disagreement(Operation& operation) {
    switch (dice_.between(0, 3)) {
      case 0: operation.count += dice_.between(1, 1000); break;
      case 1: operation.datatype = DataType::kInt64; break;
      case 2: operation.reduction = Reduction::kMax; break;
      default: operation = {operation.communicator, Function::kBarrier, DataType::kBytes, 0, -1};
    }
    expect_minority_of("mismatch", operation.communicator);
  }

  // Every rank begins the shift with the same call.
  void plant_cycle(Part first, Part second) {
    for (const int rank : everyone_) {
      const auto early = find(rank, first);
      const auto late = find(rank, second);
      if (late < early) std::iter_swap(early, late);
    }
    expect("deadlock");
    scenario_.expected_culprits = everyone_;
  }

  void leave_out_half_of(Part halo) {
    std::vector<Operation>& operations = find(scenario_.culprit, halo)->operations;
    operations.erase(operations.begin() + dice_.between(0, 1));
    expect("unmatched-p2p");
  }

  // A worker never sends its result. The others go on to a collective, or have finished.
  void plant_silent_worker() {
    find(scenario_.culprit, Part::kResults)->host_delay = kNever;
    const bool others_finish = dice_.toss();
    for (int rank = 0; others_finish && rank < size_; ++rank) {
      scenario_.programs[rank].resize(places_.at({rank, Part::kResults}) + 1);
    }
    expect(others_finish || size_ == 2 ? "unmatched-p2p" : "absent");
  }

  void plant(Fault fault) {
    const int culprit = scenario_.culprit;
    std::vector<Group>& program = scenario_.programs[culprit];
    const auto any_sum = find(culprit, Part::kHalfSum) + dice_.between(0, 2);
    scenario_.fatal_group =
        dice_.between(static_cast<int>(places_.at({culprit, Part::kHaloReceives})),
                      static_cast<int>(places_.at({culprit, Part::kBroadcast})));
    switch (fault) {
      case Fault::kAbsent: any_sum->host_delay = kNever; return expect("absent");
      case Fault::kDead: return expect("dead");
      case Fault::kAbort: program[scenario_.fatal_group].host_delay = kNever; return expect("dead");
      case Fault::kLeft: program.erase(any_sum, program.end()); return expect("left");
      case Fault::kMismatch: return plant_disagreement(any_sum->operations[0]);
      case Fault::kDeadlock:
        std::iter_swap(find(culprit, Part::kSum), find(culprit, Part::kCopySum));
        return expect_minority_of("deadlock", kAll);
      case Fault::kSendCycle: return plant_cycle(Part::kShiftSend, Part::kShiftReceive);
      case Fault::kReceiveCycle: return plant_cycle(Part::kShiftReceive, Part::kShiftSend);
      case Fault::kUnmatchedSend: return leave_out_half_of(Part::kHaloReceives);
      case Fault::kUnmatchedReceive: return leave_out_half_of(Part::kHaloSends);
      case Fault::kUnmatchedSendInShift:
        program.erase(find(culprit, Part::kShiftReceive));
        return expect("unmatched-p2p");
      case Fault::kUnmatchedReceiveInShift:
        program.erase(find(culprit, Part::kShiftSend));
        return expect("unmatched-p2p");
      case Fault::kWrongTag:
      case Fault::kWrongTagBeforeShift:
        find(culprit, Part::kHaloSends)->operations[dice_.between(0, 1)].tag = kStray;
        return expect("unmatched-p2p");
      case Fault::kUnmatchedWildcard: return plant_silent_worker();
      case Fault::kAbsentFromCreation:
        find(culprit, Part::kSplit)->host_delay = kNever;
        return expect("init");
      case Fault::kSkippedCreation:
        // Its next collective on the world meets the others' creation.
        program.erase(find(culprit, Part::kSplit));
        return expect_minority_of("mismatch", kAll);
      default: scenario_.expected_culprits = {};
    }
  }

  Dice& dice_;
  int size_;
  std::uint64_t halo_bytes_;
  bool has_blocking_messages_;
  bool sums_without_blocking_;
  int faulty_step_;
  int step_ = 0;
  std::vector<int> everyone_;
  std::map<std::pair<int, Part>, std::size_t> places_;
  Scenario scenario_;
};

}  // namespace

Scenario make_mpi_scenario(Fault fault, Dice& dice, int most_ranks) {
  return Solver(fault, dice, most_ranks).scenario();
}

}  // namespace ringside::simulator
