#include "probe/host/sampler.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "probe/host/causal.h"
#include "probe/host/markers.h"
#include "probe/host/python.h"
#include "probe/host/stack_copy.h"

namespace ringside::host {
namespace {

// Linux's numbers for the calling thread's clocks that count in ticks
// (include/linux/posix-timers.h).
constexpr clockid_t kUserAndKernelTicks = -4;
constexpr clockid_t kUserTicks = -3;

// Zeroed memory is a valid sampler without clocks.
struct ThreadSampler {
  Stream stream;
  // The mapping keeps the perf event alive, so the job has no descriptor of ours to close or count.
  void* perf_page;
  // The kernel's id, plus one.
  int timer;
  Nanoseconds cpu_time;
  Nanoseconds timer_time;
  Nanoseconds unsampled_kernel_time;
  StackCopy stack;
  PythonSampler python;
};

[[gnu::tls_model("initial-exec")]] constinit thread_local ThreadSampler* thread_sampler = nullptr;
// This variable's address also identifies our timers' signals.
bool samples_were_taken = false;

void* start_perf_clock(pid_t thread) {
  const Descriptor event = open_perf_event(kTaskClock, settings().sample_period);
  const f_owner_ex owner{F_OWNER_TID, thread};
  if (!event || fcntl(event.get(), F_SETOWN_EX, &owner) != 0 ||
      fcntl(event.get(), F_SETSIG, kSampleSignal) != 0 ||
      fcntl(event.get(), F_SETFL, O_ASYNC) != 0) {
    return nullptr;
  }
  void* page = mmap(nullptr, getpagesize(), PROT_READ, MAP_SHARED, event.get(), 0);
  return page != MAP_FAILED ? page : nullptr;
}

// Returns the id plus one, or 0.
int start_timer(pid_t thread, clockid_t clock, Nanoseconds period) {
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = kSampleSignal;
  event.sigev_value.sival_ptr = &samples_were_taken;
  event._sigev_un._tid = thread;
  int timer = 0;
  if (syscall(SYS_timer_create, clock, &event, &timer) != 0) return 0;
  const itimerspec schedule{to_timespec(period), to_timespec(period)};
  syscall(SYS_timer_settime, timer, 0, &schedule, nullptr);
  return timer + 1;
}

// What the thread's timer measures: beside perf, the time in the kernel that perf does not see.
Nanoseconds read_timer_time(const ThreadSampler& self) {
  if (self.perf_page != nullptr) return read_clock(kUserAndKernelTicks) - read_clock(kUserTicks);
  return read_clock(settings().timers_are_deferred ? CLOCK_THREAD_CPUTIME_ID : kUserTicks);
}

// The time that a timer's signal stands for; 0 if it is to be no sample.
Nanoseconds weigh_timer(ThreadSampler& self) {
  const Nanoseconds passed = read_timer_time(self) - self.timer_time;
  if (passed <= 0) return 0;
  self.timer_time += passed;
  if (self.perf_page == nullptr) return passed;
  // This tick found the thread in the kernel, which it has just left.
  self.unsampled_kernel_time += passed;
  return self.unsampled_kernel_time >= settings().sample_period
             ? std::exchange(self.unsampled_kernel_time, 0)
             : 0;
}

void write_sample(ThreadSampler& self, buffer::Header& header, const ucontext_t& context,
                  Nanoseconds weight, Nanoseconds cpu_time) {
  const std::uint64_t ticks = processor::ticks();
  buffer::Sample sample{.registers = processor::dwarf_registers(context),
                        .program_counter = processor::program_counter(context),
                        .weight = weight,
                        .cpu_time = cpu_time};
  const PythonSampler::Result python = settings().can_read_memory
                                           ? self.python.write_frames(header, self.stream, ticks)
                                           : PythonSampler::Result::kNoFrames;
  if (python == PythonSampler::Result::kNoRoom || !self.stack.write(sample, self.stream, ticks) ||
      !self.stream.write(buffer::Kind::kSample, python == PythonSampler::Result::kWritten ? 1 : 0,
                         ticks, bytes_of(sample))) {
    shared::claim(header.lost_samples);
  }
  if (!shared::load(samples_were_taken)) shared::store(samples_were_taken, true);
}

}  // namespace

void start_sampling() {
  auto* self = static_cast<ThreadSampler*>(map_private_memory(sizeof(ThreadSampler)));
  if (self == nullptr) return;
  const ProbeSettings& wanted = settings();
  const auto thread = static_cast<pid_t>(syscall(SYS_gettid));
  self->stream.holds_samples();
  // Each event locks a page of memory, so with very many threads some have only the timer.
  if (wanted.sample_clock == SampleClock::kPerf) self->perf_page = start_perf_clock(thread);
  self->cpu_time = read_clock(CLOCK_THREAD_CPUTIME_ID);
  self->timer_time = read_timer_time(*self);
  shared::store(thread_sampler, self);
  if (self->perf_page == nullptr) {
    self->timer =
        start_timer(thread, wanted.timers_are_deferred ? CLOCK_THREAD_CPUTIME_ID : kUserTicks,
                    wanted.sample_period);
  } else if (wanted.timers_are_deferred) {
    // The period is shorter than any scheduler tick, so that the timer fires on every tick.
    self->timer = start_timer(thread, CLOCK_THREAD_CPUTIME_ID, kMillisecond / 2);
  }
}

bool has_sample_clocks() {
  return thread_sampler != nullptr &&
         (thread_sampler->timer != 0 || thread_sampler->perf_page != nullptr);
}

void stop_sample_clocks() {
  ThreadSampler* self = thread_sampler;
  if (self == nullptr) return;
  if (const int timer = std::exchange(self->timer, 0)) syscall(SYS_timer_delete, timer - 1);
  if (void* page = std::exchange(self->perf_page, nullptr)) munmap(page, getpagesize());
}

void end_sampling() {
  ThreadSampler* self = thread_sampler;
  if (self == nullptr) return;
  stop_sample_clocks();
  shared::store(thread_sampler, nullptr);
  self->stream.end({});
  munmap(self, sizeof(ThreadSampler));
}

void forget_parents_sampler() {
  if (ThreadSampler* self = std::exchange(thread_sampler, nullptr)) {
    munmap(self, sizeof(ThreadSampler));
  }
}

bool take_sample(const siginfo_t& signal, const ucontext_t& context) {
  // A socket's own SIGURG has the code SI_KERNEL.
  const bool from_perf = signal.si_code == POLL_IN;
  if (!from_perf &&
      (signal.si_code != SI_TIMER || signal.si_value.sival_ptr != &samples_were_taken)) {
    return false;
  }
  ThreadSampler* self = shared::load(thread_sampler);
  buffer::Header* header = self != nullptr ? own_buffer() : nullptr;
  if (header == nullptr) return true;
  const Nanoseconds weight = from_perf ? settings().sample_period : weigh_timer(*self);
  if (weight == 0) return true;
  const Nanoseconds before = std::exchange(self->cpu_time, read_clock(CLOCK_THREAD_CPUTIME_ID));
  if (!is_paused()) write_sample(*self, *header, context, weight, self->cpu_time - before);
  apply_experiment(*header, context, weight);
  return true;
}

bool were_samples_taken() { return shared::replace(samples_were_taken, true, false); }

}  // namespace ringside::host
