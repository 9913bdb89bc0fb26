#pragma once

#include <poll.h>
#include <sys/socket.h>

#include <cstdint>
#include <optional>

#include "base/clock.h"
#include "base/descriptor.h"

namespace ringside {

struct Message {
  enum class Kind : std::uint8_t {
    // To the agent.
    kSignalled,  // `pid` sent the supervisor signal `number`. Answered by kSignalReply.
    kCollected,  // Process `pid` ended with wait status `number`.
    kJobEnded,   // Answered by kDone.
    // To the supervisor.
    kSignalReply,  // `number` is 1 if the agent got the same signal.
    kKilledJob,    // It has ended the job, for `--on-stall kill`.
    kDone,  // The recording is saved. `number` is 1 if the agent stays, for processes left running.
    // To the agent and to the exit hook, before kJobEnded.
    kJobStarted,  // It is process `pid`.
  };

  Kind kind = Kind::kDone;
  std::int32_t number = 0;
  std::int32_t pid = 0;
  // When the signal came. An answer repeats it.
  Nanoseconds time = 0;
};

// One end of a socket pair. Sending never blocks, and never raises SIGPIPE.
class Channel {
 public:
  Channel() = default;
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  int descriptor() const { return socket_.get(); }
  bool is_open() const { return socket_ && !closed_by_peer_; }

  void send(const Message& message) const {
    ::send(socket_.get(), &message, sizeof message, MSG_DONTWAIT | MSG_NOSIGNAL);
  }

  // Nothing at the timeout, or once the other end has closed.
  std::optional<Message> receive(Nanoseconds timeout) {
    pollfd readable{socket_.get(), POLLIN, 0};
    const timespec time = to_timespec(timeout > 0 ? timeout : 0);
    if (!is_open() || ppoll(&readable, 1, &time, nullptr) <= 0) return std::nullopt;
    Message message;
    closed_by_peer_ = recv(socket_.get(), &message, sizeof message, MSG_DONTWAIT) != sizeof message;
    return closed_by_peer_ ? std::nullopt : std::optional(message);
  }

 private:
  Descriptor socket_;
  bool closed_by_peer_ = false;
};

}  // namespace ringside
