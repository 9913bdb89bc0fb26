#include "report/html/page.h"

#include <fmt/format.h>

#include "base/text.h"
#include "report/html/figures.h"
#include "report/html/page_files.h"
#include "report/profile/brief.h"
#include "report/profile/report_causal.h"
#include "report/text.h"

namespace ringside {
namespace {

constexpr std::size_t kMostFindings = 8;
constexpr std::size_t kMostChanges = 60;
constexpr std::size_t kMostBlamedLinks = 6;

Json verdict_figure(const Report& report) {
  const Verdict& verdict = report.verdict;
  const Diagnosis& diagnosis = verdict.diagnosis;
  Json json = {{"can_tell", verdict.job != nullptr && !verdict.cannot_tell()},
               {"otherwise", describe_no_finding(verdict)}};
  json["findings"] = json["advice"] = Json::array();
  for (const Finding& finding : diagnosis.findings) {
    if (verdict.job == nullptr || json["findings"].size() == kMostFindings) break;
    json["findings"].push_back({{"heading", finding.title()},
                                {"kind", name_of(finding.kind)},
                                {"summary", finding.summary},
                                {"rows", describe_finding(*verdict.job, finding)},
                                {"slow", finding.slowness.has_value()}});
  }
  json["more"] = diagnosis.findings.size() - json["findings"].size();
  for (const Advice& advice : diagnosis.advice) json["advice"].push_back(advice.summary);
  std::vector<std::string> notes = diagnosis.notes;
  for (const std::string& note : report.timeline.notes) {
    if (std::ranges::find(notes, note) == notes.end()) notes.push_back(note);
  }
  json["notes"] = notes;
  return json;
}

std::vector<std::string> facts_of(const Report& report) {
  const Selection& selection = report.timeline.selection;
  std::set<std::string_view> hosts;
  for (const TimelineProcess* process : report.summary.processes) hosts.insert(process->host);
  std::vector<std::string> facts;
  if (const Job* job = selection.job; job != nullptr && !job->ranks.empty()) {
    for (const Rank& rank : job->ranks) hosts.insert(rank.process->host);
    facts = {counted(job->ranks.size(), "rank") + " on " + counted(hosts.size(), "host"),
             job->ranks[0].process->library_release};
    if (job->running) facts.emplace_back("still running");
  } else {
    facts = {counted(hosts.size(), "host")};
  }
  facts.push_back(brief_time(report.duration()));
  if (selection.attempts > 1) {
    facts.push_back(fmt::format("attempt {} of {}", selection.attempt, selection.attempts));
  }
  return facts;
}

Json changes_figure(RunComparison comparison) {
  const auto shorten = [](auto& list, std::size_t most) {
    list.resize(std::min(list.size(), most));
  };
  shorten(comparison.changes, kMostChanges);
  shorten(comparison.setup, kMostChanges);
  shorten(comparison.new_findings, kMostFindings);
  shorten(comparison.gone_findings, kMostFindings);
  return comparison_as_json(comparison);
}

// Without a "<", no name can end the script element or begin a comment in it.
std::string as_script_data(const Json& json) {
  std::string text;
  for (const char letter : json_text(json, -1)) {
    letter == '<' ? text += "\\u003c" : text += letter;
  }
  return text;
}

std::string as_element_text(std::string words) {
  std::string text;
  for (const char letter : valid_utf8(std::move(words))) {
    letter == '<' ? text += "&lt;" : letter == '&' ? text += "&amp;" : text += letter;
  }
  return text;
}

}  // namespace

Blame::Blame(const Verdict& verdict) {
  const auto add_link = [&](RankIndex sender, RankIndex receiver, std::string trouble) {
    const auto is_same = [&](const BlamedLink& link) {
      return link.sender == sender && link.receiver == receiver;
    };
    if (links.size() < kMostBlamedLinks && std::ranges::none_of(links, is_same)) {
      links.push_back({sender, receiver, std::move(trouble)});
    }
  };
  for (const Finding& finding : verdict.diagnosis.findings) {
    for (const int number : finding.culprit_numbers(*verdict.job)) culprits.insert(number);
    for (const StalledLink& link : finding.links) add_link(link.sender, link.receiver, "stalled");
    if (!finding.slowness) continue;
    for (const SlowLink& link : finding.slowness->links) {
      add_link(link.sender, link.receiver,
               fmt::format("{:.3g} times slower than its like", link.usual_rate / link.rate));
    }
  }
}

std::string report_as_html(const Report& report, const RankProfiles& profiles,
                           const std::optional<RunComparison>& comparison,
                           const std::string& title) {
  const Blame blame(report.verdict);
  Json data = {{"title", title},
               {"facts", facts_of(report)},
               {"verdict", verdict_figure(report)},
               {"pace", pace_summary_as_json(report)},
               {"baseline", comparison ? changes_figure(*comparison) : Json()},
               {"waits", waits_figure(report.verdict)},
               {"causal", causal_as_json(report.causal)},
               {"lateness", lateness_figure(report, blame)},
               {"calls", calls_figure(report)},
               {"charts", bandwidth_figure(report)},
               {"traffic", traffic_figure(report, blame)},
               {"overlap", overlap_figure(report, profiles, blame)},
               {"flames", flames_figure(profiles, blame)},
               {"topology", topology_figure(report, blame)},
               {"cost", cost_as_json(report.timeline.cost)}};
  data["cost"]["losses"] = report.timeline.cost.describe_losses();
  return fmt::format(fmt::runtime(page_frame()), fmt::arg("style", page_style()),
                     fmt::arg("script", page_script()), fmt::arg("data", as_script_data(data)),
                     fmt::arg("verdict", as_element_text(verdict_as_text(report.verdict))));
}

}  // namespace ringside
