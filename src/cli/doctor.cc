#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "agent/devices/survey.h"
#include "base/machine.h"
#include "base/rocm.h"
#include "base/text.h"
#include "cli/commands.h"
#include "inspect/abilities.h"
#include "launch/cupti_setup.h"
#include "launch/job_environment.h"

namespace ringside {
namespace {

constexpr std::string_view kYes = "yes";
constexpr std::string_view kPartly = "partly";
constexpr std::string_view kNo = "no";

struct Check {
  const char* subject;
  std::string_view works;
  std::string detail;
  std::string remedy = {};
};

bool is_there(const char* path) { return access(path, F_OK) == 0; }

Check check_recording() try {
  const ProbeLibraries libraries = find_probe_libraries();
  for (const Path& library : {libraries.plugin, libraries.host}) {
    if (dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL) == nullptr) {
      throw std::runtime_error(dlerror());
    }
  }
  const char* root = node_local_root();
  if (root == nullptr) {
    return {"recording", kNo, "/dev/shm, /tmp and /var/tmp are full or read-only",
            "free 16 MiB per rank in /tmp"};
  }
  return {"recording", kYes, fmt::format("the probe loads, and its buffers go to {}", root)};
} catch (const std::runtime_error& error) {
  return {"recording", kNo, error.what(), "install Ringside again, with its lib folder beside bin"};
}

Check check_collectives() {
  constexpr int kFirstWithProfiler = 22300;
  for (const char* name : {"libnccl.so.2", "librccl.so.1"}) {
    void* library = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
    const auto get_version = reinterpret_cast<int (*)(int*)>(
        library != nullptr ? dlsym(library, "ncclGetVersion") : nullptr);
    int version = 0;
    if (get_version == nullptr || get_version(&version) != 0) continue;
    const std::string found = fmt::format("{} is version {}.{}.{}", name, version / 10000,
                                          version / 100 % 100, version % 100);
    if (version < kFirstWithProfiler) {
      return {"collectives", kPartly, found + ", whose calls are seen to begin but not to end",
              "use version 2.23 or later; a job that brings its own may have it"};
    }
    return {"collectives", kYes, found};
  }
  return {"collectives", kPartly, "neither NCCL nor RCCL is on the library path",
          "none if the job brings its own, as PyTorch does"};
}

Check check_mpi() {
  const std::string_view built = RINGSIDE_MPI_FAMILIES;
  const bool has_open_mpi = built.find("open_mpi") != std::string_view::npos;
  const bool has_mpich = built.find("mpich") != std::string_view::npos;
  if (has_open_mpi && has_mpich) {
    return {"MPI", kYes, "Open MPI, MPICH with its relatives, and MPI 5's standard ABI"};
  }
  return {"MPI", has_open_mpi || has_mpich ? kPartly : kNo,
          has_open_mpi ? "Open MPI only"
                       : (has_mpich ? "MPICH and its relatives only" : "it was built without MPI"),
          "build Ringside where pkg-config finds ompi-c or mpich, whichever the job uses"};
}

Check check_gpu() {
  if (is_there("/dev/kfd")) return {"GPU", kYes, "AMD's driver is there"};
  if (is_there("/dev/nvidiactl")) return {"GPU", kYes, "NVIDIA's driver is there"};
  return {"GPU", kNo, "there is no GPU driver",
          "none is needed to profile the host; give a container the node's GPUs"};
}

Check check_cuda_activity() try {
  constexpr const char* kSubject = "CUDA activity";
  if (!has_nvidia_driver()) {
    return {kSubject, kNo, "libcuda.so.1 is not found", "none without an NVIDIA GPU"};
  }
  if (const std::string other = other_cuda_tool(); !other.empty()) {
    return {kSubject, kNo, "the driver starts another tool, " + other,
            fmt::format("unset {}", kCudaInjectionVariable)};
  }
  const CuptiStatus cupti =
      examine_cupti(find_probe_libraries().host.parent_path() / kCuptiBackEndName);
  if (cupti.is_usable) return {kSubject, kYes, cupti.description};
  return {kSubject, kPartly, cupti.description,
          "none if the job brings the CUPTI of CUDA 12 or 13, as PyTorch does"};
} catch (const std::runtime_error& error) {
  return {"CUDA activity", kNo, error.what(), "install Ringside again"};
}

Check check_hip_activity() {
  constexpr const char* kSubject = "HIP activity";
  if (!job_may_use_rocm()) {
    return {kSubject, kNo, "neither AMD's driver nor ROCm is found", "none without an AMD GPU"};
  }
  const auto [is_known, description] = devices::survey_rocprofiler();
  if (is_known) return {kSubject, kYes, description};
  return {kSubject, kPartly, description,
          fmt::format("none if the job brings a ROCm with one of {}", kKnownRocprofilers)};
}

Check check_devices() {
  const auto [found, problem] = devices::survey();
  if (!problem.empty()) {
    return {"devices", found.empty() ? kNo : kPartly,
            found.empty() ? problem : found + "; " + problem,
            "check the driver and its library; `--without devices` leaves them alone"};
  }
  if (!found.empty()) return {"devices", kYes, found};
  return {"devices", kNo, "no GPU answers through NVML, AMD SMI or sysfs",
          "none without a GPU; a container needs the driver's utilities too"};
}

Check check_running_samples() {
  const std::string problem = perf_problem(kTaskClock);
  if (!problem.empty()) {
    timespec tick{};
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    return {
        "running samples", kPartly,
        fmt::format("by CPU timers, at up to {:.0f} Hz", 1e9 / static_cast<double>(tick.tv_nsec)),
        problem};
  }
  if (kernel_defers_cpu_timers()) {
    return {"running samples", kYes, "by perf events, at any rate"};
  }
  return {"running samples", kPartly, "by perf events, but only of user code",
          "a newer Linux lets time in the kernel be sampled without harm"};
}

Check check_other_stacks() {
  const auto scope =
      parse_integer<int>(trim(read_file("/proc/sys/kernel/yama/ptrace_scope").value_or("")));
  if (scope >= 2 && (scope > 2 || geteuid() != 0)) {
    return {"blocked samples", kNo,
            fmt::format("kernel.yama.ptrace_scope is {}, so hangs have no stacks either", *scope),
            "an administrator can set it to 1"};
  }
  if (!is_there("/proc/self/syscall")) {
    return {"blocked samples", kNo, "/proc does not say where threads wait",
            "run outside a sandbox such as gVisor"};
  }
  return {"blocked samples", kYes, "the agent may read the job's threads"};
}

Check check_python_samples() {
  if (process_can_read_itself()) {
    return {"Python samples", kYes, "for CPython 3.8 to 3.15, with the GIL"};
  }
  return {"Python samples", kPartly, "only of blocked threads",
          "allow process_vm_readv in the container's seccomp profile"};
}

Check check_counters() {
  std::vector<std::string> working;
  std::string problem;
  for (const std::string& name : counter_names()) {
    const std::string own = perf_problem(find_counter(name).value());
    if (own.empty()) working.push_back(name);
    if (problem.empty() && !own.empty()) problem = fmt::format("{}: {}", name, own);
  }
  if (working.empty()) {
    return {"counters", kNo, "perf events cannot be opened", perf_problem(kTaskClock)};
  }
  return {"counters", problem.empty() ? kYes : kPartly, fmt::format("{}", fmt::join(working, ", ")),
          problem};
}

Check check_metrics() {
  std::vector<const char*> lacking;
  if (!is_there("/proc/self/schedstat")) lacking.push_back("run-queue wait");
  if (!is_there("/proc/self/io")) lacking.push_back("I/O");
  if (!is_there("/sys/devices/system/cpu/cpu0/cpufreq") &&
      read_file("/proc/cpuinfo").value_or("").find("cpu MHz") == std::string::npos) {
    lacking.push_back("CPU frequency");
  }
  const std::string adapters =
      counted(list_directory("/sys/class/infiniband").size(), "RDMA adapter");
  if (lacking.empty()) {
    return {"metrics", kYes, "processes, CPU frequency, network and " + adapters};
  }
  return {"metrics", kPartly,
          fmt::format("with {}, but without {}", adapters, fmt::join(lacking, ", ")),
          "this kernel does not keep them"};
}

}  // namespace

int examine_machine(bool as_json) {
  const std::vector<Check> checks = {
      check_recording(),       check_gpu(),          check_collectives(),
      check_running_samples(), check_other_stacks(), check_python_samples(),
      check_counters(),        check_metrics(),      check_cuda_activity(),
      check_hip_activity(),    check_devices(),      check_mpi()};
  std::string text;
  nlohmann::ordered_json json;
  for (const auto& [subject, works, detail, remedy] : checks) {
    text += fmt::format("{:<8}{:<17}{}\n", works, subject, printable(detail));
    if (!remedy.empty()) text += fmt::format("{:25}remedy: {}\n", "", remedy);
    json["checks"].push_back({{"subject", subject},
                              {"works", works},
                              {"detail", valid_utf8(detail)},
                              {"remedy", remedy}});
  }
  write_stdout(as_json ? json.dump(2) + "\n" : text);
  return checks.front().works == kYes ? 0 : 1;
}

}  // namespace ringside
