#include "diagnosis/phrases.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/text.h"

namespace ringside {
namespace {

std::string name_member(const Job& job, const Communicator& communicator, int member) {
  const std::optional<int> rank = world_rank(job, communicator, member);
  return rank ? fmt::format("rank {}", *rank) : fmt::format("member {}", member);
}

}  // namespace

CallReference refer_to(const Call& call, std::uint64_t position) {
  const CallRecord& record = *call.record;
  CallReference reference{call.seat.communicator, position, record.signature(), std::nullopt};
  reference.arguments.function = record.function;
  if (is_point_to_point(record.function) && record.peer >= 0) reference.peer = record.peer;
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
  std::string text = name_of(call.arguments.function);
  if (call.position != 0) text += fmt::format(" #{}", call.position);
  if (call.peer) {
    text += call.arguments.function == Function::kSend ? " to " : " from ";
    text += name_member(job, job.communicators[call.communicator], *call.peer);
  }
  return text;
}

std::string locate_call(const Job& job, const CallReference& call) {
  return fmt::format("{} on {}", name_call(job, call),
                     name_communicator(job.communicators[call.communicator]));
}

std::string describe_payload(const CallReference& call) {
  const Signature& arguments = call.arguments;
  return fmt::format("{} of {}", describe_bytes(arguments.count * size_of(arguments.datatype)),
                     name_of(arguments.datatype));
}

std::string describe_arguments(const Job& job, const CallReference& call) {
  const Signature& arguments = call.arguments;
  if (arguments.function == Function::kUnknown) return "a collective that Ringside does not know";
  std::string text = fmt::format("{} of {} {} ({})", name_of(arguments.function), arguments.count,
                                 name_of(arguments.datatype),
                                 describe_bytes(arguments.count * size_of(arguments.datatype)));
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

std::optional<int> world_rank(const Job& job, const Communicator& communicator, int member) {
  if (const Member* known = communicator.find(member)) return job.ranks[known->rank].number;
  const bool is_world = communicator.size == job.world_size &&
                        std::all_of(communicator.members.begin(), communicator.members.end(),
                                    [&](const Member& other) {
                                      return job.ranks[other.rank].number == other.number;
                                    });
  return is_world && member >= 0 && member < communicator.size ? std::optional(member)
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
