// MPICH's launcher gives its jobs no id, so the probe gives all of them the same communicators. The
// agent sees which launcher a process has, and that makes their ids differ.
#pragma once

#include "model/creations.h"

namespace ringside {

std::uint64_t id_in_job(const CommunicatorRecord& communicator, const IdentityRecord& process);
// The same for the meeting of a creation.
std::uint64_t id_in_job(const ApiRecord& creation, const IdentityRecord& process);

// Gives them those ids. They are in the order of their starts.
void tell_launchers_apart(Processes& processes);

}  // namespace ringside
