#include "analysis/phrases.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.h"

namespace ringside {

namespace {

// The first of the ranks, as a user would look for its output.
std::string name_process(const Job& job, const std::vector<RankIndex>& ranks) {
  const RankIndex first = ranks.empty() ? 0 : ranks[0];
  const Process& process = *job.ranks[first].process;
  return process.pid != 0 && !process.host.empty()
             ? fmt::format("pid {} on {}", process.pid, process.host)
             : list_ranks(job, {first});
}

// All rooted calls of an intercommunicator are uneven, whichever function has made them.
bool has_counts_per_rank(const Communicator& communicator, const CallReference& call) {
  return call.is_uneven && communicator.kind() != CommunicatorKind::kInter;
}

std::string name_function(const Communicator& communicator, const CallReference& call) {
  const Function function = call.arguments.function;
  const bool has_suffix =
      communicator.library().names_uneven_calls && has_counts_per_rank(communicator, call) &&
      is_among<Function::kGather, Function::kScatter, Function::kAllGather, Function::kAllToAll>(
          function);
  return std::string(name_of(function)) + (has_suffix ? "v" : "");
}

}  // namespace

std::string name_member(const Job& job, const Communicator& communicator, int member) {
  if (member < 0) return "all others";
  const std::optional<int> rank = world_rank(job, communicator, member);
  return rank ? fmt::format("rank {}", *rank) : fmt::format("member {}", member);
}

CallReference refer_to(const Operation& call) {
  CallReference reference{call.communicator, call.sequence, call.signature(), std::nullopt};
  reference.arguments.function = call.function;
  if (is_point_to_point(call.function) && call.peer >= 0) reference.peer = call.peer;
  if (call.given_reduction != Reduction::kUnknown) {
    reference.arguments.reduction = call.given_reduction;
  }
  reference.is_message = call.is_message();
  if (reference.is_message && call.detail >= 0) reference.tag = call.detail;
  reference.is_uneven = call.uneven;
  reference.site = {call.member->process, call.site};
  return reference;
}

void conclude(const Job& job, Finding& finding, const Rule* rule, std::string summary,
              std::string_view first, std::string_view second) {
  const std::vector<RankIndex>& ranks = finding.culprits;
  const Process& process = *job.ranks[ranks.empty() ? 0 : ranks[0]].process;
  finding.rule = rule;
  finding.kind = rule->kind;
  finding.summary = std::move(summary);
  finding.next = fmt::format(
      fmt::runtime(rule->advice != nullptr ? rule->advice : entry_for(kKinds, rule->kind).advice),
      first, second, fmt::arg("ranks", list_ranks(job, ranks)),
      fmt::arg("process", name_process(job, ranks)),
      fmt::arg("host", process.host.empty() ? "its node" : process.host),
      fmt::arg("library", process.library->name), fmt::arg("it", inflect(ranks, "it", "them")),
      fmt::arg("has", inflect(ranks, "has", "have")),
      fmt::arg("does", inflect(ranks, "does", "do")),
      fmt::arg("takes", inflect(ranks, "takes", "take")));
}

std::string list_ranks(const Job& job, const std::vector<RankIndex>& ranks) {
  return describe_ranks(job.numbers_of(ranks));
}

std::string whereabouts(const Rank& rank) {
  const Process& process = *rank.process;
  std::vector<std::string> parts;
  if (!process.host.empty()) parts.push_back(process.host);
  if (process.pid != 0) parts.push_back(fmt::format("pid {}", process.pid));
  if (!rank.bus_id.empty()) parts.push_back("GPU " + rank.bus_id);
  return parts.empty() ? "" : fmt::format("({})", fmt::join(parts, ", "));
}

std::string introduce(const Job& job, const std::vector<RankIndex>& ranks) {
  const Process& first = *job.ranks[ranks.front()].process;
  if (ranks.size() == 1) {
    return std::string(trim(list_ranks(job, ranks) + " " + whereabouts(job.ranks[ranks[0]])));
  }
  const bool one_host = std::ranges::all_of(
      ranks, [&](RankIndex rank) { return job.ranks[rank].process->host == first.host; });
  return one_host && !first.host.empty()
             ? fmt::format("{} ({})", list_ranks(job, ranks), first.host)
             : list_ranks(job, ranks);
}

std::string name_communicator(const Communicator& communicator) {
  if (communicator.is_placeholder()) return "an unknown communicator";
  const char* kind = name_of(communicator.kind());
  if (!communicator.name.empty()) return fmt::format("{} \"{}\"", kind, communicator.name);
  return fmt::format("{} {:#x}", kind, communicator.id);
}

std::string name_call(const Job& job, const CallReference& call) {
  const Communicator& communicator = job.communicators[call.communicator];
  if (communicator.is_rendezvous()) return communicator.name;
  std::string text = name_function(communicator, call);
  if (call.sequence != 0) text += fmt::format(" #{}", call.sequence);
  if (call.peer) {
    text += is_outgoing(call.arguments.function) ? " to " : " from ";
    text += name_member(job, communicator, *call.peer);
  } else if (call.is_message && job.is_watched()) {
    text += " from any rank";
  }
  if (call.tag) text += fmt::format(" with tag {}", *call.tag);
  return text;
}

std::string locate_call(const Job& job, const CallReference& call) {
  const Communicator& communicator = job.communicators[call.communicator];
  if (call.arguments.function == Function::kManagement) {
    const Member* parent = communicator.parent;
    const BlockingCall* made = communicator.members.front().joining_call;
    if (made != nullptr && made->waits_for_keys()) {
      return fmt::format("{} for {}", communicator.name, made->keys);
    }
    if (parent == nullptr) return communicator.name;
    return fmt::format("{} on {}", communicator.name,
                       name_communicator(job.communicators[parent->communicator]));
  }
  if (communicator.is_rendezvous()) {
    const BlockingCall* made = communicator.members.front().joining_call;
    const bool has_group = made != nullptr && !made->group.empty();
    return fmt::format("{} of {}{}", communicator.name, counted(communicator.size, "rank"),
                       has_group ? fmt::format(" for \"{}\"", made->group) : "");
  }
  if (communicator.is_placeholder()) return name_call(job, call);
  return fmt::format("{} on {}", name_call(job, call), name_communicator(communicator));
}

std::string describe_xid(std::uint32_t xid) {
  const std::string_view meaning = meaning_of_xid(xid);
  return fmt::format("Xid {}{}{}", xid, meaning.empty() ? "" : ": ", meaning);
}

std::string describe_payload(const CallReference& call) {
  const Signature& arguments = call.arguments;
  if (arguments.datatype == DataType::kBytes) return describe_bytes(arguments.count);
  if (arguments.datatype == DataType::kUnknown) return counted(arguments.count, "element");
  return fmt::format("{} of {}", describe_bytes(arguments.count * size_of(arguments.datatype)),
                     name_of(arguments.datatype));
}

std::string describe_arguments(const Job& job, const CallReference& call) {
  const Signature& arguments = call.arguments;
  if (arguments.function == Function::kUnknown) return "a collective that Ringside does not know";
  const Communicator& communicator = job.communicators[call.communicator];
  std::string text = name_function(communicator, call);
  if (communicator.is_placeholder()) return text;
  if (call.is_uneven) {
    if (has_counts_per_rank(communicator, call)) text += " with a count per rank";
  } else if (arguments.datatype != DataType::kBytes &&
             !(is_one_sided(arguments.function) && arguments.count == 0)) {
    text += arguments.datatype == DataType::kUnknown
                ? " of " + counted(arguments.count, "element")
                : fmt::format(" of {} {} ({})", arguments.count, name_of(arguments.datatype),
                              describe_bytes(arguments.count * size_of(arguments.datatype)));
  } else if (has_payload(arguments.function)) {
    text += " of " + counted(arguments.count, "byte");
  }
  if (arguments.reduction != Reduction::kUnknown) {
    text += fmt::format(", {}", name_of(arguments.reduction));
  }
  if (has_root(arguments.function) && arguments.root >= 0) {
    text += fmt::format(", root {}", arguments.root);
    const std::optional<int> rank = world_rank(job, communicator, arguments.root);
    if (rank && *rank != arguments.root) text += fmt::format(" (world rank {})", *rank);
  }
  return text;
}

std::string name_adapter_owners(const Job& job, const std::vector<RankIndex>& senders,
                                std::vector<RankIndex> relays) {
  sort_unique(relays);
  if (relays == senders) return list_ranks(job, senders);
  return fmt::format("{}, which {} for {} (PXN)", list_ranks(job, relays),
                     inflect(relays, "sends", "send"), list_ranks(job, senders));
}

std::string describe_error(const Process& process, const BlockingCall& error) {
  std::string text = error.name;
  if (const std::string site = Site{&process, error.site}.describe(); !site.empty()) {
    text += " at " + site;
  }
  if (error.action == ApiAction::kEndJob) return fmt::format("{} with code {}", text, error.result);
  const std::string_view message = trim(error.message);
  return message.empty() ? fmt::format("{} gave error {}", text, error.result)
                         : fmt::format("{} gave {}", text, message);
}

std::optional<int> world_rank(const Job& job, const Communicator& communicator, int member) {
  if (const Member* known = communicator.find(member)) return job.ranks[known->rank].number;
  return job.is_world(communicator) && member >= 0 && member < communicator.size
             ? std::optional(member)
             : std::nullopt;
}

const char* inflect(const std::vector<RankIndex>& ranks, const char* one, const char* several) {
  return ranks.size() == 1 ? one : several;
}

std::vector<RankIndex> minority_of(const std::vector<Side>& sides) {
  std::size_t largest = 0;
  for (const Side& side : sides) largest = std::max(largest, side.ranks.size());
  const auto is_largest = [&](const Side& side) { return side.ranks.size() == largest; };
  const bool has_majority = sides.size() > 1 && std::ranges::count_if(sides, is_largest) == 1;
  std::vector<RankIndex> minority;
  for (const Side& side : sides) {
    if (!has_majority || !is_largest(side)) {
      minority.insert(minority.end(), side.ranks.begin(), side.ranks.end());
    }
  }
  sort_unique(minority);
  return minority;
}

}  // namespace ringside
