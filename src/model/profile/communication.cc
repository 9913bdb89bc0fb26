#include "model/profile/communication.h"

#include "format/changes.h"
#include "format/plausible.h"
#include "format/reused_slots.h"
#include "format/segment_file.h"
#include "format/window.h"
#include "model/clocks.h"
#include "model/sites.h"
#include "support/text.h"

namespace ringside {
namespace {

class RankReplay {
 public:
  RankReplay(Timeline& timeline, const Selection::Source& source, const Rank& rank,
             const TimelineProcess& process)
      : timeline_(timeline), rank_(rank), process_(process), shift_(-timeline.selection.origin) {
    for (const Seat& seat : rank.seats) seats_[seat.member->record->index] = seat;
    // The process and its agent have each related their clock to the epoch. If it is the same
    // clock, any difference is an error, and would shift calls against the regions around them.
    const Nanoseconds difference =
        source.folder->log.agent.epoch_offset - rank.process->log.identity.epoch_offset;
    if (std::abs(difference) < kSecond) shift_ += difference;
    timeline.end = std::max(timeline.end, observed());
  }

  const Process& owner() const { return *rank_.process; }

  // Rows of the history may still be in the window, if the job has run on since that was read.
  void replay(const ProcessLog& log) {
    const ProcessLog& window = owner().log;
    for (const CallRecord& call : log.calls) {
      if (&log == &window || window.calls.find(call.serial) == nullptr) add_call(call);
    }
    for (const ProxyRecord& operation : log.proxy_operations) {
      if (&log == &window || window.proxy_operations.find(operation.serial) == nullptr) {
        add_operation(operation);
      }
    }
  }

  void replay_api_calls() const {
    const Selection& selection = timeline_.selection;
    for (const ApiRecord& call : owner().log.api_calls) {
      const Nanoseconds begin = call.began + shift_;
      const Nanoseconds end =
          std::max(begin, call.is_pending() ? observed() : call.returned + shift_);
      if (end < selection.from || begin > selection.to) continue;
      const auto seat = seats_.find(call.communicator - 1);
      const Ending ending = call.is_pending() ? Ending::kStillOpen : Ending::kEnded;
      timeline_.sink.add_api_call(
          {call, process_,
           seat != seats_.end() &&
                   !is_of_earlier_communicator(owner().log, call.communicator - 1, call.began)
               ? &selection.job->communicators[seat->second.communicator]
               : nullptr,
           valid_utf8(Site{&owner().log, call.site}.describe()), std::max(begin, selection.from),
           std::min(end, selection.to), end > selection.to ? Ending::kCutOff : ending});
    }
  }

 private:
  Nanoseconds observed() const { return owner().log.status.observed + shift_; }

  template <class Record>
  std::optional<Communication<Record>> place(const Record& record, Nanoseconds begin,
                                             Nanoseconds end, bool is_open) const {
    const Selection& selection = timeline_.selection;
    const auto seat = seats_.find(record.communicator);
    if (is_of_earlier_communicator(owner().log, record.communicator, begin)) return std::nullopt;
    begin += shift_;
    end = std::max(begin, is_open ? observed() : end + shift_);
    if (seat == seats_.end() || end < selection.from || begin > selection.to) return std::nullopt;
    const Ending ending = is_open ? Ending::kStillOpen : Ending::kEnded;
    return Communication<Record>{record,
                                 process_,
                                 selection.job->communicators[seat->second.communicator],
                                 *seat->second.member,
                                 rank_.number,
                                 std::max(begin, selection.from),
                                 std::min(end, selection.to),
                                 end > selection.to ? Ending::kCutOff : ending};
  }

  void add_call(const CallRecord& call) {
    const bool is_open = call.overwritten == 0 && is_unfinished(call, owner().log);
    const Nanoseconds begin = call.kernel_started != 0 && call.on_host == 0
                                  ? call.kernel_started
                                  : std::max(call.issued, call.launched);
    auto placed = place(call, begin, end_of(call), is_open);
    if (!placed || placed->communicator.witness() == Witness::kForming) return;
    placed->issued = call.issued + shift_;
    // Those that are queued behind it have not begun.
    if (is_open && call.kernel_started == 0 && !held_up_.insert(call.communicator).second) {
      placed->end = placed->begin;
    }
    if (is_open) held_up_.insert(call.communicator);
    timeline_.sink.add_call(*placed);
  }

  void add_operation(const ProxyRecord& operation) {
    // One that PXN has brought from another process names that one's communicator.
    if (operation.began == 0 || operation.origin != tag_of(owner().id)) return;
    if (const auto placed = place(operation, operation.began, operation.moved,
                                  operation.phase != ProxyPhase::kFinished)) {
      timeline_.sink.add_proxy_operation(*placed);
    }
  }

  Timeline& timeline_;
  const Rank& rank_;
  const TimelineProcess& process_;
  Nanoseconds shift_;
  std::unordered_map<std::uint16_t, Seat> seats_;
  std::set<std::uint16_t> held_up_;
};

}  // namespace

void replay_communication(Timeline& timeline, const Selection::Source& source,
                          FolderReplay& profile) {
  std::vector<RankReplay> ranks;
  for (const Rank* rank : source.ranks) {
    if (timeline.selection.has_rank(rank->number)) {
      ranks.emplace_back(timeline, source, *rank, profile.process_of(*rank));
    }
  }
  const Path path = source.folder->path / kHistoryName;
  std::int64_t left = source.folder->log.agent.history_size;
  const std::uint64_t written = std::max<std::int64_t>(left, 0);
  const auto note_if_lost = [&](const Replay& result) {
    // What follows the size that the state gives only repeats its rows.
    if (result.is_whole() || (written > 0 && result.bytes >= written)) return;
    timeline.notes.push_back(result.describe_problem(source.folder->path, path));
    ++timeline.lost_files;
  };
  if (!timeline.sink.wants_communication()) {
    // Only its checksums are needed.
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
      std::set<std::uint64_t> shifted;
      for (RankReplay& rank : ranks) {
        const Process& owner = rank.owner();
        ProcessLog& log = history.processes[owner.id];
        if (shifted.insert(owner.id).second) {
          const Nanoseconds shift = owner.log.identity.epoch_offset + owner.clock_correction;
          remove_implausible(log, owner.log.identity.started - shift, owner.folder, timeline.notes);
          shift_times(log, shift);
        }
        rank.replay(log);
      }
      timeline.progress.add(size);
    };
    note_if_lost(replay_file(path, replay_segment, written));
  }
  std::set<const Process*> owners;
  for (RankReplay& rank : ranks) {
    rank.replay(rank.owner().log);
    if (owners.insert(&rank.owner()).second) rank.replay_api_calls();
  }
}

}  // namespace ringside
