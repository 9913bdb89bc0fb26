// What `ringside doctor --self-test` and its jobs agree on.
#pragma once

namespace ringside::self_test {

// rs-self-test LIBRARY describe
// rs-self-test LIBRARY JOB RANKS GPUS SECONDS
inline constexpr const char* kProgramName = "rs-self-test";

// A job's own lines begin with these, since the libraries may print too.
inline constexpr const char* kResultPrefix = "rs-self-test result: ";
inline constexpr const char* kErrorPrefix = "rs-self-test error: ";
// The error of a job that neither ended nor was killed in time.
inline constexpr const char* kOverrun = "a rank ran out of time";

}  // namespace ringside::self_test
