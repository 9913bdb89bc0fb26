#include <fmt/format.h>

#include <algorithm>

#include "analysis/hang/rules/rules.h"
#include "analysis/phrases.h"

namespace ringside {

Finding explain_gpu_blocked(const HangContext& context, const Roots& roots) {
  const Job& job = context.job;
  Finding finding = context.blame_apart(roots);
  const CallReference call = context.front_wait(finding.culprits[0])->reference();
  finding.call = call;
  conclude(job, finding, rule("never-started"),
           fmt::format("{} enqueued {}, but {} never started it", introduce(job, finding.culprits),
                       locate_call(job, call), inflect(finding.culprits, "its GPU", "their GPUs")));
  return finding;
}

}  // namespace ringside
