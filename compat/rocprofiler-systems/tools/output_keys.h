// Keys such as %tag% and %pid%, which paths may have.
#pragma once

#include <ctime>

#include "settings.h"

namespace ringside::rocprofsys {

// This key stays in a path until the job has a pid.
inline constexpr std::string_view kPidKey = "%pid%";

struct KeySources {
  const Settings& settings;
  const Words& command;
  std::time_t launch_time = std::time(nullptr);
};

struct OutputKey {
  std::string name;
  std::string value;
  const char* description;
  bool differs_by_rank = false;
};

// Without the forms with _hash, %env{NAME}% and %cfg{NAME}%.
std::vector<OutputKey> output_keys(const KeySources& sources);

std::string fill_in_keys(std::string_view text, const KeySources& sources);

// Warns of each %word% in that setting that looks like a key, but is none.
void warn_of_unknown_keys(const std::string& name, const KeySources& sources);

// Whether all ranks of a job get the same from `fill_in_keys`.
bool is_same_for_all_ranks(std::string_view text, const KeySources& sources);

// The rank, if a launcher has started this process as one.
std::optional<int> own_rank();
int rank_count();

}  // namespace ringside::rocprofsys
