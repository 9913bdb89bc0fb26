#include "agent/functions/patch_server.h"

#include <fmt/format.h>

#include <cstring>

#include "base/text.h"

namespace ringside {
namespace {

// A process that is stopped must not hold up the others for long.
constexpr int kSecondsForProcess = 10;

using LeftAlone = std::vector<std::pair<std::string, const char*>>;

void tell_left_alone(const std::string& path, const LeftAlone& functions) {
  constexpr std::size_t kMostNamed = 5;
  constexpr std::size_t kLongestName = 100;
  for (std::size_t index = 0; index < std::min(functions.size(), kMostNamed); ++index) {
    tell_user(printable(fmt::format("{} in {} is not traced: {}",
                                    ellipsized(functions[index].first, kLongestName),
                                    Path(path).filename().string(), functions[index].second)));
  }
  if (functions.size() <= kMostNamed) return;
  tell_user(printable(fmt::format("nor are {} more; see `ringside functions {}`",
                                  functions.size() - kMostNamed, path)));
}

const char* describe(PatchResult result) {
  switch (result) {
    case PatchResult::kCodeDiffers: return "its code in memory is not that of the file";
    case PatchResult::kNoMemory: return "there is no free memory near its module";
    case PatchResult::kTooMany: return "the process has too many traced functions";
    default: return "the system does not let its code be changed";
  }
}

}  // namespace

Descriptor listen_for_modules(const Path& ring_directory) {
  Descriptor listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_un address = patch_address(ring_directory.c_str());
  if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    throw_errno("cannot listen for modules to patch");
  }
  return listener;
}

PatchServer::PatchServer(const FunctionChoice& choice, Descriptor listener) : choice_(choice) {
  if (!listener) return;
  // The listener closes when the thread ends, so no process is left waiting for an answer.
  thread_ = std::jthread([this, listener = std::move(listener)](const std::stop_token& stop) {
    accept_all(listener, stop);
  });
}

void PatchServer::accept_all(const Descriptor& listener, const std::stop_token& stop) {
  const std::stop_callback wake(stop, [&] { shutdown(listener.get(), SHUT_RDWR); });
  // A lack of descriptors or memory may pass, but a process that has asked waits meanwhile.
  constexpr Nanoseconds kPause = 50 * kMillisecond;
  for (int failures = 0;;) {
    const Descriptor connection(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (stop.stop_requested()) return;
    if (connection) {
      failures = 0;
      serve(connection, stop);
    } else if (++failures * kPause < kSecondsForProcess * kSecond) {
      sleep_for(kPause);
    } else {
      tell_user(fmt::format("what is loaded from now on is not traced: {}", std::strerror(errno)));
      return;
    }
  }
}

void PatchServer::warn_if_nothing_is_chosen() const {
  if (!thread_.joinable() || has_chosen_ || choice_.follows_embedded) return;
  tell_user(
      "no native function was chosen for tracing; `ringside functions FILE` lists the names. A "
      "stripped file has few, a static program cannot be traced, and the system's files need "
      "--modules");
}

PatchServer::Plan& PatchServer::plan_for(Descriptor file, const std::stop_token& stop) {
  const auto [known, is_new] = plans_.try_emplace(version_of(file.get()));
  Plan& plan = known->second;
  if (!is_new) return plan;
  plan.path = read_link(fmt::format("/proc/self/fd/{}", file.get()));
  LeftAlone left_alone;
  try {
    const auto module = std::make_shared<const ModuleFile>(ModuleFile{plan.path, std::move(file)});
    PatchPlan planned = plan_patches(module, choice_, stop);
    plan.has_llvm_unwinder = planned.has_llvm_unwinder;
    for (PlannedFunction& function : planned.functions) {
      has_chosen_ = true;
      if (function.obstacle != nullptr) {
        left_alone.emplace_back(std::move(function.name), function.obstacle);
        continue;
      }
      function.patch.name = static_cast<std::uint32_t>(plan.names.size());
      plan.patches.push_back(function.patch);
      plan.names.append(function.name).push_back('\0');
    }
  } catch (const std::exception& error) {
    tell_user(printable(fmt::format("{} is not traced: {}", plan.path, error.what())));
  }
  tell_left_alone(plan.path, left_alone);
  return plan;
}

void PatchServer::serve(const Descriptor& connection, const std::stop_token& stop) {
  set_socket_timeout(connection.get(), kSecondsForProcess);
  CounterMessage message(1);
  if (recvmsg(connection.get(), &message.header, MSG_CMSG_CLOEXEC) <= 0) return;
  if (message.header.msg_controllen == 0 || message.descriptors().empty()) {
    if (!std::exchange(has_told_lost_file_, true)) {
      tell_user("a process is not traced: the agent has too many open files");
    }
    return;
  }
  Plan& plan = plan_for(Descriptor(message.descriptors()[0]), stop);
  const PlanSize size{static_cast<std::uint32_t>(plan.patches.size()),
                      static_cast<std::uint32_t>(plan.names.size()),
                      plan.has_llvm_unwinder ? 1U : 0U};
  std::vector<PatchResult> results(size.patches);
  if (!send_all(connection.get(), &size, sizeof size) ||
      !send_all(connection.get(), plan.patches.data(), size.patches * sizeof(Patch)) ||
      !send_all(connection.get(), plan.names.data(), plan.names.size()) ||
      !receive_all(connection.get(), results.data(), results.size()) || plan.has_told_results) {
    return;
  }
  LeftAlone failed;
  for (std::size_t index = 0; index < results.size(); ++index) {
    if (results[index] == PatchResult::kDone) continue;
    failed.emplace_back(&plan.names[plan.patches[index].name], describe(results[index]));
  }
  plan.has_told_results = !failed.empty();
  tell_left_alone(plan.path, failed);
}

}  // namespace ringside
