#include "interpret/profile/communication.h"

#include <numeric>

#include "base/sorting.h"
#include "base/text.h"
#include "interpret/nccl/nccl.h"
#include "interpret/rows.h"
#include "model/sites.h"
#include "storage/changes.h"
#include "storage/plausible.h"
#include "storage/segment_file.h"

namespace ringside {
namespace {

class RankReplay {
 public:
  RankReplay(Timeline& timeline, const ProfileSource& source, const Rank& rank,
             const ProcessLog& log, const TimelineProcess& process)
      : timeline_(timeline),
        rank_(rank),
        log_(log),
        process_(process),
        shift_(-timeline.selection.origin) {
    for (const Member* member : rank.memberships) {
      if (!member->is_rendezvous) members_[member->index] = member;
    }
    for (const Operation& operation : rank.operations) listed_.push_back(operation.serial);
    sort_if_needed(listed_);
    // The process and its agent have each related their clock to the epoch. If it is the same
    // clock, any difference is an error, and would shift calls against the regions around them.
    const Nanoseconds difference =
        source.folder->log.agent.epoch_offset - log.identity.epoch_offset;
    if (std::abs(difference) < kSecond) shift_ += difference;
    timeline.end = std::max(timeline.end, observed());
  }

  const Process& owner() const { return *rank_.process; }
  Nanoseconds started() const { return log_.identity.started; }

  // Skips rows that the model has too, as happens if the job has run on since the model was read.
  void replay_history(const ProcessLog& history) {
    for (const CallRecord& row : history.calls) {
      if (std::ranges::binary_search(listed_, row.serial)) continue;
      Operation operation = operation_of(row);
      operation.shift(to_job_clock());
      add_call(operation);
    }
    for (const ProxyRecord& row : history.proxy_operations) {
      if (row.origin != tag_of(owner().id) || log_.proxy_operations.find(row.serial) != nullptr) {
        continue;
      }
      Transfer transfer = nccl::transfer_of(row);
      shift_times(to_job_clock(), transfer.began, transfer.moved);
      add_transfer(transfer);
    }
  }

  void replay_model() {
    for (const Operation& operation : rank_.operations) add_call(operation);
    for (const Transfer& transfer : rank_.transfers) add_transfer(transfer);
  }

  void replay_blocking_calls() const {
    const Selection& selection = timeline_.selection;
    for (const BlockingCall& call : owner().blocking_calls) {
      const Nanoseconds begin = call.began + shift_;
      const Nanoseconds end =
          std::max(begin, call.is_pending() ? observed() : call.returned + shift_);
      if (end < selection.from || begin > selection.to) continue;
      if (!call.is_pending() && process_.pauses.was_paused(std::midpoint(begin, end))) continue;
      const Member* member = member_at(call.membership, call.began);
      const Ending ending = call.is_pending() ? Ending::kStillOpen : Ending::kEnded;
      timeline_.sink.add_api_call(
          {call, process_,
           member != nullptr ? &selection.job->communicators[member->communicator] : nullptr,
           valid_utf8(Site{&owner(), call.site}.describe()), std::max(begin, selection.from),
           std::min(end, selection.to), end > selection.to ? Ending::kCutOff : ending});
    }
  }

 private:
  Nanoseconds to_job_clock() const { return log_.identity.epoch_offset + owner().clock_correction; }
  Nanoseconds observed() const { return owner().observed + shift_; }

  const Member* member_at(int index, Nanoseconds time) const {
    const auto member = members_.find(index);
    return member == members_.end() || log_.is_of_earlier_communicator(index, time - to_job_clock())
               ? nullptr
               : member->second;
  }

  template <class Item>
  std::optional<Communication<Item>> place(Item& item, Nanoseconds begin, Nanoseconds end,
                                           bool is_open) const {
    const Selection& selection = timeline_.selection;
    item.member = member_at(item.membership, begin);
    begin += shift_;
    end = std::max(begin, is_open ? observed() : end + shift_);
    if (item.member == nullptr || end < selection.from || begin > selection.to) return std::nullopt;
    const Ending ending = is_open ? Ending::kStillOpen : Ending::kEnded;
    return Communication<Item>{item,
                               process_,
                               selection.job->communicators[item.member->communicator],
                               *item.member,
                               rank_.number,
                               std::max(begin, selection.from),
                               std::min(end, selection.to),
                               end > selection.to ? Ending::kCutOff : ending};
  }

  void add_call(Operation call) {
    // A request that no thread waits for blocks nothing.
    const bool is_open =
        call.on_host ? call.state == State::kRunning : call.is_unfinished() || call.is_draining;
    const Nanoseconds begin =
        call.started != 0 && !call.on_host ? call.started : std::max(call.called, call.queued);
    auto placed = place(call, begin, call.ended, is_open);
    if (!placed) return;
    placed->called = call.called + shift_;
    // Calls and pauses have different clocks, so a call on the host counts by its middle. One that
    // has not ended is always shown.
    const Nanoseconds made =
        call.on_host ? std::midpoint(placed->begin, placed->end) : placed->called;
    if (!is_open && process_.pauses.was_paused(made)) return;
    // Calls queued behind a communicator's first unfinished one have not begun, so last no time.
    if (is_open && !held_up_.insert(call.membership).second && call.started == 0) {
      placed->end = placed->begin;
    }
    timeline_.sink.add_call(*placed);
  }

  void add_transfer(Transfer transfer) {
    if (transfer.began == 0 || transfer.relay_process != 0) return;
    const bool is_open = transfer.state != State::kDone;
    if (!is_open && process_.pauses.was_paused(transfer.began + shift_)) return;
    if (const auto placed = place(transfer, transfer.began, transfer.moved, is_open)) {
      timeline_.sink.add_transfer(*placed);
    }
  }

  Timeline& timeline_;
  const Rank& rank_;
  const ProcessLog& log_;
  const TimelineProcess& process_;
  Nanoseconds shift_;
  std::unordered_map<int, const Member*> members_;
  // The serials of the rank's operations in the model.
  std::vector<std::uint64_t> listed_;
  std::set<std::uint16_t> held_up_;
};

}  // namespace

void replay_communication(Timeline& timeline, const Attempts& attempts, const ProfileSource& source,
                          FolderReplay& profile) {
  std::vector<RankReplay> ranks;
  for (const Rank* rank : source.ranks) {
    if (timeline.selection.has_rank(rank->number)) {
      ranks.emplace_back(timeline, source, *rank, *attempts.logs.at(rank->process->id),
                         profile.process_of(*rank));
    }
  }
  const Path path = source.folder->path / kHistoryName;
  std::int64_t left = source.folder->log.agent.history_size;
  const std::uint64_t written = std::max<std::int64_t>(left, 0);
  const auto note_if_lost = [&](const Replay& result) {
    // The state file gives the history's size. Anything beyond it only repeats the state's rows.
    if (result.is_whole() || (written > 0 && result.bytes >= written)) return;
    timeline.notes.push_back(result.describe_problem(source.folder->path, path));
    ++timeline.lost_files;
  };
  if (!timeline.sink.wants_communication()) {
    // The history is still read, so that its checksums reveal damage.
    if (written > 0) {
      note_if_lost(replay_file(
          path, [](std::string_view, std::size_t) {}, written));
    }
    return;
  }
  if (!ranks.empty() && (left > 0 || (left < 0 && access(path.c_str(), F_OK) == 0))) {
    Allowance allowance;
    const auto replay_segment = [&](std::string_view changes, std::size_t size) {
      if (left == 0) return;
      left -= static_cast<std::int64_t>(size);
      AgentLog history;
      allowance.earn(size);
      apply_changes(changes, history, allowance);
      std::set<std::uint64_t> checked;
      for (RankReplay& rank : ranks) {
        const Process& owner = rank.owner();
        ProcessLog& log = history.processes[owner.id];
        if (checked.insert(owner.id).second) {
          remove_implausible(log, rank.started(), owner.source, timeline.notes);
        }
        rank.replay_history(log);
      }
      timeline.progress.add(size);
    };
    note_if_lost(replay_file(path, replay_segment, written));
  }
  std::set<const Process*> owners;
  for (RankReplay& rank : ranks) {
    rank.replay_model();
    if (owners.insert(&rank.owner()).second) rank.replay_blocking_calls();
  }
}

}  // namespace ringside
