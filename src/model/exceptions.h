// The exceptions of a rank's Python.
#pragma once

#include "model/job.h"

namespace ringside {

// The exception that ended the rank's program; or else the latest that it caught while it was
// communicating, more often than the other ranks did. Null if there is none.
const RaisedException* telling_exception(const Job& job, const Rank& rank);

// `ValueError: no label, at check (train.py:12)`
std::string describe_exception(const RaisedException& exception);

}  // namespace ringside
