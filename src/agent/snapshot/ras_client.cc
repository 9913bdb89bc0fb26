// The protocol is that of NCCL's src/ras/client_support.cc.
#include "agent/snapshot/ras_client.h"

#include <fmt/format.h>
#include <netdb.h>
#include <sys/socket.h>

#include <algorithm>
#include <memory>

#include "base/environment.h"
#include "base/machine.h"
#include "base/text.h"
#include "inspect/stacks/descriptors.h"

namespace ringside {
namespace {

constexpr int kUsualRasPort = 28028;
// RAS waits this long for a rank that does not answer, and a little longer on each level above.
constexpr int kRasTimeoutSeconds = 1;
constexpr Nanoseconds kLongestWaitForRas = 8 * kSecond;
constexpr Nanoseconds kLongestWaitForGreeting = kSecond / 2;

void set_timeout(const Descriptor& connection, Nanoseconds duration) {
  const timeval timeout{duration / kSecond, duration % kSecond / 1000};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(connection.get(), SOL_SOCKET, option, &timeout, sizeof timeout);
  }
}

int own_port_of(const Descriptor& connection) {
  // IPv4 has its port at the same place.
  sockaddr_in6 address{};
  socklen_t size = sizeof address;
  getsockname(connection.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

Descriptor connect_to(const std::string& host, int port) {
  addrinfo hints{};
  hints.ai_flags = AI_NUMERICHOST;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found) != 0) return {};
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> address(found, freeaddrinfo);
  Descriptor connection(socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  set_timeout(connection, kLongestWaitForGreeting);
  if (connect(connection.get(), address->ai_addr, address->ai_addrlen) != 0) return {};
  return connection;
}

// An answer is one line, but for the report, after which RAS closes the connection.
std::string ask(const Descriptor& connection, std::string_view command, bool is_last = false) {
  constexpr std::size_t kLargestReport = 256 * kMebibyte;
  const Nanoseconds deadline = monotonic_now() + kLongestWaitForRas;
  std::string answer;
  if (send(connection.get(), command.data(), command.size(), MSG_NOSIGNAL) < 0) return answer;
  std::array<char, 16384> buffer;
  for (ssize_t count = 0; (is_last || !answer.ends_with('\n')) && answer.size() < kLargestReport &&
                          monotonic_now() < deadline &&
                          (count = recv(connection.get(), buffer.data(), buffer.size(), 0)) > 0;) {
    answer.append(buffer.data(), count);
  }
  return answer;
}

// All processes of a user share the port, and the kernel gives each connection to any one of them.
// That may be a stopped rank, or one of another job.
Descriptor reach_job(const std::vector<FoundRank>& ranks, const std::string& host, int port) {
  for (const Nanoseconds deadline = monotonic_now() + 6 * kLongestWaitForGreeting;
       monotonic_now() < deadline; sleep_for(kMillisecond)) {
    Descriptor connection = connect_to(host, port);
    if (connection.get() < 0) break;
    const auto has_accepted = [&](const FoundRank& rank) {
      return Descriptors(rank.pid).has_connection(port, own_port_of(connection));
    };
    const std::string greeting = ask(connection, "CLIENT PROTOCOL 2\n");
    if (greeting.starts_with("SERVER PROTOCOL") && std::ranges::any_of(ranks, has_accepted)) {
      return connection;
    }
  }
  return {};
}

}  // namespace

std::string ask_ras(const std::vector<FoundRank>& ranks) {
  for (const FoundRank& rank : ranks) {
    const std::string_view address = find_setting(rank.environment, "NCCL_RAS_ADDR").value_or("");
    const int port =
        parse_integer<int>(address.substr(address.rfind(':') + 1)).value_or(kUsualRasPort);
    // In another network namespace, the same address is somebody else's.
    if (namespace_id(fmt::format("/proc/{}/ns/net", rank.pid).c_str()) !=
        namespace_id("/proc/self/ns/net")) {
      continue;
    }
    const std::string host = Descriptors(rank.pid).host_listened_on(port);
    if (host.empty()) continue;
    const Descriptor connection = reach_job(ranks, host, port);
    if (connection.get() < 0) return "";
    set_timeout(connection, kLongestWaitForRas);
    ask(connection, fmt::format("TIMEOUT {}\n", kRasTimeoutSeconds));
    // Before 2.28.7 this is refused, and the report is text.
    ask(connection, "SET FORMAT json\n");
    return ask(connection, "VERBOSE STATUS\n", true);
  }
  return "";
}

}  // namespace ringside
