#include "agent/metrics/endpoint.h"

#include <netdb.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>

#include "agent/metrics/metrics_pool.h"
#include "base/text.h"
#include "launch/job_environment.h"

namespace ringside {
namespace {

constexpr const char* kServerName = "rs-metrics";

using SocketAddress = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

SocketAddress socket_address_of(const ListenAddress& address) {
  addrinfo hints{};
  hints.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  const int error = getaddrinfo(address.host.c_str(), address.port.c_str(), &hints, &found);
  return {error == 0 ? found : nullptr, freeaddrinfo};
}

// On an error the descriptor is not open, and errno is set.
Descriptor listen_on(const ListenAddress& address) {
  const SocketAddress place = socket_address_of(address);
  Descriptor listener(socket(place->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  const bool listens = listener &&
                       setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
                       bind(listener.get(), place->ai_addr, place->ai_addrlen) == 0 &&
                       listen(listener.get(), SOMAXCONN) == 0;
  return listens ? std::move(listener) : Descriptor();
}

}  // namespace

std::string ListenAddress::text() const {
  return host.find(':') == std::string::npos ? host + ":" + port : "[" + host + "]:" + port;
}

std::optional<ListenAddress> parse_listen_address(std::string_view text) {
  text = trim(text);
  const std::size_t colon = text.rfind(':');
  std::string host =
      colon == std::string_view::npos ? "localhost" : lower_case(text.substr(0, colon));
  if (host == "localhost") host = "127.0.0.1";
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  } else if (std::count(host.begin(), host.end(), '.') != 3) {
    return std::nullopt;
  }
  const int port = parse_integer<std::uint16_t>(text.substr(colon + 1)).value_or(0);
  const ListenAddress address{host, std::to_string(port)};
  return port != 0 && socket_address_of(address) ? std::optional(address) : std::nullopt;
}

Endpoint::Endpoint(ListenAddress address)
    : address_(std::move(address)),
      part_name_(metrics_part_name(address_.text())),
      program_(find_library(kServerName)) {}

Endpoint::~Endpoint() {
  if (server_ <= 0) return;
  kill(server_, SIGKILL);
  waitpid(server_, nullptr, 0);
}

void Endpoint::keep_up() {
  if (!listener_) listener_ = listen_on(address_);
  if (!listener_) {
    const int error = errno;
    if (error == EADDRINUSE && read_metrics_parts(part_name_).size() > 1) return;
    throw std::system_error(error, std::generic_category(), "cannot listen on " + address_.text());
  }
  int status = 0;
  if (server_ > 0 && waitpid(server_, &status, WNOHANG) == 0) return;
  const bool has_run = server_ > 0;
  const pid_t agent = getpid();
  server_ = fork();
  if (server_ < 0) throw_errno("cannot start " + program_.string());
  if (server_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    // Whoever reads the job's standard error may be waiting for its end.
    dup2(STDOUT_FILENO, STDERR_FILENO);
    dup2(listener_.get(), STDIN_FILENO);
    if (getppid() == agent) execl(program_.c_str(), kServerName, part_name_.c_str(), nullptr);
    _exit(127);
  }
  if (has_run) throw std::runtime_error(program_.string() + " " + describe_wait_status(status));
}

}  // namespace ringside
