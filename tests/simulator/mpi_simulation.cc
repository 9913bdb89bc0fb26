// MPI's matching of messages and collectives, recorded as the probe's MPI source records it.
#include <algorithm>
#include <deque>
#include <map>

#include "simulator/mpi_scenario.h"
#include "simulator/simulation_base.h"

namespace ringside::simulator {
namespace {

// One call, blocking or not.
struct Transfer {
  int rank = 0;
  const Operation* operation = nullptr;
  std::uint64_t serial = 0;
  // Among the communicator's collectives.
  int sequence = 0;
  // The other side of a message.
  const Transfer* partner = nullptr;
};

struct MpiRank {
  std::map<int, probe::Handle> communicators;
  std::map<int, int> collectives;
  std::size_t next_group = 0;
  Nanoseconds free_since = 0;
  std::vector<Transfer*> open;
  bool waits = false;
  bool finalizes = false;
};

class MpiSimulation final : public Simulation {
 public:
  MpiSimulation(const Scenario& scenario, Dice& dice)
      : Simulation(scenario, dice), ranks_(scenario.rank_count()) {
    std::vector<std::uint64_t> serials;
    for (const SimulatedProcess& process : processes_) {
      const probe::Rendezvous world{1, static_cast<int>(serials.size()), scenario.rank_count()};
      serials.push_back(process.api().begin(ApiAction::kCreate, "MPI_Init", {}, 0, world));
    }
    now += 5 * kMillisecond;
    for (int number = 0; number < scenario.rank_count(); ++number) {
      processes_[number].api().end(serials[number], 0);
      open_communicator(number, 0, "MPI_COMM_WORLD");
      ranks_[number].free_since = now;
    }
  }

 private:
  std::size_t next_group(int number) const override { return ranks_[number].next_group; }

  void run_rank(int number) override {
    MpiRank& rank = ranks_[number];
    const std::vector<Group>& program = scenario_.programs[number];
    if (rank.waits) {
      finish_wait(rank);
    } else if (rank.next_group == program.size()) {
      finalize(number);
    } else if (now - rank.free_since >= program[rank.next_group].host_delay) {
      issue(number, program[rank.next_group++]);
    }
  }

  void abort_job(int number) override {
    note_call(number, ApiAction::kEndJob, "MPI_Abort", ranks_[number].communicators[0],
              kFailureCode);
  }

  void note_call(int number, ApiAction action, const char* name, probe::Handle communicator,
                 int result) {
    probe::ApiRecorder& api = processes_[number].api();
    api.end(api.begin(action, name, communicator, 0), result);
  }

  void open_communicator(int number, int index, const std::string& name) {
    CommunicatorSlot slot{.id = scramble(index + 1),
                          .rank = member_number(index, number),
                          .size = static_cast<int>(scenario_.communicators[index].size()),
                          .thread = probe::current_thread(),
                          .reported_by = ReportedBy::kMpi};
    assign_text(slot.name, name);
    ranks_[number].communicators[index] = processes_[number].calls().open_communicator(slot);
  }

  // MPI_Finalize returns once all have called it.
  void finalize(int number) {
    if (!std::exchange(ranks_[number].finalizes, true)) {
      note_call(number, ApiAction::kFinalize, "MPI_Finalize", {}, 0);
      for (const auto& [index, handle] : ranks_[number].communicators) {
        processes_[number].calls().close_communicator(handle);
      }
      last_change_ = now;
    } else if (std::ranges::all_of(ranks_, &MpiRank::finalizes)) {
      end(number, 0);
    }
  }

  std::uint64_t record(int number, const Operation& operation, bool is_nonblocking) {
    probe::CallRecorder& calls = processes_[number].calls();
    CallSlot call = calls.describe(ranks_[number].communicators.at(operation.communicator), {},
                                   {.function = operation.function,
                                    .datatype = operation.datatype,
                                    .reduction = operation.reduction,
                                    .peer = operation.peer,
                                    .count = operation.count,
                                    .detail = operation.tag});
    call.on_host = 1;
    // A receive from any rank takes its place once the sender is known.
    const bool has_place = operation.function != Function::kRecv || operation.peer != kAnyRank;
    call.sequence = has_place ? calls.count(call) : 0;
    if (!is_nonblocking) return calls.append_running(call);
    call.nonblocking = 1;
    call.launched = call.called;
    return calls.append(call);
  }

  void issue(int number, const Group& group) {
    MpiRank& rank = ranks_[number];
    for (const Operation& operation : group.operations) {
      Transfer& transfer = transfers_.emplace_back(
          Transfer{number, &operation, record(number, operation, group.is_nonblocking)});
      rank.open.push_back(&transfer);
      if (is_point_to_point(operation.function)) {
        match(transfer);
      } else {
        transfer.sequence = ++rank.collectives[operation.communicator];
        meetings_[{operation.communicator, transfer.sequence}].push_back(&transfer);
      }
    }
    rank.waits = group.synchronizes;
    if (group.is_nonblocking && rank.waits) {
      for (const Transfer* transfer : rank.open) {
        CallSlot& call = processes_[number].call(transfer->serial);
        call.kernel_started = now;
        call.kernels_started = 1;
      }
    }
    rank.free_since = last_change_ = now;
  }

  bool fits(const Transfer& send, const Transfer& receive) const {
    const Operation& sent = *send.operation;
    const Operation& wanted = *receive.operation;
    return sent.function == Function::kSend && wanted.function == Function::kRecv &&
           sent.communicator == wanted.communicator && sent.tag == wanted.tag &&
           sent.peer == member_number(sent.communicator, receive.rank) &&
           (wanted.peer == kAnyRank || wanted.peer == member_number(sent.communicator, send.rank));
  }

  // With the oldest that fits, as messages do not overtake each other.
  void match(Transfer& transfer) {
    const auto other = std::ranges::find_if(unmatched_, [&](const Transfer* each) {
      return fits(transfer, *each) || fits(*each, transfer);
    });
    if (other == unmatched_.end()) return unmatched_.push_back(&transfer);
    transfer.partner = *other;
    (*other)->partner = &transfer;
    unmatched_.erase(other);
  }

  bool is_complete(const Transfer& transfer) const {
    const Operation& operation = *transfer.operation;
    if (is_point_to_point(operation.function)) {
      return transfer.partner != nullptr ||
             (operation.function == Function::kSend && operation.count <= kLargestEagerSend);
    }
    // Unlike functions never meet. Other disagreements go unnoticed.
    const std::vector<int>& members = scenario_.communicators[operation.communicator];
    const bool needs_only_root = operation.function == Function::kBroadcast;
    const auto is_needed = [&](const Transfer* other) {
      return other->operation->function == operation.function &&
             (!needs_only_root || other->rank == members[operation.peer]);
    };
    return std::ranges::count_if(meetings_.at({operation.communicator, transfer.sequence}),
                                 is_needed) == (needs_only_root ? 1 : std::ssize(members));
  }

  // As in MPI_Waitall, no request is seen to end before the last has.
  void finish_wait(MpiRank& rank) {
    if (!std::ranges::all_of(rank.open, [&](const Transfer* each) { return is_complete(*each); })) {
      return;
    }
    for (const Transfer* transfer : std::exchange(rank.open, {})) finish(*transfer);
    rank.waits = false;
    rank.free_since = last_change_ = now;
  }

  void finish(const Transfer& transfer) {
    const Operation& operation = *transfer.operation;
    const SimulatedProcess& process = processes_[transfer.rank];
    CallSlot& call = process.call(transfer.serial);
    if (operation.function == Function::kRecv && operation.peer == kAnyRank) {
      call.peer = member_number(operation.communicator, transfer.partner->rank);
      call.sequence = process.calls().count(call);
    }
    call.kernel_ended = now;
    call.kernels_ended = 1;
    if (operation.function == Function::kCreation) {
      const std::string function = transfer.sequence == 1 ? "MPI_Comm_dup" : "MPI_Comm_split";
      open_communicator(transfer.rank, operation.child,
                        function + " #" + std::to_string(transfer.sequence));
    }
  }

  std::vector<MpiRank> ranks_;
  std::deque<Transfer> transfers_;
  std::vector<Transfer*> unmatched_;
  // By communicator and position.
  std::map<std::pair<int, int>, std::vector<const Transfer*>> meetings_;
};

}  // namespace

Recording simulate_mpi(const Scenario& scenario, Dice& dice) {
  return MpiSimulation(scenario, dice).run();
}

}  // namespace ringside::simulator
