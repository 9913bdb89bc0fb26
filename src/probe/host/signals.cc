#include "probe/host/signals.h"

#include "probe/host/host.h"
#include "probe/host/next.h"
#include "probe/host/sampler.h"

namespace ringside::host {
namespace {

// The process whose handler is ours. The child of a vfork shares our memory, but not our handlers.
pid_t signal_owner = 0;
// The job's action is replaced whole, so that a handler never sees half of one.
std::array<struct sigaction, 4> job_actions;
std::uint32_t job_actions_made = 0;
const struct sigaction* job_action = job_actions.data();
[[gnu::tls_model("initial-exec")]] constinit thread_local bool blocked_for_job = false;

int real_action(int number, const struct sigaction* action, struct sigaction* before) {
  return next<sigaction>("sigaction")(number, action, before);
}

int real_mask(int how, const sigset_t* set, sigset_t* before) {
  return next<pthread_sigmask>("pthread_sigmask")(how, set, before);
}

bool is_shared(int number) {
  return number == kSampleSignal && shared::load(signal_owner) == getpid();
}
bool has_handler(const struct sigaction& action) {
  return action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
}

void remember(const struct sigaction& action) {
  struct sigaction& copy = job_actions[shared::claim(job_actions_made) % job_actions.size()];
  copy = action;
  shared::store(job_action, &copy);
}

// The job really uses the signal, and must find it pending. That ends this thread's samples, which
// would be pending with it.
void leave_pending(siginfo_t* signal, ucontext_t& context) {
  stop_sample_clocks();
  sigaddset(&context.uc_sigmask, kSampleSignal);
  const pid_t pid = getpid();
  if (signal->si_code == SI_TKILL) {
    syscall(SYS_rt_tgsigqueueinfo, pid, syscall(SYS_gettid), kSampleSignal, signal);
  } else if (syscall(SYS_rt_sigqueueinfo, pid, kSampleSignal, signal) != 0) {
    kill(pid, kSampleSignal);
  }
}

void deliver_to_job(siginfo_t* signal, ucontext_t& context) {
  const struct sigaction action = *shared::load(job_action);
  if (!has_handler(action)) return;
  if ((action.sa_flags & SA_RESETHAND) != 0) remember({});
  sigset_t mask = action.sa_mask;
  // The context has room only for the kernel's signals.
  for (int number = 1; number < NSIG; ++number) {
    if (sigismember(&context.uc_sigmask, number) == 1) sigaddset(&mask, number);
  }
  if ((action.sa_flags & SA_NODEFER) == 0) sigaddset(&mask, kSampleSignal);
  real_mask(SIG_SETMASK, &mask, nullptr);
  if ((action.sa_flags & SA_SIGINFO) != 0) {
    action.sa_sigaction(kSampleSignal, signal, &context);
  } else {
    action.sa_handler(kSampleSignal);
  }
}

void handle_signal(int /*number*/, siginfo_t* signal, void* raw_context) {
  auto& context = *static_cast<ucontext_t*>(raw_context);
  const int saved_errno = errno;
  bool handled = take_sample(*signal, context);
  // If the saved mask blocks the signal, a call such as sigsuspend has unblocked it for the moment.
  if (!handled && blocked_for_job && sigismember(&context.uc_sigmask, kSampleSignal) == 0) {
    leave_pending(signal, context);
    handled = true;
  }
  errno = saved_errno;
  if (!handled) deliver_to_job(signal, context);
}

int install_handler(const struct sigaction& for_job) {
  remember(for_job);
  struct sigaction ours {};
  ours.sa_sigaction = handle_signal;
  // Go's stacks are too small for a handler. No handler of the job's may run within a sample.
  ours.sa_flags =
      SA_SIGINFO | SA_ONSTACK | (has_handler(for_job) ? for_job.sa_flags & SA_RESTART : SA_RESTART);
  sigfillset(&ours.sa_mask);
  return real_action(kSampleSignal, &ours, nullptr);
}

int change_mask(int how, const sigset_t* set, sigset_t* before) {
  if (shared::load(signal_owner) == 0) return real_mask(how, set, before);
  const bool was_blocked = blocked_for_job;
  sigset_t passed;
  if (set != nullptr) {
    passed = *set;
    const bool named = sigismember(set, kSampleSignal) == 1;
    if (how == SIG_SETMASK || named) blocked_for_job = named && how != SIG_UNBLOCK;
    if (how != SIG_UNBLOCK && has_sample_clocks()) sigdelset(&passed, kSampleSignal);
  }
  const int error = real_mask(how, set != nullptr ? &passed : nullptr, before);
  if (error != 0) blocked_for_job = was_blocked;
  if (error == 0 && before != nullptr && was_blocked) sigaddset(before, kSampleSignal);
  return error;
}

}  // namespace

void find_signal_functions() {
  next<sigaction>("sigaction");
  next<pthread_sigmask>("pthread_sigmask");
  next<signal>("signal");
}

void take_over_sample_signal() {
  struct sigaction inherited {};
  real_action(kSampleSignal, nullptr, &inherited);
  install_handler(inherited);
  shared::store(signal_owner, getpid());
}

void unblock_sample_signal(bool blocked_for_creator) {
  sigset_t mask;
  real_mask(SIG_BLOCK, nullptr, &mask);
  blocked_for_job = blocked_for_creator || sigismember(&mask, kSampleSignal) == 1;
  sigdelset(&mask, kSampleSignal);
  real_mask(SIG_SETMASK, &mask, nullptr);
}

bool job_has_blocked_sample_signal() { return blocked_for_job; }

void note_fork_for_signals() {
  if (signal_owner != 0) signal_owner = getpid();
}

}  // namespace ringside::host

namespace host = ringside::host;

#pragma GCC visibility push(default)
extern "C" {

int sigaction(int number, const struct sigaction* action, struct sigaction* before) noexcept {
  if (!host::is_shared(number)) return host::real_action(number, action, before);
  const struct sigaction earlier = *ringside::shared::load(host::job_action);
  const int result = action != nullptr ? host::install_handler(*action) : 0;
  if (before != nullptr) *before = earlier;
  return result;
}

sighandler_t signal(int number, sighandler_t handler) noexcept {
  if (!host::is_shared(number)) return host::next<signal>("signal")(number, handler);
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  struct sigaction before {};
  return sigaction(number, &action, &before) == 0 ? before.sa_handler : SIG_ERR;
}

int pthread_sigmask(int how, const sigset_t* set, sigset_t* before) noexcept {
  return host::change_mask(how, set, before);
}

int sigprocmask(int how, const sigset_t* set, sigset_t* before) noexcept {
  const int error = host::change_mask(how, set, before);
  if (error != 0) errno = error;
  return error != 0 ? -1 : 0;
}
}
#pragma GCC visibility pop
