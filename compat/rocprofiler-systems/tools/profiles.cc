#include "profiles.h"

#include <utility>

#include "base/text.h"

namespace ringside::rocprofsys {
namespace {

// Threads sort by their process's position, then with the main thread first, then by id.
using ThreadKey = std::tuple<std::size_t, bool, int>;

// The report's entries for processes and threads have names that end in their id.
int id_in(const Json& entry) {
  const auto& name = entry.at("name").get_ref<const std::string&>();
  return parse_integer<int>(name.substr(name.rfind(' ') + 1)).value_or(0);
}

void add_entry(ProfileNode& node, const Json& entry) {
  const auto count = entry.at("count").get<std::uint64_t>();
  const double total = entry.at("total");
  const double first = entry.value("first", HUGE_VAL);
  const double minimum = entry.value("minimum", 0.0);
  const double deviation = entry.value("deviation", 0.0);
  const double mean = entry.value("mean", 0.0);
  node.first = node.count > 0 ? std::min(node.first, first) : first;
  node.minimum = node.count > 0 ? std::min(node.minimum, minimum) : minimum;
  node.maximum = std::max(node.maximum, entry.value("maximum", 0.0));
  node.count += count;
  node.sum += total;
  node.self += entry.value("self", total);
  node.sum_of_squares += static_cast<double>(count) * (deviation * deviation + mean * mean);
}

class ProfileMaker {
 public:
  ProfileMaker(const Json& report, const Settings& settings)
      : is_flat_(settings.is_on("FLAT_PROFILE")),
        joins_threads_(settings.is_on("COLLAPSE_THREADS")),
        deepest_(settings.number("MAX_DEPTH")) {
    for (const Json& process : report.at("processes")) {
      positions_.emplace(process.at("pid").get<int>(), positions_.size());
    }
    for (const char* kind : {"regions", "running", "blocked"}) {
      for_each_entry(report.at(kind),
                     [&](const ThreadKey& thread, const Json&) { numbers_[thread]; });
    }
    int number = 0;
    std::size_t process = 0;
    for (auto& [thread, own] : numbers_) {
      const bool is_next = std::exchange(process, std::get<0>(thread)) != std::get<0>(thread);
      if (is_next && settings.is_on("COLLAPSE_PROCESSES")) number = 0;
      own = number++;
    }
  }

  void add_tree(Profile& profile, const Json& source) {
    std::vector<ProfileNode*> path;
    for_each_entry(source, [&](const ThreadKey& thread, const Json& entry) {
      const std::size_t depth = is_flat_ ? 0 : entry.at("depth").get<std::size_t>() - 2;
      if (static_cast<double>(depth) > deepest_) return;
      path.resize(depth + 1);
      path[0] = &root(profile, thread);
      path.push_back(&child(*path.back(), entry.at("name")));
      add_entry(*path.back(), entry);
    });
  }

  void add_shared(Profile& profile, const std::string& name, const Json& entry) {
    if (entry.at("count") != 0) add_entry(child(profile.shared, name), entry);
  }

 private:
  void for_each_entry(const Json& source, auto visit) {
    int pid = 0;
    ThreadKey thread;
    for (const Json& entry : source.at("tree")) {
      const int depth = entry.at("depth");
      if (depth == 0) pid = id_in(entry);
      if (depth == 1) thread = {positions_[pid], id_in(entry) != pid, id_in(entry)};
      if (depth > 1) visit(thread, entry);
    }
  }

  ProfileNode& root(Profile& profile, const ThreadKey& thread) {
    return joins_threads_ ? profile.shared : profile.threads[numbers_[thread]];
  }

  ProfileNode& child(ProfileNode& parent, const std::string& name) {
    ProfileNode*& known = children_[{&parent, name}];
    if (known == nullptr) known = &parent.children.emplace_back(ProfileNode{name});
    return *known;
  }

  bool is_flat_;
  bool joins_threads_;
  double deepest_;
  std::map<int, std::size_t> positions_;
  std::map<ThreadKey, int> numbers_;
  std::map<std::pair<const ProfileNode*, std::string>, ProfileNode*> children_;
};

// One entry, for a single measurement.
Json entry_of(double value) {
  return {{"count", 1}, {"total", value}, {"mean", value}, {"minimum", value}, {"maximum", value}};
}

void add_processes(ProfileMaker& maker, Profile& profile, const Json& report, bool collapses) {
  const Component& component = profile.component;
  const Words names = split_at_any(component.metrics, ",");
  std::map<std::pair<std::string, int>, double> values;
  for (const Json& metric : report.at("metrics")) {
    if (metric.at("pid").is_null() || !contains(names, metric.at("name").get<std::string>())) {
      continue;
    }
    values[{metric.at("host"), metric.at("pid")}] +=
        metric.value("total", metric.value("maximum", 0.0)) /
        (metric.at("unit") == "seconds" ? 1 : component.unit_value);
  }
  for (const Json& process : report.at("processes")) {
    const int pid = process.at("pid");
    const std::string name = process.at("name");
    maker.add_shared(profile, collapses ? name : name + " " + std::to_string(pid),
                     entry_of(values[{process.at("host"), pid}]));
  }
}

ProfileNode with_visits_counted(const ProfileNode& node) {
  const auto count = static_cast<double>(node.count);
  ProfileNode counted{node.name, node.count, count, count, count, 1, 1};
  for (const ProfileNode& child : node.children) {
    counted.children.push_back(with_visits_counted(child));
  }
  return counted;
}

void put_in_order(ProfileNode& node) {
  node.children.sort([](const ProfileNode& left, const ProfileNode& right) {
    return std::tie(left.first, right.sum) < std::tie(right.first, left.sum);
  });
  for (ProfileNode& child : node.children) put_in_order(child);
}

}  // namespace

double ProfileNode::variance() const {
  return count > 1 ? std::max(sum_of_squares - sum * mean(), 0.0) / static_cast<double>(count - 1)
                   : 0;
}

void ProfileNode::merge(const ProfileNode& other) {
  minimum = count > 0 ? std::min(minimum, other.minimum) : other.minimum;
  maximum = std::max(maximum, other.maximum);
  count += other.count;
  sum += other.sum;
  self += other.self;
  sum_of_squares += other.sum_of_squares;
  std::map<std::string_view, ProfileNode*> by_name;
  for (ProfileNode& child : children) by_name[child.name] = &child;
  for (const ProfileNode& child : other.children) {
    if (by_name.contains(child.name)) {
      by_name[child.name]->merge(child);
    } else {
      children.push_back(child);
    }
  }
}

std::vector<Profile> make_profiles(const Json& report, const Json& trees,
                                   const Settings& settings) {
  ProfileMaker maker(report, settings);
  std::vector<Profile> profiles;
  profiles.reserve(kComponents.size());
  for (const Component& component : kComponents) profiles.push_back({component});
  Profile& regions = profiles[0];
  maker.add_tree(regions, report.at("regions"));
  for (const Json* list : {&report.at("ranges").at("flat"), &report.at("gpu").at("calls"),
                           &report.at("gpu").at("kernels"), &report.at("gpu").at("copies")}) {
    for (const Json& entry : *list) maker.add_shared(regions, entry.at("name"), entry);
  }
  for (const Json& root : trees) {
    if (root.at("frame").at("name") != "calls") continue;
    for (const Json& call : root.at("children")) {
      Json entry = call.at("metrics");
      entry["total"] = entry.at("time");
      entry["mean"] = entry.at("time").get<double>() / entry.at("count").get<double>();
      maker.add_shared(regions, call.at("frame").at("name"), entry);
    }
  }
  maker.add_tree(profiles[1], report.at("running"));
  maker.add_tree(profiles[1], report.at("blocked"));
  maker.add_tree(profiles[2], report.at("running"));
  for (Profile& profile : profiles) {
    for (auto& [number, root] : profile.threads) put_in_order(root);
    put_in_order(profile.shared);
  }
  for (Profile& profile : profiles) {
    const std::string_view name = profile.component.name;
    if (!contains(settings.list("TIMEMORY_COMPONENTS"), name)) continue;
    if (*profile.component.metrics != '\0') {
      add_processes(maker, profile, report, settings.is_on("COLLAPSE_PROCESSES"));
    } else if (name == "trip_count") {
      profile.shared = with_visits_counted(regions.shared);
      for (const auto& [number, root] : regions.threads) {
        profile.threads[number] = with_visits_counted(root);
      }
    }
  }
  // Scripts look for the first profile, so it is kept even if it is empty.
  profiles.erase(std::remove_if(profiles.begin() + 1, profiles.end(),
                                [](const Profile& profile) {
                                  return profile.threads.empty() && profile.shared.children.empty();
                                }),
                 profiles.end());
  return profiles;
}

}  // namespace ringside::rocprofsys
