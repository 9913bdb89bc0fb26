#include "diagnosis/phrases.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/text.h"

namespace ringside {

std::string name_member(const Job& job, const Communicator& communicator, int member) {
  if (member < 0) return "all others";
  const std::optional<int> rank = world_rank(job, communicator, member);
  return rank ? fmt::format("rank {}", *rank) : fmt::format("member {}", member);
}

CallReference refer_to(const Call& call, std::uint64_t position) {
  const CallRecord& record = *call.record;
  CallReference reference{call.seat.communicator, position, record.signature(), std::nullopt};
  reference.arguments.function = record.function;
  if (is_point_to_point(record.function) && record.peer >= 0) reference.peer = record.peer;
  if (record.given_reduction != Reduction::kUnknown) {
    reference.arguments.reduction = record.given_reduction;
  }
  reference.is_message = record.on_host != 0 && is_point_to_point(record.function);
  if (reference.is_message && record.detail >= 0) reference.tag = record.detail;
  reference.is_uneven = record.uneven != 0;
  reference.site = {&call.seat.member->process->log, record.site};
  return reference;
}

std::string list_ranks(const Job& job, const std::vector<RankIndex>& ranks) {
  return describe_ranks(job.numbers_of(ranks));
}

std::string whereabouts(const Rank& rank) {
  const IdentityRecord& identity = rank.process->log.identity;
  return fmt::format("({}, pid {}{}{})", identity.host, identity.pid,
                     rank.bus_id.empty() ? "" : ", GPU ", rank.bus_id);
}

std::string introduce(const Job& job, const std::vector<RankIndex>& ranks) {
  const IdentityRecord& first = job.ranks[ranks.front()].process->log.identity;
  if (ranks.size() == 1) return list_ranks(job, ranks) + " " + whereabouts(job.ranks[ranks[0]]);
  const bool one_host = std::all_of(ranks.begin(), ranks.end(), [&](RankIndex rank) {
    return job.ranks[rank].process->log.identity.host == first.host;
  });
  return one_host ? fmt::format("{} ({})", list_ranks(job, ranks), first.host)
                  : list_ranks(job, ranks);
}

std::string name_communicator(const Communicator& communicator) {
  if (!communicator.name.empty()) return fmt::format("communicator \"{}\"", communicator.name);
  return fmt::format("communicator {:#x}", communicator.id);
}

std::string name_call(const Job& job, const CallReference& call) {
  const Communicator& communicator = job.communicators[call.communicator];
  if (communicator.witness() == Witness::kForming) return communicator.name;
  std::string text = name_of(call.arguments.function);
  if (call.position != 0) text += fmt::format(" #{}", call.position);
  if (call.peer) {
    text += is_outgoing(call.arguments.function) ? " to " : " from ";
    text += name_member(job, communicator, *call.peer);
  } else if (call.is_message) {
    text += " from any rank";
  }
  if (call.tag) text += fmt::format(" with tag {}", *call.tag);
  return text;
}

std::string locate_call(const Job& job, const CallReference& call) {
  const Communicator& communicator = job.communicators[call.communicator];
  if (call.arguments.function == Function::kManagement) {
    const Seat* parent = job.parent_of(communicator);
    if (parent == nullptr) return communicator.name;
    return fmt::format("{} on {}", communicator.name,
                       name_communicator(job.communicators[parent->communicator]));
  }
  if (communicator.witness() == Witness::kForming) {
    return fmt::format("{} of {}", communicator.name, counted(communicator.size, "rank"));
  }
  return fmt::format("{} on {}", name_call(job, call), name_communicator(communicator));
}

std::string describe_payload(const CallReference& call) {
  const Signature& arguments = call.arguments;
  if (arguments.datatype == DataType::kBytes) return describe_bytes(arguments.count);
  return fmt::format("{} of {}", describe_bytes(arguments.count * size_of(arguments.datatype)),
                     name_of(arguments.datatype));
}

std::string describe_arguments(const Job& job, const CallReference& call) {
  const Signature& arguments = call.arguments;
  if (arguments.function == Function::kUnknown) return "a collective that Ringside does not know";
  std::string text = name_of(arguments.function);
  if (call.is_uneven) {
    text += " with a count per rank";
  } else if (arguments.datatype != DataType::kBytes &&
             !(is_one_sided(arguments.function) && arguments.count == 0)) {
    text += fmt::format(" of {} {} ({})", arguments.count, name_of(arguments.datatype),
                        describe_bytes(arguments.count * size_of(arguments.datatype)));
  } else if (!is_among<Function::kBarrier, Function::kCreation, Function::kManagement,
                       Function::kSignal, Function::kWaitSignal>(arguments.function)) {
    text += " of " + counted(arguments.count, "byte");
  }
  if (arguments.reduction != Reduction::kUnknown) {
    text += fmt::format(", {}", name_of(arguments.reduction));
  }
  if (has_root(arguments.function)) {
    text += fmt::format(", root {}", arguments.root);
    const std::optional<int> rank =
        world_rank(job, job.communicators[call.communicator], arguments.root);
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

std::string describe_error(const Process& process, const ApiRecord& error) {
  std::string text(text_of(error.name));
  if (const std::string site = Site{&process.log, error.site}.describe(); !site.empty()) {
    text += " at " + site;
  }
  if (error.action == ApiAction::kEndJob) return fmt::format("{} with code {}", text, error.result);
  const std::string_view message = trim(text_of(error.message));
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

void sort_unique(std::vector<RankIndex>& ranks) {
  std::sort(ranks.begin(), ranks.end());
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
}

std::vector<RankIndex> minority_of(const std::vector<Side>& sides) {
  std::size_t largest = 0;
  for (const Side& side : sides) largest = std::max(largest, side.ranks.size());
  const auto is_largest = [&](const Side& side) { return side.ranks.size() == largest; };
  const bool has_majority =
      sides.size() > 1 && std::count_if(sides.begin(), sides.end(), is_largest) == 1;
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
