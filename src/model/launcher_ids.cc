#include "model/launcher_ids.h"

#include <algorithm>

namespace ringside {
namespace {

// `known` is not empty.
const IdentityRecord& nearest_in_time(const std::vector<const IdentityRecord*>& known,
                                      Nanoseconds started) {
  const auto later = std::ranges::lower_bound(known, started, {}, &IdentityRecord::started);
  if (later == known.begin()) return **later;
  const bool is_earlier_nearer =
      later == known.end() || started - later[-1]->started < (*later)->started - started;
  return is_earlier_nearer ? *later[-1] : **later;
}

}  // namespace

std::uint64_t id_in_job(const CommunicatorRecord& communicator, const IdentityRecord& process) {
  return communicator.id + (communicator.witness == Witness::kMpi ? process.launcher : 0);
}

std::uint64_t id_in_job(const ApiRecord& creation, const IdentityRecord& process) {
  const bool is_of_mpi = text_of(creation.name).find("MPI_") != std::string_view::npos;
  return creation.meeting + (is_of_mpi ? process.launcher : 0);
}

void tell_launchers_apart(Processes& processes) {
  std::vector<const IdentityRecord*> known;
  for (const auto& process : processes) {
    if (process->log.identity.launcher != 0) known.push_back(&process->log.identity);
  }
  if (known.empty()) return;
  for (const auto& process : processes) {
    ProcessLog& log = process->log;
    // It has no ring, or had ended before its agent looked.
    if (log.identity.launcher == 0 && process->setting("PMI_RANK")) {
      log.identity.launcher = nearest_in_time(known, log.identity.started).launcher;
    }
    for (CommunicatorRecord& each : log.communicators) each.id = id_in_job(each, log.identity);
    for (ApiRecord& call : log.api_calls) call.meeting = id_in_job(call, log.identity);
  }
}

}  // namespace ringside
