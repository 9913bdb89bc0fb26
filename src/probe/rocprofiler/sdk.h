#pragma once

#include <dlfcn.h>

#include <span>

#include "probe/rocprofiler/abi.h"

namespace ringside::rocprofiler {

// A callback, the same for both families.
struct Event {
  int operation;
  abi::Phase phase;
  std::uint64_t correlation;
  const void* payload;
  // The SDK keeps this value from an operation's first callback to its last.
  std::uint64_t& kept;

  // Null if this version's payload is shorter.
  template <class Payload>
  const Payload* payload_as(std::size_t offset = 0) const {
    if (size() < offset + sizeof(Payload)) return nullptr;
    return reinterpret_cast<const Payload*>(static_cast<const char*>(payload) + offset);
  }
  int result(std::size_t size_of_results) const {
    return size() > size_of_results ? *payload_as<int>(size() - size_of_results) : 0;
  }

 private:
  std::uint64_t size() const {
    return payload != nullptr ? *static_cast<const std::uint64_t*>(payload) : 0;
  }
};

using Handler = void (*)(const Event& event);

class Sdk {
 public:
  // False if it does not load, or does not tell its version.
  bool load(const char* path);

  std::uint32_t major() const { return version_[0]; }
  std::uint32_t minor() const { return version_[1]; }

  // 0 for success. A function that this version lacks gives the SDK's general error.
  template <class... Arguments>
  int status_of(const char* name, Arguments... arguments) const {
    auto* function = reinterpret_cast<int (*)(Arguments...)>(dlsym(handle_, name));
    return function != nullptr ? function(arguments...) : 1;
  }
  bool call(const char* name, auto... arguments) const {
    return status_of(name, arguments...) == 0;
  }
  const char* describe(int status) const;

  // The names stay valid.
  void list_operations(abi::Domain domain, void (*visit)(int operation, const char* name)) const;

  // These work only while the SDK initialises us. No operations means all.
  bool create_context() { return call("rocprofiler_create_context", &context_); }
  bool subscribe(abi::Domain domain, Handler handler, std::span<const int> operations = {}) const;
  std::uint64_t context() const { return context_; }
  bool start() const { return call("rocprofiler_start_context", context_); }

 private:
  void* handle_ = nullptr;
  std::array<std::uint32_t, 3> version_{};
  std::uint64_t context_ = 0;
};

}  // namespace ringside::rocprofiler
