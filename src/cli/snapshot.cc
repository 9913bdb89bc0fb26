#include <fmt/format.h>

#include "agent/snapshot/snapshot.h"
#include "base/machine.h"
#include "base/text.h"
#include "cli/commands.h"

namespace ringside {

int snapshot_job(const SnapshotOptions& options) {
  const std::size_t ranks = take_snapshot(options.pid, options.recording);
  tell_user(fmt::format("added {} on {} to {}", counted(ranks, "rank"), text_of(host_name()),
                        options.recording));
  return 0;
}

}  // namespace ringside
