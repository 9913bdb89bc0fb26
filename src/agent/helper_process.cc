#include "agent/helper_process.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "base/files.h"
#include "base/procfs.h"
#include "storage/changes.h"

namespace ringside {
namespace {

// Starting the driver for all of a node's GPUs can take many seconds.
constexpr Nanoseconds kLongestTask = 120 * kSecond;

// Whoever waits for the end of a pipe or a lock must not wait for this process.
void keep_only(int kept) {
  const int null = open("/dev/null", O_RDWR);
  for (int number = 0; number <= STDERR_FILENO; ++number) dup2(null, number);
  close_descriptors_except(kept);
}

}  // namespace

pid_t start_helper(const char* name, int kept, const std::function<void()>& work) {
  if (const pid_t pid = fork(); pid != 0) return pid;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_NAME, name);
  try {
    keep_only(kept);
    // A core of ours would overwrite the job's.
    prctl(PR_SET_DUMPABLE, 0);
    work();
  } catch (...) {
    _exit(1);
  }
  _exit(0);
}

HelperTask::HelperTask(const std::function<void(AgentLog&)>& work)
    : answer_(memfd_create("ringside", MFD_CLOEXEC)),
      pid_(start_helper("rs-setup", answer_.get(), [&] {
        AgentLog log;
        work(log);
        if (!write_all(answer_.get(), encode_changes({}, log))) throw_errno("cannot answer");
      })) {}

HelperTask::~HelperTask() {
  if (pid_ > 0) kill(pid_, SIGKILL);
}

std::optional<AgentLog> HelperTask::result() {
  AgentLog log;
  if (pid_ <= 0) return log;
  int status = -1;
  if (waitpid(pid_, &status, WNOHANG) == 0) {
    // A helper that cannot be killed stays unfinished, so that no further one is started.
    if (monotonic_now() - started_ > kLongestTask) kill(pid_, SIGKILL);
    return std::nullopt;
  }
  pid_ = 0;
  if (status == 0) {
    apply_changes(read_text("/proc/self/fd/" + std::to_string(answer_.get())), log);
  }
  return log;
}

}  // namespace ringside
