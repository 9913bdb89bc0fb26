#include "cli/verdicts/announcer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <atomic>

#include "agent/rings/recovery.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "cli/verdicts/stack_request.h"
#include "cli/verdicts/verdict.h"
#include "report/json.h"
#include "report/text.h"

namespace ringside {
namespace {

// With the time that noticing a stall takes, this keeps the verdict within two seconds.
constexpr Nanoseconds kLongestWaitForStacks = 1300 * kMillisecond;
constexpr int kLooksAtWork = 5;
constexpr Nanoseconds kShortestRecheck = 100 * kMillisecond;
// After the file system has stood still, the other agents need a moment to write again.
constexpr Nanoseconds kTimeToCatchUp = 2 * kSecond;
// From an agent's claim of a verdict until it has announced it, without the user's command.
constexpr Nanoseconds kLongestAnnouncement = 10 * kSecond;

// Identifies a finding in the same way on every agent, for as long as the finding lasts.
std::uint64_t id_of(const Job& job, const Finding& finding) {
  // A rank that aborts the job shows as `error` or as `dead`, depending on when the others end.
  const FindingKind kind = finding.kind == FindingKind::kError ? FindingKind::kDead : finding.kind;
  auto id = static_cast<std::uint64_t>(kind);
  for (const RankIndex rank : finding.culprits.empty() ? finding.suspects : finding.culprits) {
    id = hash_pair(id, job.ranks[rank].process->id);
  }
  // A rank dies once, but can be absent again and again.
  if (finding.call && kind != FindingKind::kDead) {
    id = hash_pair(hash_pair(id, job.communicators[finding.call->communicator].id),
                   finding.call->sequence);
  }
  return id;
}

bool has_stale_data(const Job& job) {
  return std::ranges::any_of(job.processes, [&](const auto& process) {
    return process->is_stale_at(job.last_observed, kTimeToCatchUp);
  });
}

bool has_just_stood_still(const Job& job) {
  return std::ranges::any_of(job.processes, [&](const auto& process) {
    const Nanoseconds since = process->snapshot.still_since;
    const Nanoseconds length = job.last_observed - since;
    return since != 0 && length > process->stall_after &&
           length < 2 * process->stall_after + kLongestDelay;
  });
}

// For how long all ranks that still run have stood still in their own code.
Nanoseconds length_of_standstill(const Job& job) {
  Nanoseconds shortest = kNever;
  for (const Rank& rank : job.ranks) {
    if (!rank.process->running) continue;
    const StackSnapshot& snapshot = rank.process->snapshot;
    const Nanoseconds last_call = rank.operations.empty() ? 0 : rank.operations.back().called;
    shortest = std::min(
        shortest, snapshot.still_since > last_call ? snapshot.taken - snapshot.still_since : 0);
  }
  return shortest != kNever ? shortest : 0;
}

// Only its stacks tell a rank that hangs from an idle server, or from one that is at work.
bool rests_on_stacks(const Diagnosis& diagnosis) {
  const auto blames_free_rank = [](const Finding& finding) {
    return finding.kind == FindingKind::kAbsent || finding.kind == FindingKind::kInit ||
           finding.kind == FindingKind::kUnmatchedP2p;
  };
  return !diagnosis.possible_servers.empty() || !diagnosis.possible_listeners.empty() ||
         std::ranges::any_of(diagnosis.findings, blames_free_rank);
}

std::set<std::string> hosts_of(const Job& job, const Finding& finding) {
  std::set<std::string> hosts;
  for (const RankIndex rank : finding.culprits) {
    hosts.insert(printable(job.ranks[rank].process->host));
  }
  return hosts;
}

const Job* same_attempt(const Attempts& attempts, const Job& job) {
  for (const Job& other : attempts.jobs) {
    const auto is_first = [&](const auto& process) { return process->id == job.processes[0]->id; };
    if (std::ranges::any_of(other.processes, is_first)) return &other;
  }
  return nullptr;
}

class Announcer : public VerdictGiver, AgentServices {
 public:
  explicit Announcer(AgentServices agent)
      : AgentServices(std::move(agent)), board_(settings.recording) {}

  Nanoseconds check_running_job() override {
    Nanoseconds began = monotonic_now();
    Attempts attempts = load();
    const auto is_stale = [&](const Job& job) {
      return job.running && takes_part_in(job) && has_stale_data(job);
    };
    // If a reading took long, the file system may have stood still again, so wait once more.
    for (int waits = 0; waits < 3 && std::ranges::any_of(attempts.jobs, is_stale) &&
                        (waits == 0 || monotonic_now() - began > kTimeToCatchUp);
         ++waits) {
      sleep_for(kTimeToCatchUp);
      began = monotonic_now();
      attempts = load();
    }
    Nanoseconds next = settings.stall_after;
    for (const Job& job : attempts.jobs) {
      if (!job.running || !takes_part_in(job)) continue;
      const Verdict verdict = make_verdict(attempts, &job);
      if (length_of_stall(verdict) > 0) {
        act_on_stall(verdict);
        continue;
      }
      // An idle server may get a request and then hang without making any call that would show it.
      // And a rank at work is looked at several times in a --stall-after, as one look can miss
      // that.
      const bool is_working =
          !verdict.diagnosis.working.empty() || !verdict.diagnosis.possible_listeners.empty();
      if (is_working || !verdict.diagnosis.possible_servers.empty()) {
        Request request = request_for_stacks(verdict);
        request.communicators.clear();
        send(request);
        if (is_working) await_stacks(job, request, kLongestLook);
      }
      if (is_working) next = std::min(next, settings.stall_after / kLooksAtWork);
      // Other agents find that their ranks stand still at about the same time as this one.
      if (has_just_stood_still(job)) next = std::min(next, kSecond);
      if (verdict.diagnosis.longest_wait < settings.stall_after) {
        next = std::min(next, settings.stall_after - verdict.diagnosis.longest_wait);
      }
    }
    return std::max(next - (monotonic_now() - began), kShortestRecheck);
  }

  bool check_ended_job() override {
    recover_rings(settings.recording);
    const Attempts attempts = load();
    bool all_ended = true;
    for (const Job& job : attempts.jobs) {
      if (!takes_part_in(job) || job.was_killed()) continue;
      all_ended = all_ended && !job.running;
      if (job.running) continue;
      const Verdict verdict = make_full_verdict(attempts, &job);
      if (const std::vector<std::uint64_t> ids = claim(verdict); !ids.empty()) {
        announce("the job has ended", verdict, ids[0]);
      }
    }
    return all_ended;
  }

  void point_to_verdict() override {
    const AgentLog log = collector.current_log();
    if (log.agent.signalled != 0 || log.agent.killed != 0 || !claimed_.empty()) return;
    for (const auto& [id, process] : log.processes) {
      const auto is_open = [](const CommunicatorRecord& each) {
        return each.closed == 0 && each.size > 1;
      };
      if (process.status.wait_status > 0 && std::ranges::any_of(process.communicators, is_open)) {
        return tell_user(fmt::format(
            "pid {} on {} {} before the rest of the job; `ringside why {}` gives the verdict",
            process.identity.pid, process.identity.host,
            describe_wait_status(process.status.wait_status), settings.recording.string()));
      }
    }
  }

  Nanoseconds take_announcement() override { return announced_at_.exchange(0); }

 private:
  Attempts load() {
    Recording recording = read_with_rings(settings.recording, {.skipped_folder = folder});
    const Folder& own = recording.folders.emplace_back(Folder{folder, collector.current_log(), {}});
    for (const auto& [id, process] : own.log.processes) {
      if (process.status.ended == 0) recording.running_here.insert(id);
    }
    return build_attempts(std::move(recording));
  }

  bool takes_part_in(const Job& job) const {
    return std::ranges::any_of(job.processes,
                               [&](const auto& process) { return process->source == folder; });
  }

  // 0 unless the stall has lasted --stall-after, and a running rank is still held up by it. The
  // ranks that waited may have timed out and gone, and left a culprit that never ends.
  Nanoseconds length_of_stall(const Verdict& verdict) const {
    Nanoseconds longest =
        verdict.diagnosis.findings.empty() ? 0 : length_of_standstill(*verdict.job);
    for (const Finding& finding : verdict.diagnosis.findings) {
      const std::vector<RankIndex>& held_up =
          finding.waiting.empty() ? finding.culprits : finding.waiting;
      const auto is_running = [&](RankIndex rank) {
        return verdict.job->ranks[rank].process->running;
      };
      if (std::ranges::any_of(held_up, is_running)) {
        longest = std::max(longest, finding.stalled_for);
      }
    }
    return longest >= settings.stall_after ? longest : 0;
  }

  // Claims the findings that no agent has announced yet, and returns their ids.
  std::vector<std::uint64_t> claim(const Verdict& verdict) {
    std::vector<std::uint64_t> ids;
    for (const Finding& finding : verdict.diagnosis.findings) {
      const std::uint64_t id = id_of(*verdict.job, finding);
      if (!claimed_.insert(id).second) continue;
      if (board_.claim_verdict(id)) {
        ids.push_back(id);
      } else {
        last_lost_claim_ = monotonic_now();
      }
    }
    return ids;
  }

  void act_on_stall(const Verdict& first_look) {
    const Nanoseconds began = monotonic_now();
    const bool kills = settings.on_stall == OnStall::kKill;
    const std::vector<std::uint64_t> ids = claim(first_look);
    // Two agents can hold the lease at once. The one that announces the verdict also ends the job,
    // since the launcher may kill it along with the job. This one does so only if that one fails
    // to.
    const Nanoseconds patience =
        kLongestAnnouncement + (settings.on_verdict.empty() ? 0 : kHookTimeout);
    const bool is_left_to_other = last_lost_claim_ != 0 && began - last_lost_claim_ < patience;
    if (ids.empty() && (!kills || is_left_to_other)) return;
    if (!ids.empty()) {
      const Request request = request_for_stacks(first_look);
      send(request);
      const bool stacks_decide = rests_on_stacks(first_look.diagnosis);
      await_stacks(
          *first_look.job, request, kLongestWaitForStacks + (stacks_decide ? kLongestLook : 0),
          [&](const Process& process) {
            return process.source == folder && collector.has_answered(process.id, request.id);
          });
    }

    // Each step takes time, in which the job may have moved on.
    const auto if_still_stalled = [&](const std::function<void(const Verdict&)>& act) {
      const Attempts attempts = load();
      const Job* job = same_attempt(attempts, *first_look.job);
      const Verdict verdict = make_verdict(attempts, job);
      const bool stalled = job != nullptr && length_of_stall(verdict) > 0;
      if (stalled) act(verdict);
      return stalled;
    };
    const bool announced = !ids.empty() && if_still_stalled([&](const Verdict& verdict) {
      // The finding may have changed since the first look.
      claim(verdict);
      announced_at_ = monotonic_now();
      announce("no progress for " + describe_duration(length_of_stall(verdict)), verdict, ids[0]);
    });
    for (const std::uint64_t id : announced ? std::vector<std::uint64_t>() : ids) {
      board_.unclaim_verdict(id);
      claimed_.erase(id);
    }
    if (!kills || (!ids.empty() && !announced)) return;
    // Once one rank ends, the launcher ends the rest, whose agents need time for their stacks.
    if (!ids.empty()) {
      sleep_for(std::max<Nanoseconds>(
          began + kLongestWaitForStacks + first_look.job->processes[0]->extra_lag - monotonic_now(),
          0));
    }
    if_still_stalled([&](const Verdict& verdict) {
      Request request{Request::Kind::kKill,
                      id_of(*verdict.job, verdict.diagnosis.findings[0]),
                      covering_communicators(*verdict.job),
                      {}};
      // The agents of bystanders know of no communicator, so these processes are named.
      for (const auto& process : verdict.job->processes) {
        if (process->is_bystander) request.urgent.push_back(process->id);
      }
      if (announced) tell_user("ending the job (--on-stall kill)");
      send(request);
    });
  }

  void announce(const std::string& headline, const Verdict& verdict, std::uint64_t claimed) {
    const std::string text =
        fmt::format("ringside: {}\n\n{}\nringside: the recording is in {}\n", headline,
                    verdict_as_text(verdict), printable(settings.recording.string()));
    // In one write, so that it is not mixed up with the job's own output.
    write_all(STDERR_FILENO, text);
    const Finding& finding = verdict.diagnosis.findings[0];
    exporter.note_finding({name_of(finding.kind), finding.culprit_numbers(*verdict.job),
                           hosts_of(*verdict.job, finding)});
    board_.keep_verdict(claimed, text);
    // Nobody is paged for a job that has merely been slow.
    if (!settings.on_verdict.empty() && !finding.slowness) run_hook(verdict);
  }

  void run_hook(const Verdict& verdict) const {
    const Job& job = *verdict.job;
    const Finding& finding = verdict.diagnosis.findings[0];
    tell_user("running the --on-verdict command, for at most " + describe_duration(kHookTimeout));
    // Names from the job reach the command only as data, never as shell text.
    const std::optional<CommandResult> result = run_command(
        {.arguments = {"/bin/sh", "-c", settings.on_verdict},
         .variables = {"RINGSIDE_RECORDING=" + settings.recording.string(),
                       fmt::format("RINGSIDE_KIND={}", name_of(finding.kind)),
                       fmt::format("RINGSIDE_CULPRITS={}",
                                   fmt::join(finding.culprit_numbers(job), ",")),
                       fmt::format("RINGSIDE_HOSTS={}", fmt::join(hosts_of(job, finding), ",")),
                       "RINGSIDE_SUMMARY=" + printable(finding.summary)},
         .input = verdict_as_json(verdict),
         .timeout = kHookTimeout});
    if (!result) {
      return tell_user(
          fmt::format("cannot start the --on-verdict command: {}", std::strerror(errno)));
    }
    write_all(STDERR_FILENO, result->output + result->errors);
    if (result->timed_out) {
      tell_user("the --on-verdict command was ended after " + describe_duration(kHookTimeout));
    } else if (result->wait_status != 0) {
      tell_user("the --on-verdict command " + describe_wait_status(result->wait_status));
    }
  }

  Board board_;
  std::set<std::uint64_t> claimed_;
  Nanoseconds last_lost_claim_ = 0;
  std::atomic<Nanoseconds> announced_at_ = 0;
};

}  // namespace

std::unique_ptr<VerdictGiver> make_announcer(AgentServices agent) {
  return std::make_unique<Announcer>(std::move(agent));
}

}  // namespace ringside
