#include "base/procfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

#include "base/files.h"
#include "base/machine.h"
#include "base/text.h"
#include "base/utf8.h"

namespace ringside {
namespace {

// Sorted. A node can have thousands of entries, so no strings are made.
std::vector<pid_t> numbered_entries(const std::string& path) {
  std::vector<pid_t> numbers;
  DIR* directory = opendir(path.c_str());
  if (directory == nullptr) return numbers;
  while (const dirent* entry = readdir(directory)) {
    if (const auto number = parse_integer<pid_t>(entry->d_name)) numbers.push_back(*number);
  }
  closedir(directory);
  std::sort(numbers.begin(), numbers.end());
  return numbers;
}

// From Linux's include/uapi/linux/pidfd.h, which older systems lack.
constexpr long kPidfdOpenCall = 434;
constexpr std::uint64_t kPidfdInfoExit = 1 << 3;
struct PidfdInfo {
  std::uint64_t mask;
  std::array<std::uint32_t, 13> identities;
  std::int32_t wait_status;
};
static_assert(sizeof(PidfdInfo) == 64);

// ProcessHandle works without a pidfd, so pidfds may use at most half of our descriptors.
Descriptor open_pidfd(pid_t pid) {
  Descriptor pidfd(static_cast<int>(syscall(kPidfdOpenCall, pid, 0)));
  return pidfd.get() < sysconf(_SC_OPEN_MAX) / 2 ? std::move(pidfd) : Descriptor();
}

// Open /proc files get a small share of our descriptors, and the kernel keeps a page for each.
bool may_stay_open(const Descriptor& file) {
  constexpr long kMostKeptOpen = 2048;
  return file.get() < std::min(sysconf(_SC_OPEN_MAX) / 4 - 16, kMostKeptOpen);
}

// 0 if the text lacks the label.
std::uint64_t number_after(const std::string& text, std::string_view label) {
  const std::size_t at = text.find(label);
  return at != std::string::npos ? std::strtoull(&text[at + label.size()], nullptr, 10) : 0;
}

}  // namespace

std::string PolledFile::read() {
  Descriptor file = std::exchange(file_, {});
  const bool was_open = static_cast<bool>(file);
  if (!was_open) file = Descriptor(open(path_.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, 4096> buffer;
  for (ssize_t size = buffer.size(); size == buffer.size(); text.append(buffer.data(), size)) {
    size = pread(file.get(), buffer.data(), buffer.size(), static_cast<off_t>(text.size()));
    if (size < 0) return "";
  }
  if (was_open || may_stay_open(file)) file_ = std::move(file);
  return text;
}

std::optional<ProcessStatus> read_process_status(pid_t pid) {
  return parse_process_status(read_text(fmt::format("/proc/{}/stat", pid)));
}

std::optional<ProcessStatus> parse_process_status(const std::string& line) {
  // The name may hold spaces and parentheses.
  const std::size_t name_begin = line.find('(');
  const std::size_t name_end = line.rfind(')');
  if (name_begin == std::string::npos || name_end == std::string::npos) return std::nullopt;
  const auto fields =
      split(std::string_view(line).substr(name_end + 1, line.size() - name_end - 2), ' ');
  // Numbered as in proc(5).
  const auto field = [&](std::size_t number) {
    return number - 3 < fields.size() ? fields[number - 3] : std::string_view();
  };
  const auto amount = [&](std::size_t number) {
    return parse_integer<std::uint64_t>(field(number)).value_or(0);
  };
  const auto seconds = [&](std::size_t number) {
    return static_cast<double>(amount(number)) / static_cast<double>(sysconf(_SC_CLK_TCK));
  };
  return ProcessStatus{
      .name = line.substr(name_begin + 1, name_end - name_begin - 1),
      .parent = parse_integer<pid_t>(field(4)).value_or(0),
      .start_ticks = amount(22),
      // A main thread that has exited is a zombie while the other threads run on.
      .zombie = (field(3) == "Z" || field(3) == "X") && parse_integer<int>(field(20)) <= 1,
      .stopped = field(3) == "T",
      .wait_status =
          field(3) == "T" || field(3) == "t" ? 0 : parse_integer<int>(field(52)).value_or(0),
      .threads = amount(20),
      .minor_faults = amount(10),
      .major_faults = amount(12),
      .user_seconds = seconds(14),
      .kernel_seconds = seconds(15),
      .resident_bytes = amount(24) * getpagesize(),
      .virtual_bytes = amount(23),
      .environment = {amount(50), amount(51)}};
}

std::vector<pid_t> list_processes() { return numbered_entries("/proc"); }

std::vector<pid_t> list_threads(pid_t pid) {
  return numbered_entries(fmt::format("/proc/{}/task", pid));
}

std::vector<int> list_descriptors() {
  std::vector<int> numbers = numbered_entries("/proc/self/fd");
  std::erase_if(numbers, [](int number) { return number <= STDERR_FILENO; });
  return numbers;
}

void close_descriptors_except(int kept) {
  for (const int number : list_descriptors()) {
    if (number != kept) close(number);
  }
}

std::string name_of_thread(pid_t pid, pid_t thread) {
  std::string name = read_text(fmt::format("/proc/{}/task/{}/comm", pid, thread));
  if (name.ends_with('\n')) name.pop_back();
  // The kernel keeps 15 bytes.
  return std::string(without_cut_character(name));
}

std::uint64_t bytes_read_and_written(pid_t pid, pid_t thread) {
  const std::string text = read_text(thread != 0 ? fmt::format("/proc/{}/task/{}/io", pid, thread)
                                                 : fmt::format("/proc/{}/io", pid));
  return number_after(text, "rchar:") + number_after(text, "wchar:");
}

std::uint64_t times_blocked(pid_t pid, pid_t thread) {
  return number_after(read_text(fmt::format("/proc/{}/task/{}/status", pid, thread)),
                      "\nvoluntary_ctxt_switches:");
}

std::vector<pid_t> list_children(pid_t pid) {
  std::vector<pid_t> children = list_processes();
  std::erase_if(children, [&](pid_t other) {
    const std::optional<ProcessStatus> status = read_process_status(other);
    return !status || status->parent != pid || status->zombie;
  });
  return children;
}

std::uint64_t count_out_of_memory_kills() {
  return number_after(read_text("/proc/vmstat"), "\noom_kill ");
}

pid_t innermost_pid(pid_t pid) {
  const std::string status = read_text(fmt::format("/proc/{}/status", pid));
  for (const std::string_view line : split(status, '\n')) {
    if (line.starts_with("NSpid:")) {
      return parse_integer<pid_t>(split(line, '\t').back()).value_or(0);
    }
  }
  return 0;
}

pid_t translate_pid(std::uint64_t its_namespace, pid_t own_pid) {
  if (its_namespace == pid_namespace()) return own_pid;
  for (const pid_t pid : list_processes()) {
    if (namespace_id(fmt::format("/proc/{}/ns/pid", pid).c_str()) == its_namespace &&
        innermost_pid(pid) == own_pid) {
      return pid;
    }
  }
  return 0;
}

ProcessHandle::ProcessHandle(pid_t pid)
    : pid_(pid),
      pidfd_(open_pidfd(pid)),
      main_thread_status_(fmt::format("/proc/{0}/task/{0}/stat", pid)) {
  if (const auto status = read_process_status(pid)) start_ticks_ = status->start_ticks;
}

bool ProcessHandle::has_ended() {
  const auto status = read_process_status(pid_);
  // The read can also fail for want of descriptors or memory.
  if (!status) return pid_ <= 0 || (kill(pid_, 0) != 0 && errno == ESRCH);
  if (start_ticks_.value_or(status->start_ticks) != status->start_ticks) return true;
  name_ = status->name;
  if (status->zombie || status->wait_status != 0) seen_status_ = status->wait_status;
  return status->zombie;
}

void ProcessHandle::refresh() {
  std::optional<ProcessStatus> status = parse_process_status(main_thread_status_.read());
  if (!status) return;
  name_ = std::move(status->name);
  environment_ = status->environment;
}

bool ProcessHandle::may_have_ended() const {
  pollfd ended{pidfd_.get(), POLLIN, 0};
  return !pidfd_ || poll(&ended, 1, 0) != 0;
}

int ProcessHandle::wait_status() const {
  PidfdInfo info{};
  info.mask = kPidfdInfoExit;
  const bool known = ioctl(pidfd_.get(), _IOWR(0xFF, 11, PidfdInfo), &info) == 0 &&
                     (info.mask & kPidfdInfoExit) != 0;
  return known ? info.wait_status : seen_status_;
}

void ProcessHandle::send_signal(int number) {
  if (!has_ended()) kill(pid_, number);
}

std::string read_mpich_launcher_address(pid_t proxy) {
  const std::string command = read_text(fmt::format("/proc/{}/cmdline", proxy));
  const std::vector<std::string_view> words = split(command, '\0');
  const auto flag = std::ranges::find(words, "--control-port");
  return std::string(words.end() - flag > 1 ? flag[1] : "");
}

}  // namespace ringside
