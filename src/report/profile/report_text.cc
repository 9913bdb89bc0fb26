#include <fmt/format.h>

#include <cmath>

#include "analysis/phrases.h"
#include "base/text.h"
#include "report/lists.h"
#include "report/profile/brief.h"
#include "report/profile/report.h"
#include "report/profile/report_causal.h"
#include "report/profile/report_devices.h"
#include "report/profile/report_runtimes.h"
#include "report/text.h"

namespace ringside {
namespace {

std::string brief_amount(double value, Unit unit) {
  if (unit == Unit::kBytes && value >= 0) return describe_bytes(static_cast<std::uint64_t>(value));
  if (unit == Unit::kSeconds) return brief_time(value * kSecond);
  if (unit == Unit::kHertz) return fmt::format("{:.2f} GHz", value / 1e9);
  if (unit > Unit::kHertz) return fmt::format("{:.0f} {}", value, name_of(unit));
  return value == std::round(value) && std::abs(value) < 1e15 ? fmt::format("{:.0f}", value)
                                                              : fmt::format("{:.6g}", value);
}

class ReportText {
 public:
  ReportText(const Report& report, bool has_all)
      : report_(report), summary_(report.summary), has_all_(has_all), text_(has_all) {}

  std::string write() {
    write_heading();
    write_findings();
    write_pace();
    write_causal(report_.causal, text_);
    write_profile("Regions", summary_.regions);
    write_profile("Ranges", summary_.ranges, false);
    write_runtimes(summary_.runtimes, text_);
    write_profile("Running", summary_.running.tree);
    write_profile("Blocked", summary_.blocked.tree);
    write_gpu_times("GPU kernels", GpuTotals::Group::kKernels);
    write_gpu_counters();
    write_gpu_times("GPU copies and fills", GpuTotals::Group::kCopies);
    write_gpu_times("GPU runtime calls", GpuTotals::Group::kCalls);
    write_gpu_memory();
    write_calls();
    write_bandwidths();
    write_traffic();
    write_marks();
    write_processes();
    write_devices(report_, text_);
    write_measures();
    write_cost();
    return text_.finish();
  }

 private:
  void write_heading() {
    const Timeline& timeline = report_.timeline;
    const Selection& selection = timeline.selection;
    std::set<std::string_view> hosts;
    for (const TimelineProcess* process : summary_.processes) hosts.insert(process->host);
    text_.line(fmt::format(
        "{}, {} process{} on {}{}", brief_time(report_.duration()), summary_.processes.size(),
        summary_.processes.size() == 1 ? "" : "es", counted(hosts.size(), "host"),
        selection.attempts > 1
            ? fmt::format(" (attempt {} of {})", selection.attempt, selection.attempts)
            : ""));
    const auto describe = [&](const char* kind, const Summary::Samples& samples,
                              const std::string& method) {
      if (samples.count == 0) return;
      text_.line(fmt::format(
          "{} of {} threads, at {:.0f} Hz{}; {:.1f}% of stacks are whole",
          counted(samples.count, "sample"), kind, samples.rate(), method,
          100 * static_cast<double>(samples.whole) / static_cast<double>(samples.count)));
    };
    describe("running", summary_.running,
             fmt::format(" ({:.0f} asked, by {})", 1 / to_seconds(timeline.sample_period),
                         report_.sample_clock()));
    describe("blocked", summary_.blocked, "");
    if (timeline.sample_period == 0) text_.line("no samples: `ringside run --sample` takes them");
    if (summary_.stray_ends > 0) {
      text_.line(fmt::format("note: {} without a begin", counted(summary_.stray_ends, "end")));
    }
    for (const std::string& note : timeline.notes) text_.line("note: " + note);
  }

  void write_findings() {
    if (report_.verdict.cannot_tell() && !report_.timeline.selection.is_of_one_agent) {
      text_.line("");
      text_.line(describe_no_finding(report_.verdict));
    }
    const auto rows = transformed(report_.verdict.diagnosis.findings, [](const Finding& finding) {
      std::string row = fmt::format("  {}: {}", name_of(finding.kind), finding.summary);
      if (!finding.slowness) return row;
      return fmt::format("{}; a fix saves {} {:.0f}%", row,
                         finding.slowness->is_bound ? "up to" : "about",
                         100 * finding.slowness->gain);
    });
    text_.table("Findings, of which `ringside why` has the evidence", "", rows);
  }

  void write_pace() {
    const TimeBreakdown& breakdown = report_.breakdown();
    const std::optional<TimeShares> shares = shares_of(breakdown.ranks);
    if (!shares) return;
    const Nanoseconds origin = report_.timeline.selection.origin;
    text_.line("");
    text_.line(fmt::format("Pace of all ranks, from {} to {}", brief_time(breakdown.from - origin),
                           brief_time(breakdown.to - origin)));
    text_.line(fmt::format(
        "  {}{:.0f}% outside calls, {:.0f}% waiting for other ranks, {:.0f}% moving data",
        breakdown.step > 0 ? fmt::format("{} a step: ", brief_time(breakdown.step)) : "",
        100 * shares->own, 100 * shares->waiting, 100 * shares->moving));
    const auto rows = transformed(report_.call_groups, [&](const CallGroup& group) {
      return fmt::format("{:>8.1f}%{:>9.0f}{:>9}{:>9}{:>9}  {}", 100 * group.share(), group.calls,
                         brief_time(group.waiting * kSecond), brief_time(group.moving * kSecond),
                         group.predicted ? brief_time(*group.predicted * kSecond) : "-",
                         report_.describe(group));
    });
    text_.table(
        "One call's time, waiting for the last rank and then moving data",
        fmt::format("{:>9}{:>9}{:>9}{:>9}{:>9}", "share", "calls", "waiting", "moving", "model"),
        rows);
  }

  void write_cost() {
    const RecordingCost& cost = report_.timeline.cost;
    std::vector<std::string> rows = {fmt::format("  {} on disk", describe_bytes(cost.bytes))};
    if (cost.calls > 0) {
      rows[0] += fmt::format("; {:.1f} bytes for each call and rank", cost.bytes_per_call());
    }
    if (cost.ring_bytes > 0) {
      rows.push_back(
          fmt::format("  at most {} for a process's ring", describe_bytes(cost.ring_bytes)));
    }
    if (cost.agents > 0) {
      rows.push_back(fmt::format("  {:.1f}% of a core for an agent, and at most {}",
                                 100 * cost.agent_load, describe_bytes(cost.agent_memory)));
    }
    rows.push_back("  " + cost.describe_losses());
    text_.table("The recording's cost", "", rows);
  }

  std::string row_for(const ProfileEntry& entry, std::size_t indent) const {
    const Summary::Name& name = summary_.name_of(entry);
    std::string label = text_.shortened(name.label);
    if (name.frame != nullptr && !name.frame->place.file.empty()) {
      const CodePlace& place = name.frame->place;
      if (place.language == Language::kPython) label = place.function;
      label += fmt::format("  {}:{}", Path(place.file).filename().string(), place.line);
    }
    if (entry.unfinished > 0) label += fmt::format("  ({} unfinished)", entry.unfinished);
    if (entry.untimed > 0) label += fmt::format("  ({} not timed)", entry.untimed);
    const Durations& visits = entry.visits;
    if (entry.count() == 0) {
      return fmt::format("{:>9}{:56}{:{}}{}", brief_time(entry.total), "", "", indent, label);
    }
    return fmt::format("{:>9}{:>9}{:>9}{:>9}{:>9}{:>9}{:>9}  {:{}}{}", brief_time(entry.total),
                       brief_time(entry.self), entry.count(), brief_time(visits.mean()),
                       brief_time(visits.minimum), brief_time(visits.maximum),
                       brief_time(visits.deviation()), "", indent, label);
  }

  // A callee that has all of its caller's time is not indented further, or stacks would run off the
  // page.
  void write_tree(const std::vector<ProfileEntry>& entries) {
    Nanoseconds whole = 0;
    for (const ProfileEntry& entry : entries) whole += entry.depth == 0 ? entry.total : 0;
    std::vector<std::pair<const ProfileEntry*, std::size_t>> path;
    for (const ProfileEntry& entry : entries) {
      const bool is_minor = !has_all_ && entry.total < whole / 100;
      if (is_minor) text_.note_cut();
      if (is_minor || entry.depth > path.size()) continue;
      path.resize(entry.depth);
      const bool is_all = !path.empty() && summary_.name_of(*path.back().first).frame != nullptr &&
                          path.back().first->total - entry.total < whole / 100 && !has_all_;
      const std::size_t indent = path.empty() ? 0 : path.back().second + (is_all ? 0 : 2);
      path.emplace_back(&entry, indent);
      text_.line(row_for(entry, indent));
    }
  }

  void write_profile(std::string_view title, const CallTree& tree, bool nests = true) {
    const std::vector<ProfileEntry> entries = tree.in_order();
    const std::string columns = fmt::format("{:>9}{:>9}{:>9}{:>9}{:>9}{:>9}{:>9}", "total", "self",
                                            "count", "mean", "min", "max", "dev");
    std::vector<std::string> rows;
    for (const ProfileEntry& entry : flatten(entries)) {
      if (entry.self > 0 || has_all_ || summary_.name_of(entry).category) {
        rows.push_back(row_for(entry, 0));
      }
    }
    text_.table(fmt::format("{}, flat", title), columns, rows);
    if (entries.empty() || !nests) return;
    text_.line("");
    text_.line(fmt::format("{}, as a tree", title));
    text_.line(columns);
    write_tree(entries);
  }

  void write_gpu_times(std::string_view title, GpuTotals::Group group) {
    std::vector<std::string> rows;
    for (const GpuTotals::Entry* entry : summary_.gpu.by_time(group)) {
      const Durations& times = entry->times;
      rows.push_back(fmt::format("{:>9}{:>9}{:>9}{:>9}{:>9}{:>9}  {}{}", brief_time(times.total),
                                 times.count, brief_time(times.mean()), brief_time(times.minimum),
                                 brief_time(times.maximum), brief_time(times.deviation()),
                                 text_.shortened(std::string(entry->name)),
                                 entry->bytes > 0 ? ", " + describe_bytes(entry->bytes) : ""));
    }
    text_.table(title,
                fmt::format("{:>9}{:>9}{:>9}{:>9}{:>9}{:>9}", "total", "count", "mean", "min",
                            "max", "dev"),
                rows);
  }

  void write_gpu_counters() {
    std::map<std::string_view, std::vector<std::string>> rows;
    for (const auto& [kernel, counters] : summary_.gpu.counters()) {
      for (const auto& [name, counter] : *counters) {
        rows[name].push_back(fmt::format("{:>11.4g}{:>11.4g}{:>11.4g}{:>9}  {}", counter.mean(),
                                         counter.minimum, counter.maximum, counter.launches,
                                         text_.shortened(std::string(kernel))));
      }
    }
    for (const auto& [name, of_counter] : rows) {
      text_.table(fmt::format("GPU counter {}", name),
                  fmt::format("{:>11}{:>11}{:>11}{:>9}", "mean", "min", "max", "counted"),
                  of_counter);
    }
  }

  void write_gpu_memory() {
    std::vector<std::string> rows;
    for (const auto& [id, measure] : summary_.measures) {
      const TimelineSeries& series = *measure.series;
      if (series.process == nullptr || !series.is_polled ||
          !series.name.starts_with(kGpuMemorySeries)) {
        continue;
      }
      rows.push_back(fmt::format("{:>10}{:>10}  {}: {} {}",
                                 brief_amount(measure.maximum, Unit::kBytes),
                                 brief_amount(measure.last, Unit::kBytes), series.name,
                                 series.process->label(), series.process->pid));
    }
    text_.table("GPU memory", fmt::format("{:>10}{:>10}", "most", "last"), rows);
  }

  void write_calls() {
    const auto rows = transformed(report_.calls, [](const FunctionTotal& total) {
      return fmt::format("{:>9}{:>9}{:>10}{:>7}  {} on {}", brief_time(total.time / total.ranks),
                         total.calls / total.ranks, describe_bytes(total.bytes / total.ranks),
                         total.ranks, name_of(total.function),
                         name_communicator(*total.communicator));
    });
    text_.table("Collectives of the whole attempt, per rank",
                fmt::format("{:>9}{:>9}{:>10}{:>7}", "time", "calls", "size", "ranks"), rows);
  }

  void write_bandwidths() {
    const auto rows = transformed(report_.bandwidths, [](const Bandwidth& each) {
      return fmt::format(
          "{:>10}{:>9}{:>10.3g}{:>9.3g}  {} on {}", describe_bytes(std::llround(each.bytes)),
          brief_time(each.seconds * kSecond), each.of_algorithm() / 1e9, each.of_bus() / 1e9,
          name_of(each.function), name_communicator(*each.communicator));
    });
    text_.table("Bandwidth in GB/s, waits for other ranks included",
                fmt::format("{:>10}{:>9}{:>10}{:>9}", "size", "mean", "algorithm", "bus"), rows);
  }

  void write_traffic() {
    std::vector<Traffic> sorted = report_.traffic;
    std::ranges::stable_sort(sorted, std::greater(), [](const Traffic& each) {
      return each.moved.sent + each.moved.received;
    });
    const auto rows = transformed(sorted, [&](const Traffic& each) {
      const auto& [rank, communicator, moved] = each;
      return fmt::format("{:>10}{:>10}  rank {} with {} on {}", describe_bytes(moved.sent),
                         describe_bytes(moved.received), rank,
                         name_member(*report_.timeline.selection.job, *communicator, moved.peer),
                         name_communicator(*communicator));
    });
    text_.table("Bytes moved in the whole attempt", fmt::format("{:>10}{:>10}", "sent", "received"),
                rows);
  }

  void write_marks() {
    std::vector<std::string> rows;
    rows.reserve(summary_.marks.size());
    for (const auto& [name, count] : summary_.marks) {
      rows.push_back(fmt::format("{:>9}  {}", count, name));
    }
    text_.table("Marks", fmt::format("{:>9}", "count"), rows);
  }

  void write_processes() {
    std::map<std::pair<const TimelineProcess*, std::string_view>, double> figures;
    for (const auto& [id, measure] : summary_.measures) {
      const TimelineSeries& series = *measure.series;
      if (series.is_polled) {
        figures[{series.process, series.name}] =
            series.is_total ? measure.last - measure.first : measure.maximum;
      }
    }
    const auto figure = [&](const TimelineProcess* process, std::string_view name) {
      return figures[{process, name}];
    };
    const auto cpu_time = [&](const TimelineProcess* process) {
      return figure(process, metric::kUserTime) + figure(process, metric::kKernelTime);
    };
    std::vector<const TimelineProcess*> processes = summary_.processes;
    std::ranges::stable_sort(processes, std::greater(), cpu_time);
    std::vector<std::string> rows;
    for (const TimelineProcess* process : processes) {
      const auto shown = [&](std::string_view name, Unit unit) {
        return figure(process, name) > 0 ? brief_amount(figure(process, name), unit) : "-";
      };
      rows.push_back(fmt::format(
          "{:>9}{:>9}{:>9}{:>10}{:>10}{:>10}{:>9}  {}", shown(metric::kUserTime, Unit::kSeconds),
          shown(metric::kKernelTime, Unit::kSeconds), shown(metric::kRunQueueWait, Unit::kSeconds),
          shown(metric::kResidentMemory, Unit::kBytes), shown(metric::kRead, Unit::kBytes),
          shown(metric::kWritten, Unit::kBytes), process->pid, process->label()));
    }
    text_.table("Processes",
                fmt::format("{:>9}{:>9}{:>9}{:>10}{:>10}{:>10}{:>9}", "user", "kernel", "queued",
                            "memory", "read", "written", "pid"),
                rows);
  }

  void write_measures() {
    std::vector<std::string> counters;
    std::vector<std::string> polled;
    for (const auto& [id, measure] : summary_.measures) {
      const TimelineSeries& series = *measure.series;
      const bool is_counter = series.thread != nullptr || !series.is_polled;
      if (!has_all_ && !is_counter && (series.process != nullptr || !series.is_total)) continue;
      if (!has_all_ && series.device != nullptr) continue;
      std::string owner = series.process != nullptr
                              ? fmt::format("{} {}", series.process->label(), series.process->pid)
                              : series.host;
      if (series.thread != nullptr) {
        owner += fmt::format(", thread {} {}", series.thread->name, series.thread->tid);
      }
      const std::string range =
          series.is_total ? ""
                          : fmt::format(" ({} to {})", brief_amount(measure.minimum, series.unit),
                                        brief_amount(measure.maximum, series.unit));
      (is_counter ? counters : polled)
          .push_back(fmt::format(
              "{:>14}  {}{}: {}",
              brief_amount(measure.last - (series.is_total ? measure.first : 0), series.unit),
              series.name, range, owner));
    }
    text_.table("Counters", fmt::format("{:>14}", "total or last"), counters);
    text_.table("Metrics", fmt::format("{:>14}", "total or last"), polled);
  }

  const Report& report_;
  const Summary& summary_;
  bool has_all_;
  TextTables text_;
};

}  // namespace

std::string report_as_text(const Report& report, bool has_all) {
  return ReportText(report, has_all).write();
}

}  // namespace ringside
