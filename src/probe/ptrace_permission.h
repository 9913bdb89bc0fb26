#pragma once

#include <link.h>
#include <sys/prctl.h>

#include <cstdlib>

#include "abi/ring_names.h"
#include "base/machine.h"
#include "probe/paths.h"

namespace ringside::probe {

// Yama keeps one permitted tracer per process. These libraries permit any, so that ranks can copy
// from each other's memory, and naming one would make those copies fail.
inline bool has_library_that_permits_any_tracer() {
  const auto matches = [](dl_phdr_info* library, std::size_t /*size*/, void* /*data*/) {
    const auto has = [&](const char* name) {
      return std::strstr(library->dlpi_name, name) != nullptr;
    };
    return static_cast<int>(has("/libmpi") || has("/libuct") || has("/libfabric") ||
                            has("/libpsm"));
  };
  return dl_iterate_phdr(matches, nullptr) != 0;
}

// Where Yama restricts ptrace to ancestors, the agent needs permission to take stacks.
inline void permit_tracing_by_agent(const char* ring_directory, bool and_all_others = false) {
  std::array<char, 64> text{};
  if (readlink(make_path("%s/%s", ring_directory, kAgentLinkName).data(), text.data(),
               text.size() - 1) <= 0) {
    return;
  }
  char* rest = nullptr;
  const std::uint64_t agent = std::strtoull(text.data(), &rest, 10);
  if (std::strtoull(rest, nullptr, 10) != pid_namespace()) return;
  prctl(PR_SET_PTRACER, and_all_others ? PR_SET_PTRACER_ANY : agent, 0, 0, 0);
}

}  // namespace ringside::probe
