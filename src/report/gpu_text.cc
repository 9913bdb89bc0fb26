#include "report/gpu_text.h"

#include <fmt/format.h>

#include "base/machine.h"
#include "base/text.h"
#include "model/sites.h"

namespace ringside {

const PendingKernel* telling_kernel(const Finding& finding, const Rank& rank) {
  const PendingKernel* kernel = rank.process->kernel.get();
  if (kernel == nullptr || finding.stalled_since == 0) return nullptr;
  const bool waits_for_nobody =
      finding.kind == FindingKind::kAbsent || finding.kind == FindingKind::kStuck;
  const bool tells = finding.kind == FindingKind::kGpuBlocked ||
                     kernel->state == PendingKernel::State::kRunning ||
                     (kernel->state == PendingKernel::State::kUnfinished && waits_for_nobody);
  return tells ? kernel : nullptr;
}

std::string describe_kernel(const Process& process, const PendingKernel& kernel) {
  constexpr std::size_t kLongestName = 100;
  std::string text = ellipsized(valid_utf8(std::string(text_of(kernel.name))), kLongestName);
  if (const std::string site = Site{&process, kernel.site}.describe(); !site.empty()) {
    text += fmt::format(", launched at {},", site);
  }
  const std::string others = counted(kernel.neighbours, "other");
  if (kernel.state == PendingKernel::State::kRunning) return text + " is running";
  if (kernel.state == PendingKernel::State::kUnfinished) {
    return text + (kernel.neighbours == 0
                       ? " is the first that has not ended"
                       : fmt::format(" or one of {} has not ended; --trace tells which", others));
  }
  return text + (kernel.neighbours == 0
                     ? " was launched last"
                     : fmt::format(" and {} were launched last; --trace tells which runs", others));
}

}  // namespace ringside
