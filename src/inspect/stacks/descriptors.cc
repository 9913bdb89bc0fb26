#include "inspect/stacks/descriptors.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/epoll.h>

#include <algorithm>
#include <map>

#include "base/files.h"
#include "base/procfs.h"
#include "base/text.h"

namespace ringside {
namespace {

std::string file_behind(pid_t pid, std::string_view descriptor) {
  std::error_code it_is_closed;
  return std::filesystem::read_symlink(fmt::format("/proc/{}/fd/{}", pid, descriptor),
                                       it_is_closed);
}

// Calls `visit(fields)` for each line that has at least `count`. The formats are in proc(5).
template <class Visit>
void for_each_row(const std::string& path, std::size_t count, Visit visit) {
  const std::string table = read_file(path).value_or("");
  for (const std::string_view line : split(table, '\n')) {
    if (const auto fields = split(line, ' '); fields.size() >= count) visit(fields);
  }
}

std::string socket_named(std::string_view inode) { return fmt::format("socket:[{}]", inode); }

// The tables list the sockets of all processes in its network namespace.
template <class Visit>
void for_each_tcp_socket(pid_t pid, Visit visit) {
  std::set<std::string> own;
  for (const std::string& descriptor : list_directory(fmt::format("/proc/{}/fd", pid))) {
    own.insert(file_behind(pid, descriptor));
  }
  for (const char* name : {"tcp6", "tcp"}) {
    for_each_row(fmt::format("/proc/{}/net/{}", pid, name), 10, [&](const auto& fields) {
      if (own.contains(socket_named(fields[9]))) visit(fields);
    });
  }
}

// The kernel prints an address as 32-bit words in the processor's byte order, and then the port.
std::string host_in(std::string_view text) {
  std::array<std::uint32_t, 4> words{};
  const std::size_t count = std::min(text.find(':') / 8, words.size());
  for (std::size_t index = 0; index < count; ++index) {
    words[index] = parse_integer<std::uint32_t>(text.substr(8 * index, 8), 16).value_or(0);
  }
  std::array<char, INET6_ADDRSTRLEN> host{};
  inet_ntop(count == 1 ? AF_INET : AF_INET6, words.data(), host.data(), host.size());
  return host.data();
}

int port_in(std::string_view text) {
  return parse_integer<int>(text.substr(text.find(':') + 1), 16).value_or(0);
}

std::string describe_address(std::string_view text) {
  return fmt::format("{} port {}", host_in(text), port_in(text));
}

}  // namespace

const Descriptors::Sockets& Descriptors::sockets() {
  if (sockets_) return *sockets_;
  Sockets& found = sockets_.emplace();
  const auto table = [&](const char* name) { return fmt::format("/proc/{}/net/{}", pid_, name); };
  // An accepted connection has the port of its listener.
  std::multimap<std::string, std::string> by_port;
  std::set<std::string> listening_ports;
  for (const char* name : {"tcp", "tcp6"}) {
    for_each_row(table(name), 10, [&](const auto& fields) {
      const std::string port(fields[1].substr(fields[1].find(':') + 1));
      by_port.emplace(port, socket_named(fields[9]));
      if (fields[3] != "0A") return;
      listening_ports.insert(port);
      found.listening_to_network.insert(socket_named(fields[9]));
    });
  }
  for (const auto& [port, socket] : by_port) {
    if (listening_ports.contains(port)) found.serving.insert(socket);
  }
  for (const char* name : {"udp", "udp6"}) {
    for_each_row(table(name), 10, [&](const auto& fields) {
      if (fields[2].ends_with(":0000")) found.serving.insert(socket_named(fields[9]));
    });
  }
  // Only the listener's side has a path.
  for_each_row(table("unix"), 8,
               [&](const auto& fields) { found.serving.insert(socket_named(fields[6])); });
  return found;
}

std::set<std::string> Descriptors::tcp_sockets() const {
  std::set<std::string> found;
  for_each_tcp_socket(pid_, [&](const auto& fields) { found.emplace(fields[9]); });
  return found;
}

std::string Descriptors::host_listened_on(int port) const {
  std::string host;
  for_each_tcp_socket(pid_, [&](const auto& fields) {
    if (fields[3] == "0A" && port_in(fields[1]) == port) host = host_in(fields[1]);
  });
  return host;
}

bool Descriptors::has_connection(int own_port, int peer_port) const {
  bool found = false;
  for_each_tcp_socket(pid_, [&](const auto& fields) {
    found = found || (port_in(fields[1]) == own_port && port_in(fields[2]) == peer_port);
  });
  return found;
}

// A front end that takes the requests, and has started the ranks, hands them on through a pipe.
bool Descriptors::is_fed_by_parent(const std::string& file) {
  const pid_t parent = read_process_status(pid_).value_or(ProcessStatus()).parent;
  std::set<std::string> files;
  for (const std::string& descriptor : list_directory(fmt::format("/proc/{}/fd", parent))) {
    files.insert(file_behind(parent, descriptor));
  }
  return files.contains(file) && std::ranges::any_of(files, [&](const std::string& each) {
           return sockets().listening_to_network.contains(each);
         });
}

ThreadWait Descriptors::wait_on_one(int descriptor, const std::string& file) {
  if (file == "anon_inode:[eventfd]") return ThreadWait::kQueue;
  const bool is_socket = file.starts_with("socket:");
  const bool is_input =
      descriptor == STDIN_FILENO || file.starts_with("/dev/pts/") || file.starts_with("/dev/tty");
  std::error_code it_is_closed;
  const bool is_named_pipe =
      file.starts_with('/') &&
      std::filesystem::is_fifo(fmt::format("/proc/{}/fd/{}", pid_, descriptor), it_is_closed);
  const bool brings_requests = is_input || is_named_pipe ||
                               (is_socket && sockets().serving.contains(file)) ||
                               ((is_socket || file.starts_with("pipe:")) && is_fed_by_parent(file));
  return brings_requests ? ThreadWait::kRequests : ThreadWait::kOther;
}

ThreadWait Descriptors::wait_on(int descriptor) {
  const std::string file = file_behind(pid_, std::to_string(descriptor));
  if (file != "anon_inode:[eventpoll]") return wait_on_one(descriptor, file);
  ThreadWait wait = ThreadWait::kOther;
  for_each_row(fmt::format("/proc/{}/fdinfo/{}", pid_, descriptor), 4, [&](const auto& fields) {
    const auto member = parse_integer<int>(fields[1]);
    const auto events = parse_integer<std::uint32_t>(fields[3], 16);
    if (wait != ThreadWait::kRequests && fields[0] == "tfd:" && member && events &&
        (*events & EPOLLIN) != 0) {
      wait = std::max(wait, wait_on_one(*member, file_behind(pid_, fields[1])));
    }
  });
  return wait;
}

std::string Descriptors::describe(int descriptor) const {
  const std::string file = file_behind(pid_, std::to_string(descriptor));
  if (file.starts_with('/')) return describe_path(AT_FDCWD, file);
  std::string text = file.starts_with("pipe:")     ? "a pipe"
                     : file.starts_with("socket:") ? "a socket"
                                                   : file;
  for (const char* name : {"tcp", "tcp6"}) {
    for_each_row(fmt::format("/proc/{}/net/{}", pid_, name), 10, [&](const auto& fields) {
      if (socket_named(fields[9]) != file) return;
      text = fields[3] == "0A" ? "a connection on " + describe_address(fields[1])
                               : "its connection to " + describe_address(fields[2]);
    });
  }
  return text;
}

std::string Descriptors::describe_path(int directory, const std::string& path) const {
  const Path base = directory == AT_FDCWD ? read_link(fmt::format("/proc/{}/cwd", pid_))
                                          : Path(file_behind(pid_, std::to_string(directory)));
  const std::string whole = (path.empty() ? base : base / path).lexically_normal();
  std::string mount;
  std::size_t longest = 0;
  for_each_row(fmt::format("/proc/{}/mounts", pid_), 3, [&](const auto& fields) {
    const std::string_view point = fields[1];
    if (point.size() < longest ||
        (point != "/" && !(whole + "/").starts_with(std::string(point) + "/"))) {
      return;
    }
    longest = point.size();
    mount = fmt::format(" ({} {} at {})", fields[2], fields[0], point);
  });
  return whole + mount;
}

}  // namespace ringside
