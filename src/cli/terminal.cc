#include "cli/terminal.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>

#include <csignal>

#include "base/environment.h"
#include "base/files.h"

namespace ringside {
namespace {

// Switch to the alternate screen, hide the cursor and turn wrapping off; and undo all that.
constexpr std::string_view kTakeScreen = "\033[?1049h\033[?25l\033[?7l";
constexpr std::string_view kGiveScreenBack = "\033[m\033[?7h\033[?25h\033[?1049l";
constexpr std::array kCrashSignals = {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL};

termios modes_as_found;
volatile std::sig_atomic_t terminal_is_ours = 0;

void take_terminal() {
  // In the background, this stops us until the shell has handed the terminal over.
  tcdrain(STDIN_FILENO);
  if (terminal_is_ours == 0) tcgetattr(STDIN_FILENO, &modes_as_found);
  terminal_is_ours = 1;
  termios modes = modes_as_found;
  modes.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
  modes.c_cc[VMIN] = 1;
  modes.c_cc[VTIME] = 0;
  tcsetattr(STDIN_FILENO, TCSANOW, &modes);
  write_all(STDOUT_FILENO, kTakeScreen);
}

// Safe in a signal handler.
void give_terminal_back() {
  if (terminal_is_ours == 0) return;
  terminal_is_ours = 0;
  tcsetattr(STDIN_FILENO, TCSANOW, &modes_as_found);
  write_all(STDOUT_FILENO, kGiveScreenBack);
}

void end_after_crash(int number) {
  give_terminal_back();
  std::signal(number, SIG_DFL);
  std::raise(number);
}

std::vector<std::string> split_keys(std::string_view bytes) {
  std::vector<std::string> keys;
  while (!bytes.empty()) {
    const bool is_sequence = bytes.starts_with("\033[") || bytes.starts_with("\033O");
    const std::size_t last = is_sequence ? bytes.find_first_not_of("0123456789;", 2) : 0;
    keys.emplace_back(bytes.substr(0, std::min(last, bytes.size()) + 1));
    bytes.remove_prefix(keys.back().size());
  }
  return keys;
}

}  // namespace

bool has_terminal() {
  return isatty(STDIN_FILENO) != 0 && isatty(STDOUT_FILENO) != 0 && variable("TERM") != "dumb";
}

Terminal::Terminal() {
  sigset_t awaited;
  sigfillset(&awaited);
  for (const int number : {SIGTTIN, SIGTTOU, SIGCHLD, SIGURG}) sigdelset(&awaited, number);
  for (const int number : kCrashSignals) {
    sigdelset(&awaited, number);
    std::signal(number, end_after_crash);
  }
  signals_ = Descriptor(signalfd(-1, &awaited, SFD_NONBLOCK | SFD_CLOEXEC));
  if (!signals_) throw_errno("cannot wait for signals");
  // While we are stopped in the background, a signal can still end us.
  tcdrain(STDIN_FILENO);
  sigprocmask(SIG_BLOCK, &awaited, nullptr);
  take_terminal();
}

Terminal::~Terminal() { give_terminal_back(); }

Terminal::Size Terminal::size() {
  winsize size{};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  return size.ws_col > 0 && size.ws_row > 0 ? Size{size.ws_col, size.ws_row} : Size{80, 24};
}

void Terminal::draw(const std::vector<std::string>& lines) {
  std::string screen;
  for (std::size_t line = 0; line < lines.size(); ++line) {
    // Erasing after a full line would take its last character.
    screen += "\033[" + std::to_string(line + 1) + "H\033[K" + lines[line];
  }
  if (screen != shown_) write_all(STDOUT_FILENO, screen);
  shown_ = std::move(screen);
}

void Terminal::handle_signals() {
  signalfd_siginfo signal{};
  while (read(signals_.get(), &signal, sizeof signal) == sizeof signal) {
    const int number = static_cast<int>(signal.ssi_signo);
    shown_.clear();
    if (number == SIGWINCH) continue;
    if (number != SIGCONT) {
      // Let the signal have its default effect, like any other that comes while we are stopped.
      give_terminal_back();
      sigset_t blocked;
      sigset_t none;
      sigemptyset(&none);
      pthread_sigmask(SIG_SETMASK, &none, &blocked);
      std::raise(number);
      tcdrain(STDIN_FILENO);
      pthread_sigmask(SIG_SETMASK, &blocked, nullptr);
    }
    take_terminal();
  }
}

std::vector<std::string> Terminal::wait_for_keys(int wake, Nanoseconds timeout) {
  std::array<pollfd, 3> watched = {
      {{STDIN_FILENO, POLLIN, 0}, {signals_.get(), POLLIN, 0}, {wake, POLLIN, 0}}};
  poll(watched.data(), watched.size(), static_cast<int>(timeout / kMillisecond));
  if (watched[1].revents != 0) {
    handle_signals();
    return {};
  }
  if (watched[0].revents == 0) return {};
  std::array<char, 4096> bytes{};
  const ssize_t size = read(STDIN_FILENO, bytes.data(), bytes.size());
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return {};
  return split_keys(size > 0 ? std::string_view(bytes.data(), size) : "\4");
}

}  // namespace ringside
