#include "agent/metrics/prometheus.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "storage/window.h"

namespace ringside {
namespace {

constexpr std::string_view kFindingFamily = "last_finding_timestamp_seconds";
constexpr std::size_t kLongestLabel = 200;
constexpr std::size_t kMostNamedCulprits = 8;

std::string label_of(std::string_view name, std::string_view value) {
  std::string text = fmt::format("{}=\"", name);
  for (const char letter : valid_utf8(printable(value.substr(0, kLongestLabel)))) {
    if (letter == '"' || letter == '\\') text += '\\';
    text += letter;
  }
  return text + '"';
}

// Writes families one after another. One without samples is left out.
class Exposition {
 public:
  explicit Exposition(std::string_view labels) : labels_(labels) {}

  void begin(std::string_view name, std::string_view help) {
    name_ = name;
    heading_ = fmt::format("# HELP ringside_{0} {1}\n# TYPE ringside_{0} {2}\n", name, help,
                           name.ends_with("_total") ? "counter" : "gauge");
  }
  void add(auto value, std::string_view labels = "") {
    text_ += fmt::format("{}ringside_{}{{{}{}{}}} {}\n", std::exchange(heading_, ""), name_,
                         labels_, labels.empty() ? "" : ",", labels, value);
  }
  std::string take() { return std::move(text_); }

 private:
  std::string_view labels_;
  std::string_view name_;
  std::string heading_;
  std::string text_;
};

bool has_communicated(const ProcessLog& process) {
  return !process.communicators.empty() || !process.api_calls.empty();
}

// The rank in the process's largest communicator, or else in the one that it is creating.
std::optional<int> rank_by_library(const ProcessLog& process) {
  std::optional<int> rank;
  int largest = 0;
  const auto consider = [&](const auto& each) {
    if (each.rank < 0 || each.size <= largest) return;
    rank = each.rank;
    largest = each.size;
  };
  std::ranges::for_each(process.communicators, consider);
  if (!rank) std::ranges::for_each(process.api_calls, consider);
  return rank;
}

// Two processes with one rank that did not overlap are a restart, not separate workers.
bool ran_together(const ProcessLog& one, const ProcessLog& other) {
  const auto outlived_start = [](const ProcessLog& first, const ProcessLog& second) {
    return first.status.ended == 0 || first.status.ended > second.identity.started;
  };
  return outlived_start(one, other) && outlived_start(other, one);
}

void count_up(std::uint64_t seen, std::uint64_t& counted, std::uint64_t& series) {
  if (seen > counted) series += seen - std::exchange(counted, seen);
}

}  // namespace

AgentMetrics::AgentMetrics(std::string_view recording, std::string_view agent)
    : labels_(label_of("recording", recording) + "," + label_of("agent", agent)) {}

// Finds launcher ranks that several workers have inherited, and drops those ranks' series.
void AgentMetrics::find_shared_ranks(const AgentLog& log) {
  std::map<int, std::vector<const ProcessLog*>> by_rank;
  for (const auto& [id, process] : log.processes) {
    const std::optional<int> rank = find_launcher_rank(process.identity.environment);
    if (rank && has_communicated(process) && !shared_ranks_.contains(*rank)) {
      by_rank[*rank].push_back(&process);
    }
  }
  for (auto& [rank, processes] : by_rank) {
    std::ranges::sort(processes, {}, [](const ProcessLog* each) { return each->identity.started; });
    const auto overlap = [](auto* one, auto* other) { return ran_together(*one, *other); };
    if (std::ranges::adjacent_find(processes, overlap) == processes.end()) continue;
    shared_ranks_.insert(rank);
    const auto series = ranks_.find(label_of("rank", std::to_string(rank)));
    if (series == ranks_.end()) continue;
    std::erase_if(followed_,
                  [&](const auto& entry) { return entry.second.series == &series->second; });
    ranks_.erase(series);
  }
}

AgentMetrics::RankSeries* AgentMetrics::series_for(std::uint64_t id, const AgentLog& log) {
  const ProcessLog& process = log.processes.at(id);
  if (!has_communicated(process)) return nullptr;
  std::optional<int> rank = find_launcher_rank(process.identity.environment);
  if (!rank || shared_ranks_.contains(*rank)) rank = rank_by_library(process);
  if (!rank) return nullptr;
  // Workers with communicators of their own can have the same rank in those too.
  for (int worker = 0;; ++worker) {
    std::string label = label_of("rank", std::to_string(*rank));
    if (worker > 0) label += "," + label_of("worker", std::to_string(worker));
    if (ranks_.size() >= kMostRankLabels && !ranks_.contains(label)) {
      return &ranks_[label_of("rank", "other")];
    }
    RankSeries& series = ranks_[label];
    const auto holder = log.processes.find(series.holder);
    if (holder == log.processes.end() || !ran_together(holder->second, process)) {
      series.holder = id;
      return &series;
    }
  }
}

void AgentMetrics::count(const ProcessLog& process, Followed& followed) {
  std::map<std::string_view, CallCounts> functions;
  for (const CallTotal& total : totals_until(process, kNever)) {
    CallCounts& sum = functions[name_of(total.function)];
    sum.calls += total.calls;
    sum.bytes += total.bytes;
    sum.nanoseconds += static_cast<std::uint64_t>(total.total_wait);
  }
  Counts& own = followed.counted;
  Counts& series = followed.series->counts;
  for (const auto& [name, seen] : functions) {
    for (const auto part : {&CallCounts::calls, &CallCounts::bytes, &CallCounts::nanoseconds}) {
      count_up(seen.*part, own.functions[name].*part, series.functions[name].*part);
    }
  }
  const StatusRecord& status = process.status;
  const auto count_losses = [&](std::string_view kind, std::uint64_t seen) {
    count_up(seen, own.losses[kind], series.losses[kind]);
  };
  count_losses("calls", status.calls_missed);
  count_losses("communicators", status.losses.communicators);
  count_losses("lanes", status.losses.lanes);
  count_losses("proxy_operations", status.losses.proxy_operations);
  count_up(status.ended != 0 && status.wait_status > 0 ? 1 : 0, own.failures, series.failures);
}

void AgentMetrics::update(const AgentLog& log, const std::map<std::uint64_t, Liveness>& liveness) {
  agent_ = log.agent;
  open_communicators_ = 0;
  for (auto& [label, series] : ranks_) {
    series = {.counts = std::move(series.counts), .holder = series.holder};
  }
  std::erase_if(followed_, [&](const auto& entry) { return !log.processes.contains(entry.first); });
  find_shared_ranks(log);
  for (const auto& [id, process] : log.processes) {
    Followed& followed = followed_[id];
    if (followed.series == nullptr) followed.series = series_for(id, log);
    if (followed.series == nullptr) continue;
    count(process, followed);
    if (process.status.ended != 0) continue;
    RankSeries& series = *followed.series;
    series.up = true;
    for (const CommunicatorRecord& each : process.communicators) {
      open_communicators_ += each.closed == 0 ? 1 : 0;
    }
    const auto live = liveness.find(id);
    if (live == liveness.end() || !live->second.takes_part) continue;
    series.quiet = std::max(series.quiet, live->second.quiet);
    if (live->second.in_call) series.waiting = std::max(series.waiting, live->second.quiet);
  }
}

void AgentMetrics::note_finding(AnnouncedFinding finding) {
  auto [kind, culprits, hosts] = std::move(finding);
  culprits.resize(std::min(culprits.size(), kMostNamedCulprits));
  while (hosts.size() > kMostNamedCulprits) hosts.erase(std::prev(hosts.end()));
  finding_labels_ = fmt::format("{},{},{}", label_of("kind", kind),
                                label_of("culprits", fmt::format("{}", fmt::join(culprits, ","))),
                                label_of("hosts", fmt::format("{}", fmt::join(hosts, ","))));
  finding_time_ = epoch_now();
}

std::string AgentMetrics::text() const {
  Exposition out(labels_);
  const auto of_agent = [&](std::string_view name, std::string_view help, auto value) {
    out.begin(name, help);
    out.add(value);
  };
  const auto of_ranks = [&](std::string_view name, std::string_view help, auto value_of) {
    out.begin(name, help);
    for (const auto& [label, series] : ranks_) out.add(value_of(series), label);
  };
  const auto of_functions = [&](std::string_view name, std::string_view help, auto value_of) {
    out.begin(name, help);
    for (const auto& [label, series] : ranks_) {
      for (const auto& [function, counts] : series.counts.functions) {
        out.add(value_of(counts), label + "," + label_of("function", function));
      }
    }
  };
  of_agent("running", "1 until the agent's processes have ended.", agent_.finished != 0 ? 0 : 1);
  of_agent("updated_timestamp_seconds", "When the agent last read its ranks.",
           to_seconds(agent_.heartbeat + epoch_offset()));
  of_agent("open_communicators", "Communicators of living ranks, once for each rank.",
           open_communicators_);
  of_agent("failed_writes_total", "Writes to the recording that failed.", agent_.failed_writes);
  of_ranks("rank_up", "1 while the rank's process lives.",
           [](const RankSeries& series) { return series.up ? 1 : 0; });
  of_ranks("rank_failures_total", "Processes of the rank that were killed or did not exit with 0.",
           [](const RankSeries& series) { return series.counts.failures; });
  of_ranks("no_progress_seconds", "Time since a rank with an open communicator last moved.",
           [](const RankSeries& series) { return to_seconds(series.quiet); });
  of_ranks("waiting_seconds", "The same while the rank has an unfinished call, else 0.",
           [](const RankSeries& series) { return to_seconds(series.waiting); });
  of_functions("calls_total", "Calls that have finished.",
               [](const CallCounts& counts) { return counts.calls; });
  of_functions("call_bytes_total", "The bytes that those calls named.",
               [](const CallCounts& counts) { return counts.bytes; });
  of_functions(
      "call_seconds_total", "The time from their turn to their end.",
      [](const CallCounts& counts) { return static_cast<double>(counts.nanoseconds) / kSecond; });

  std::map<std::string_view, std::uint64_t> losses = {{"processes", agent_.processes_unread}};
  for (const auto& [label, series] : ranks_) {
    for (const auto& [kind, lost] : series.counts.losses) losses[kind] += lost;
  }
  out.begin("lost_total", "What could not be recorded.");
  for (const auto& [kind, lost] : losses) out.add(lost, label_of("kind", kind));
  out.begin(kFindingFamily, "When the agent last announced a verdict.");
  if (finding_time_ != 0) out.add(to_seconds(finding_time_), finding_labels_);
  return out.take();
}

std::string finding_in_metrics(std::string_view text) {
  const std::string name = fmt::format("ringside_{}", kFindingFamily);
  std::string family;
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with(name) || line.starts_with("# HELP " + name) ||
        line.starts_with("# TYPE " + name)) {
      family.append(line) += '\n';
    }
  }
  return family;
}

}  // namespace ringside
