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
  double minimum = 0;
  double maximum = 0;
  // When the first visit began. Siblings are sorted by this.
  double first = 0;
  std::list<ProfileNode> children = {};

  double mean() const { return count > 0 ? sum / static_cast<double>(count) : 0; }
  double variance() const;
  // Adds the other's visits, and its children's to those of the same name.
  void merge(const ProfileNode& other);
};

struct Profile {
  Component component;
  // By the thread's number, which counts on through all processes unless they are collapsed.
  std::map<int, ProfileNode> threads = {};
  // What belongs to no one thread.
  ProfileNode shared = {};
};

// `trees` is `ringside export --format hatchet`. The profiles of samples are left out if there are
// none.
std::vector<Profile> make_profiles(const Json& report, const Json& trees, const Settings& settings);

std::string profile_as_text(const Profile& profile);
Json profile_as_json(const Profile& profile, bool with_tree);

}  // namespace ringside::rocprofsys
