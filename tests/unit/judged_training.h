// A simulated training job with its verdict.
#pragma once

#include <fmt/format.h>

#include <array>
#include <functional>

#include "base/text.h"
#include "cli/verdicts/verdict.h"
#include "simulator/training_recorder.h"

namespace ringside::simulator {

struct Judged {
  explicit Judged(const Training& training) : Judged(training, [](Recording&) {}) {}
  Judged(const Training& training, const std::function<void(Recording&)>& change)
      : attempts(build_attempts(recorded(training, change))),
        verdict(choose_verdict(attempts, 0)) {}

  static Recording recorded(const Training& training,
                            const std::function<void(Recording&)>& change) {
    Recording recording = record_training(training);
    change(recording);
    return recording;
  }

  const std::vector<Finding>& findings() const { return verdict.diagnosis.findings; }
  // "late-host 3, 4", of the first finding.
  std::string first() const {
    if (findings().empty()) return "";
    return fmt::format("{} {}", name_of(findings()[0].kind),
                       describe_ranks(verdict.job->numbers_of(findings()[0].culprits)));
  }
  const Slowness& slowness() const { return findings().at(0).slowness.value(); }

  Attempts attempts;
  Verdict verdict;
};

inline std::string expected_of(const Training& training) {
  return fmt::format(
      "{} rank {}",
      entry_for(std::array{"", "late-host", "late-gpu", "slow-link"}, training.trouble),
      training.culprit);
}

}  // namespace ringside::simulator
