// Which hardware counters the user wants, and of which kernels, for the back ends of both vendors.
#pragma once

#include <algorithm>
#include <cstring>
#include <span>

#include "base/environment.h"
#include "base/types/gpu_activity.h"

namespace ringside::gpu {

// The items of a variable that has commas between them. The job may change its environment later.
class VariableList {
 public:
  void read(const char* name) {
    char* rest = strdup(variable(name).data());
    while (rest != nullptr && *rest != '\0' && count_ < items_.size()) {
      items_[count_++] = strsep(&rest, ",");
    }
  }
  std::span<const char* const> items() const { return {items_.data(), count_}; }

 private:
  std::array<const char*, kMostCounters> items_{};
  std::size_t count_ = 0;
};

// A collective's kernel waits for its peers, so its counters would measure them.
constexpr bool communicates(std::string_view kernel) {
  return std::ranges::any_of(std::array{"nccl", "rccl", "msccl", "nvshmem"},
                             [&](const char* part) { return kernel.find(part) != kernel.npos; });
}

class WantedCounters {
 public:
  // Returns whether there are any.
  bool read() {
    names_.read(kGpuCountersVariable);
    kernels_.read(kCountedKernelsVariable);
    return !names().empty();
  }

  std::span<const char* const> names() const { return names_.items(); }
  bool includes(std::string_view kernel) const {
    const auto is_in_name = [&](const char* part) { return kernel.find(part) != kernel.npos; };
    return !communicates(kernel) &&
           (kernels_.items().empty() || std::ranges::any_of(kernels_.items(), is_in_name));
  }

 private:
  VariableList names_;
  VariableList kernels_;
};

}  // namespace ringside::gpu
