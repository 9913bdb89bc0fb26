#include "agent/devices/poller.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>

#include "agent/helper_process.h"
#include "base/machine.h"
#include "base/text.h"

namespace ringside::devices {
namespace {

// Long enough to finish a driver call, so that the poller is rarely killed holding a shared lock.
constexpr Nanoseconds kLongestWaitForPoller = 100 * kMillisecond;

Reading reading_of_problem(std::string_view problem) {
  Reading reading;
  assign_text(reading.problem, problem);
  return reading;
}

// Returns once the other end is closed.
void poll_devices(int socket, Nanoseconds period) {
  constexpr int kRestPerWork = 10;
  const auto hand_over = [&](const Reading& reading) {
    return send(socket, &reading, sizeof reading, MSG_NOSIGNAL) == sizeof reading;
  };
  Found found;
  find_by_nvml(found);
  find_by_amd_smi(found);
  find_in_sysfs(found);
  for (const std::string& problem : found.problems) hand_over(reading_of_problem(problem));
  while (!found.devices.empty()) {
    const Nanoseconds began = monotonic_now();
    const Nanoseconds cpu_before = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    for (const Device& device : found.devices) {
      Reading reading;
      reading.time = monotonic_now();
      assign_text(reading.bus_id, device.bus_id);
      assign_text(reading.source, device.source);
      device.read(reading.metrics);
      if (!hand_over(reading)) return;
    }
    const Nanoseconds cost = read_clock(CLOCK_PROCESS_CPUTIME_ID) - cpu_before;
    const timespec rest =
        to_timespec(std::max(began + period - monotonic_now(), kRestPerWork * cost));
    pollfd closed{socket, POLLIN, 0};
    if (period == 0 || ppoll(&closed, 1, &rest, nullptr) > 0) return;
  }
}

}  // namespace

void Reading::add_problem_to(std::string& problems) const {
  if (!problems.empty()) problems += "; ";
  problems += text_of(problem);
}

Poller::Poller(Nanoseconds period) {
  std::array<int, 2> sockets{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets.data()) != 0) return;
  socket_ = Descriptor(sockets[0]);
  const Descriptor theirs(sockets[1]);
  pid_ = start_helper("rs-devices", theirs.get(), [&] { poll_devices(theirs.get(), period); });
}

Poller::~Poller() {
  socket_ = {};
  const Nanoseconds deadline = monotonic_now() + kLongestWaitForPoller;
  while (!has_ended() && waitpid(pid_, nullptr, WNOHANG) == 0) {
    if (monotonic_now() > deadline) {
      kill(pid_, SIGKILL);
      return;
    }
    sleep_for(kMillisecond);
  }
}

std::vector<Reading> Poller::take() {
  std::vector<Reading> readings;
  if (has_ended()) return readings;
  // Checks for the exit before reading, so that nothing that the poller sent is missed.
  int status = 0;
  if (waitpid(pid_, &status, WNOHANG) != 0) pid_ = 0;
  for (Reading reading;
       recv(socket_.get(), &reading, sizeof reading, MSG_DONTWAIT) == sizeof reading;) {
    readings.push_back(reading);
  }
  if (status != 0) {
    readings.push_back(
        reading_of_problem("GPUs are no longer measured: the process that reads them " +
                           describe_wait_status(status)));
  }
  return readings;
}

}  // namespace ringside::devices
