// When and how a process's GPU activity is traced. Waiting tells more of the job: Python loads HIP
// before the library of PyTorch that has torch.profiler.
#pragma once

namespace ringside::rocprofiler {

// Which have registered their table. HIP does so at its first call, and HSA as it opens the GPUs.
// Other tables come as soon as a library with kernels is loaded.
struct Runtimes {
  bool hip = false;
  bool hsa = false;
};

bool is_time_to_choose(Runtimes registered);

// Starts one of AMD's two tracing libraries, unless nothing is recorded or the job has a profiler
// that would suffer.
void choose_tracer(const char* register_path);

}  // namespace ringside::rocprofiler
