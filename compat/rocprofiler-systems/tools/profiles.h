// The profiles of rocprofiler-systems, made from `ringside report --json --by thread`.
#pragma once

#include <list>

#include "settings_json.h"

namespace ringside::rocprofsys {

struct ProfileNode {
  std::string name;
  std::uint64_t count = 0;
  double sum = 0;
  double self = 0;
  double sum_of_squares = 0;
  // Ringside keeps only the total of a job's collectives.
  bool has_spread = true;
  double minimum = 0;
  double maximum = 0;
  // When the first visit began. Siblings are sorted by this.
  double first = 0;
  std::list<ProfileNode> children = {};

  double mean() const { return count > 0 ? sum / static_cast<double>(count) : 0; }
  double variance() const;
};

struct Profile {
  Component component;
  // By the thread's number, which counts on through all processes.
  std::map<int, ProfileNode> threads = {};
  // What belongs to no one thread.
  ProfileNode shared = {};
};

// The profiles of samples are left out if there are none.
std::vector<Profile> make_profiles(const Json& report, const Settings& settings);

std::string profile_as_text(const Profile& profile);
Json profile_as_json(const Profile& profile);

}  // namespace ringside::rocprofsys
