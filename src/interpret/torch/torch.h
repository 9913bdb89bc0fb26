// Interprets what the probe records of PyTorch. Its calls are on the host, in the same rows as
// MPI's.
#pragma once

#include "model/process.h"

namespace ringside::torch {

inline constexpr Library kGloo{
    .name = "Gloo",
    .matches_by_tag = true,
    .finishes_after_closing = true,
    .against_deadlock =
        "make every rank issue these calls in the same order, or post them together with "
        "batch_isend_irecv",
    .if_unexplained = "check the network; nothing recorded tells the ranks apart"};

}  // namespace ringside::torch
