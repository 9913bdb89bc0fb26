#include "analysis/setup/advice.h"

#include <fmt/format.h>

#include <set>

#include "analysis/phrases.h"
#include "analysis/setup/adviser.h"
#include "topology/advice/remarks.h"

namespace ringside {

Adviser::Adviser(const JobSetup& job_setup)
    : setup(job_setup), job(job_setup.job()), needs_network_(job.ranks.size()) {
  std::set<std::string_view> hosts;
  for (const JobNode& node : setup.nodes()) hosts.insert(node.host);
  hosts_ = hosts.size();
  for (const Communicator& communicator : job.communicators) {
    const Member& first = communicator.members.front();
    const auto is_elsewhere = [&](const Member& member) {
      return member.process->host != first.process->host;
    };
    // The library counts an NVLink domain as one node.
    if (!communicator.library().uses_gpus || first.nodes == 1 ||
        std::ranges::none_of(communicator.members, is_elsewhere)) {
      continue;
    }
    for (const Member& member : communicator.members) needs_network_[member.rank] = true;
  }
}

void Adviser::add(const char* kind, Subject subject, const std::vector<RankIndex>& ranks,
                  const std::string& text, const std::string& remedy, const std::string& example) {
  const auto [place, is_new] = entry_of_.try_emplace(kind + text + remedy, entries_.size());
  if (is_new) entries_.push_back({kind, subject, text, remedy, example, {}});
  std::vector<RankIndex>& all = entries_[place->second].ranks;
  all.insert(all.end(), ranks.begin(), ranks.end());
}

std::string Adviser::describe_hosts(const std::vector<RankIndex>& ranks) const {
  std::set<std::string_view> seen;
  std::vector<std::string> names;
  for (const RankIndex rank : ranks) {
    const std::string& host = process_of(rank).host;
    if (seen.insert(host).second) names.push_back(host);
  }
  if (names.size() > 2 && names.size() == hosts_) return fmt::format("all {} hosts", hosts_);
  return topology::describe_names(names);
}

void Adviser::append_to(std::vector<Advice>& advice) const {
  constexpr int kMostOfAKind = 4;
  std::map<std::string_view, int> count_of;
  std::map<std::string_view, std::size_t> last_of;
  for (Entry entry : entries_) {
    sort_unique(entry.ranks);
    const int count = ++count_of[entry.kind];
    if (count > kMostOfAKind) {
      Advice& last = advice[last_of[entry.kind]];
      last.ranks.insert(last.ranks.end(), entry.ranks.begin(), entry.ranks.end());
      continue;
    }
    const std::string subject = entry.subject == Subject::kHosts
                                    ? fmt::format("on {},", describe_hosts(entry.ranks))
                                    : introduce(job, entry.ranks);
    last_of[entry.kind] = advice.size();
    advice.push_back({entry.kind,
                      fmt::format("{} {}{}; {}", subject, entry.text, entry.example, entry.remedy),
                      entry.ranks});
  }
  for (const auto& [kind, count] : count_of) {
    if (count <= kMostOfAKind) continue;
    Advice& last = advice[last_of[kind]];
    sort_unique(last.ranks);
    last.summary += fmt::format(" (and {} more like this)", count - kMostOfAKind);
  }
}

std::string cite(const LibrarySetting& setting) {
  return fmt::format("{}={} ({}{})", setting.name, setting.value,
                     setting.file.empty() ? "a variable" : "from ", setting.file);
}

std::string cite(const Process& process, std::string_view name) {
  for (const LibrarySetting& setting : library_settings_of(process)) {
    if (setting.name == name) return cite(setting);
  }
  return fmt::format("no {}", name);
}

void advise_on_setup(const Job& job, std::vector<Advice>& advice) {
  const JobSetup setup(job);
  if (setup.nodes().empty()) return;
  Adviser adviser(setup);
  advise_on_sockets(adviser);
  advise_on_logged_networks(adviser);
  advise_on_paths(adviser);
  advise_on_cpus(adviser);
  advise_on_differences(adviser);
  adviser.append_to(advice);
}

}  // namespace ringside
