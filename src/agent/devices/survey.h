// What `ringside doctor` says of the GPUs and their libraries.
#pragma once

#include <string>

namespace ringside::devices {

struct Survey {
  // "2 GPUs through NVML, without links sent"; empty if none answered.
  std::string found;
  std::string problem;
};

// Reads each GPU once, and gives up on a driver that does not answer.
Survey survey();

struct RocprofilerSurvey {
  bool is_known = false;
  std::string description;
};

// Checks the ROCm in Python's packages, or else the machine's own. The job's may be yet another.
RocprofilerSurvey survey_rocprofiler();

}  // namespace ringside::devices
