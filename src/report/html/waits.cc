#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analysis/phrases.h"
#include "base/text.h"
#include "report/html/figures.h"

namespace ringside {
namespace {

std::string describe_state(const Job& job, const WaitGroup& group) {
  if (group.departed) {
    const Process& process = *job.ranks[group.ranks[0]].process;
    if (group.ranks.size() > 1) return "have ended, or left";
    return process.ended != 0 ? describe_wait_status(process.wait_status) : "has left";
  }
  if (!group.call) return "in no call";
  if (group.is_one_call) return "in " + locate_call(job, *group.call);
  const auto names = transformed(group.functions, [](Function each) { return name_of(each); });
  const std::string functions = fmt::format("{}", fmt::join(names, " or "));
  const Communicator& first = job.communicators[group.communicators[0]];
  if (group.communicators.size() == 1) {
    return fmt::format("in {} on {}", functions, name_communicator(first));
  }
  const bool share_name =
      !first.name.empty() && std::ranges::all_of(group.communicators, [&](CommunicatorIndex index) {
        return job.communicators[index].name == first.name;
      });
  return fmt::format("in {} on {}{}", functions,
                     counted(group.communicators.size(), "communicator"),
                     share_name ? fmt::format(" \"{}\"", first.name) : "");
}

// The groups with a rank whose data does not reach one of this group's.
std::set<int> stalled_senders(const Diagnosis& diagnosis, const WaitGroup& group) {
  std::set<int> senders;
  for (const Finding& finding : diagnosis.findings) {
    for (const StalledLink& link : finding.links) {
      if (!std::ranges::binary_search(group.ranks, link.receiver)) continue;
      for (int index = 0; index < std::ssize(diagnosis.waits); ++index) {
        if (std::ranges::binary_search(diagnosis.waits[index].ranks, link.sender)) {
          senders.insert(index);
        }
      }
    }
  }
  return senders;
}

}  // namespace

Json waits_figure(const Verdict& verdict) {
  return transformed(verdict.diagnosis.waits, [&](const WaitGroup& group) -> Json {
    return {{"ranks", list_ranks(*verdict.job, group.ranks)},
            {"count", group.ranks.size()},
            {"state", describe_state(*verdict.job, group)},
            {"site", group.is_one_call ? group.call->site.describe() : ""},
            {"distance", group.distance},
            {"is_culprit", group.is_culprit},
            {"awaited", group.awaited},
            {"stalled", stalled_senders(verdict.diagnosis, group)}};
  });
}

}  // namespace ringside
