// Interprets what the probe records of NCCL and RCCL.
#pragma once

#include <span>
#include <string>

#include "model/builder.h"
#include "storage/log.h"

namespace ringside::nccl {

inline constexpr Library kLibrary{.name = "NCCL", .uses_gpus = true};

// "NCCL 2.28.9"
std::string describe_release(const IdentityRecord& identity);
void describe_membership(const CommunicatorRecord& row, const ProcessLog& log,
                         Membership& membership);
BlockingCall::Awaits awaited_by(const ApiRecord& call, const IdentityRecord& identity);

Transfer transfer_of(const ProxyRecord& operation);

// Gives each process its transfers and the speeds of its links, whichever process's proxy ran them.
// `logs` and `builders` are in the same order.
void add_transfers(std::span<ProcessLog* const> logs, std::span<ProcessBuilder> builders);

// Finds the states of the operations that run on a GPU, and puts all in the order in which the GPU
// gets them. `has_device_events` says that calls which expect such events do get them.
void find_states(const ProcessLog& log, bool has_device_events, ProcessBuilder& builder);

}  // namespace ringside::nccl
