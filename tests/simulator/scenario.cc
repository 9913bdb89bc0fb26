#include "simulator/scenario.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "simulator/mpi_scenario.h"

namespace ringside::simulator {
namespace {

constexpr int kSteps = 8;
// Two communicators of all ranks come first.
constexpr int kWorld = 0;
constexpr int kSecondWorld = 1;

struct Layout {
  int tensor = 1;
  int data = 1;
  int pipeline = 1;
  int microbatches = 1;
  bool synchronizes_every_call = false;
};

class Builder {
 public:
  Builder(Scenario& scenario, Dice& dice, int most_ranks) : scenario_(scenario) {
    do {
      layout_ = {1 << dice.between(0, 2), dice.between(1, 4), dice.between(1, 4),
                 dice.between(1, 3), dice.toss()};
    } while (size() < 2 || size() > most_ranks);
    std::vector<int> everyone(size());
    std::iota(everyone.begin(), everyone.end(), 0);
    scenario.communicators = {everyone, everyone};
    scenario.programs.resize(size());
    for (int rank = 0; rank < size(); ++rank) {
      for (int step = 0; step < kSteps; ++step) add_step(rank, dice);
    }
  }

  const Layout& layout() const { return layout_; }

 private:
  int size() const { return layout_.tensor * layout_.data * layout_.pipeline; }

  // The communicator of `count` ranks, `stride` apart, that has this rank.
  int communicator_along(int rank, int stride, int count) {
    const int first = rank - rank / stride % count * stride;
    const auto [entry, is_new] =
        known_.try_emplace({first, stride, count}, scenario_.communicators.size());
    if (is_new) {
      std::vector<int>& members = scenario_.communicators.emplace_back();
      for (int member = 0; member < count; ++member) members.push_back(first + member * stride);
    }
    return entry->second;
  }

  void add_step(int rank, Dice& dice) {
    std::vector<Group>& program = scenario_.programs[rank];
    const auto add = [&](std::vector<Operation> operations) {
      program.push_back({std::move(operations), layout_.synchronizes_every_call,
                         dice.milliseconds(0, 2), dice.milliseconds(0, 3)});
    };
    const int stage_size = layout_.tensor * layout_.data;
    const int stage = rank / stage_size;
    const auto exchange = [&](Function function, int peer) {
      if (peer < 0 || peer >= layout_.pipeline) return;
      add({{communicator_along(rank, stage_size, layout_.pipeline), function, DataType::kBfloat16,
            8192, peer}});
    };
    for (const int direction : {1, -1}) {
      for (int microbatch = 0; microbatch < layout_.microbatches; ++microbatch) {
        exchange(Function::kRecv, stage - direction);
        if (layout_.tensor > 1) {
          add({{communicator_along(rank, 1, layout_.tensor), Function::kAllReduce,
                DataType::kBfloat16, 4096}});
        }
        exchange(Function::kSend, stage + direction);
      }
    }
    if (layout_.data > 1) {
      const int replicas = communicator_along(rank, layout_.tensor, layout_.data);
      add({{replicas, Function::kReduceScatter, DataType::kFloat32, 65536}});
      add({{replicas, Function::kAllGather, DataType::kBfloat16, 65536}});
    }
    // The end of a step is the same for all, and the faults are planted by counting back from it.
    add({{kWorld, Function::kSend, DataType::kInt64, 16, (rank + 1) % size()},
         {kWorld, Function::kRecv, DataType::kInt64, 16, (rank + size() - 1) % size()}});
    add({{kWorld, Function::kAllReduce, DataType::kFloat32, 2}});
    add({{kSecondWorld, Function::kAllReduce, DataType::kFloat32, 2}});
    add({{kWorld, Function::kBroadcast, DataType::kInt32, 64, 1}});
    program.back().synchronizes = true;
  }

  Scenario& scenario_;
  Layout layout_;
  std::map<std::array<int, 3>, int> known_;
};

bool is_collective(const Group& group) { return !is_point_to_point(group.operations[0].function); }

// Returns the disagreeing ranks.
std::vector<int> plant_mismatch(const Scenario& scenario, Operation& operation, Dice& dice) {
  switch (dice.between(0, 2)) {
    case 0: operation.count += dice.between(1, 1000); break;
    case 1: operation.datatype = DataType::kFloat64; break;
    default:
      if (operation.function == Function::kBroadcast) {
        operation.peer = 0;
      } else {
        operation.function = operation.function == Function::kAllReduce ? Function::kAllGather
                                                                        : Function::kAllReduce;
      }
  }
  const std::vector<int>& members = scenario.communicators[operation.communicator];
  return members.size() == 2 ? members : std::vector{scenario.culprit};
}

Scenario make_nccl_scenario(Fault fault, Dice& dice, int most_ranks) {
  Scenario scenario;
  const Builder builder(scenario, dice, most_ranks);
  scenario.fault = fault;
  scenario.culprit = dice.between(0, scenario.rank_count() - 1);
  scenario.proxy_events = dice.toss();
  // One node has no proxies, and one clock.
  scenario.ranks_per_host = scenario.proxy_events
                                ? dice.between(1, std::min(8, scenario.rank_count() - 1))
                                : scenario.rank_count();
  scenario.launcher_gives_ranks = dice.toss();
  scenario.aftermath = static_cast<Aftermath>(dice.between(0, 2));
  scenario.expected_culprits = {scenario.culprit};

  std::vector<Group>& program = scenario.programs[scenario.culprit];
  const int groups_per_step = static_cast<int>(program.size()) / kSteps;
  const int step = dice.between(3, kSteps - 2);
  const int end_of_step = (step + 1) * groups_per_step;
  const int any_group = end_of_step - dice.between(1, groups_per_step);
  int any_collective = any_group;
  while (!is_collective(program[any_collective])) ++any_collective;
  scenario.fatal_group = any_group;
  // These faults show in the counts of calls, which need no kernel events.
  const auto maybe_without_kernel_events = [&] { scenario.kernel_events = dice.between(0, 3) > 0; };

  switch (fault) {
    case Fault::kSlowAndKilledAtOnce:
      for (int each = 0; each < kSteps; ++each) {
        Group& group = program[each * groups_per_step + any_group % groups_per_step];
        (scenario.culprit % 2 == 0 ? group.host_delay : group.gpu_delay) =
            dice.milliseconds(1500, 2000);
      }
      scenario.expected_culprits = {};
      break;
    case Fault::kAbsent:
      maybe_without_kernel_events();
      program[any_collective].host_delay = kNever;
      scenario.expected_kind = "absent";
      break;
    case Fault::kDead:
      maybe_without_kernel_events();
      scenario.expected_kind = "dead";
      break;
    case Fault::kLeft:
      maybe_without_kernel_events();
      program.resize(end_of_step - dice.between(1, 3));
      scenario.expected_kind = "left";
      break;
    case Fault::kGpuBlocked:
      program[any_group].gpu_delay = kNever;
      scenario.expected_kind = "gpu-blocked";
      break;
    case Fault::kLinkStalled:
      program[any_collective].link_is_down = true;
      scenario.expected_kind = scenario.proxy_events ? "link-stalled" : "unexplained";
      if (!scenario.proxy_events) scenario.expected_culprits = {};
      break;
    case Fault::kMismatch:
      maybe_without_kernel_events();
      scenario.expected_culprits =
          plant_mismatch(scenario, program[any_collective].operations[0], dice);
      scenario.expected_kind = "mismatch";
      break;
    case Fault::kDeadlock:
      std::swap(program[end_of_step - 3], program[end_of_step - 2]);
      scenario.expected_kind = "deadlock";
      if (scenario.rank_count() == 2) scenario.expected_culprits = {0, 1};
      break;
    case Fault::kUnmatchedP2p: {
      std::vector<Operation>& exchange = program[end_of_step - 4].operations;
      exchange.erase(exchange.begin() + dice.between(0, 1));
      scenario.expected_kind = "unmatched-p2p";
      break;
    }
    default: maybe_without_kernel_events(); scenario.expected_culprits = {};
  }
  return scenario;
}

}  // namespace

std::span<const Recipe> recipes() {
  static constexpr auto kRecipes = std::to_array<Recipe>({
      {"nccl-healthy", Library::kNccl, Fault::kNone},
      {"nccl-killed-at-once", Library::kNccl, Fault::kKilledAtOnce},
      {"nccl-slow-and-killed-at-once", Library::kNccl, Fault::kSlowAndKilledAtOnce},
      {"nccl-absent", Library::kNccl, Fault::kAbsent},
      {"nccl-dead", Library::kNccl, Fault::kDead},
      {"nccl-left", Library::kNccl, Fault::kLeft},
      {"nccl-gpu-blocked", Library::kNccl, Fault::kGpuBlocked},
      {"nccl-link-stalled", Library::kNccl, Fault::kLinkStalled},
      {"nccl-mismatch", Library::kNccl, Fault::kMismatch},
      {"nccl-deadlock", Library::kNccl, Fault::kDeadlock},
      {"nccl-unmatched-p2p", Library::kNccl, Fault::kUnmatchedP2p},
      {"mpi-healthy", Library::kMpi, Fault::kNone},
      {"mpi-killed-at-once", Library::kMpi, Fault::kKilledAtOnce},
      {"mpi-absent", Library::kMpi, Fault::kAbsent},
      {"mpi-dead", Library::kMpi, Fault::kDead},
      {"mpi-abort", Library::kMpi, Fault::kAbort},
      {"mpi-left", Library::kMpi, Fault::kLeft},
      {"mpi-mismatch", Library::kMpi, Fault::kMismatch},
      {"mpi-deadlock", Library::kMpi, Fault::kDeadlock},
      {"mpi-send-cycle", Library::kMpi, Fault::kSendCycle},
      {"mpi-receive-cycle", Library::kMpi, Fault::kReceiveCycle},
      {"mpi-unmatched-send", Library::kMpi, Fault::kUnmatchedSend},
      {"mpi-unmatched-receive", Library::kMpi, Fault::kUnmatchedReceive},
      {"mpi-wrong-tag", Library::kMpi, Fault::kWrongTag},
      {"mpi-unmatched-send-in-shift", Library::kMpi, Fault::kUnmatchedSendInShift},
      {"mpi-unmatched-receive-in-shift", Library::kMpi, Fault::kUnmatchedReceiveInShift},
      {"mpi-wrong-tag-before-shift", Library::kMpi, Fault::kWrongTagBeforeShift},
      {"mpi-unmatched-wildcard", Library::kMpi, Fault::kUnmatchedWildcard},
      {"mpi-absent-from-creation", Library::kMpi, Fault::kAbsentFromCreation},
      {"mpi-skipped-creation", Library::kMpi, Fault::kSkippedCreation},
  });
  return kRecipes;
}

Scenario make_scenario(const Recipe& recipe, Dice& dice, int most_ranks) {
  return recipe.library == Library::kMpi ? make_mpi_scenario(recipe.fault, dice, most_ranks)
                                         : make_nccl_scenario(recipe.fault, dice, most_ranks);
}

}  // namespace ringside::simulator
