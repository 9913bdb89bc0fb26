// Interprets what the probe records of MPI.
#pragma once

#include <span>

#include "model/builder.h"
#include "storage/log.h"

namespace ringside::mpi {

inline constexpr Library kLibrary{
    .name = "MPI",
    .matches_by_tag = true,
    .has_typed_messages = true,
    .finishes_after_closing = true,
    .names_uneven_calls = true,
    .unrecorded_waits = "in a loop that works between its tests, or in an independent file call",
    .against_deadlock =
        "make every rank issue these calls in the same order, or use MPI_Sendrecv or nonblocking "
        "calls",
    .if_unexplained =
        "check the network, and the file system if the call is on a file; nothing recorded tells "
        "the ranks apart",
    .if_left =
        "look for a loop that ends earlier on some ranks, such as over an uneven data set, or for "
        "an exception or error that led to MPI_Finalize"};

// A row has the start of the thread's wait for the call as that of its kernel, and the start of its
// polling as the last movement of its proxy.
void find_state(const CallRecord& call, Operation& operation);

// A buffered send returns at once. While its buffer is being detached, it counts as a request that
// is waited for. `operations` are those of the log's calls, in their order.
void reopen_awaited_sends(const ProcessLog& log, std::span<Operation> operations);

// A process of MPICH whose launcher was not seen gets that of the one that started nearest in time.
void infer_launchers(std::span<ProcessLog* const> logs);

}  // namespace ringside::mpi
