#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "report/lists.h"
#include "report/profile/baseline.h"

namespace ringside {
namespace {

// By name: the values that its ranks or nodes have.
using SetupFacts = std::map<std::string, std::set<std::string>>;

// These differ from run to run of one job, and say nothing of its speed.
bool is_incidental(std::string_view name) {
  return name == "NCCL_COMM_ID" || name == "NCCL_HOSTID" || name == "NCCL_PROFILER_PLUGIN" ||
         name.ends_with("DEBUG_FILE") || name.ends_with("DUMP_FILE") ||
         name.ends_with("TEMP_FILE") || name.ends_with("PIPE_FILE");
}

std::string describe_counts(const std::map<std::string, int>& counts) {
  const auto parts = transformed(
      counts, [](const auto& each) { return fmt::format("{} x {}", each.second, each.first); });
  return parts.empty() ? "none" : fmt::format("{}", fmt::join(parts, ", "));
}

void add_machine(const topology::Machine& machine, SetupFacts& facts) {
  std::map<std::string, int> gpus;
  std::map<std::string, int> ports;
  std::map<std::string, int> links;
  double fabric = 0;
  for (const topology::Part* part : parts_of(machine)) {
    for (const topology::Port& port : part->ports) {
      ++ports[fmt::format("{:g} Gb/s{}", port.megabits / 1000,
                          port.gpu_direct ? " with GPUDirect" : "")];
    }
    if (!part->gpu) continue;
    ++gpus[architecture_of(*part->gpu)];
    ++links[describe(part->link)];
    for (const topology::FabricLink& link : part->gpu->fabric) fabric += link.count;
  }
  facts["a node's GPUs"].insert(describe_counts(gpus));
  facts["a node's network ports"].insert(describe_counts(ports));
  facts["the GPUs' PCIe links"].insert(describe_counts(links));
  facts["the GPUs' NVLink or xGMI links"].insert(fmt::format("{:g}", fabric));
}

SetupFacts facts_about(const Report& report, bool with_machines) {
  SetupFacts facts;
  const Job* job = report.verdict.job;
  if (job == nullptr) return facts;
  std::set<std::string_view> hosts;
  std::map<std::string_view, std::size_t> ranks_with;
  for (const Rank& rank : job->ranks) {
    const Process& process = *rank.process;
    hosts.insert(process.host);
    if (!process.is_bystander) facts["library"].insert(process.library_release);
    std::map<std::string_view, std::string_view> settings;
    for (const std::string_view entry : split(process.environment, '\0')) {
      const std::size_t equals = std::min(entry.find('='), entry.size() - 1);
      if (entry.starts_with("TORCH_") || entry.starts_with("UCX_") || entry.starts_with("FI_")) {
        settings[entry.substr(0, equals)] = entry.substr(equals + 1);
      }
    }
    for (const auto& each : library_settings_of(process)) settings[each.name] = each.value;
    for (const auto& [name, value] : settings) {
      if (is_incidental(name)) continue;
      facts[std::string(name)].emplace(value);
      ++ranks_with[name];
    }
  }
  for (const auto& [name, count] : ranks_with) {
    if (count < job->ranks.size()) facts[std::string(name)].insert("not set");
  }
  facts["ranks"] = {std::to_string(job->ranks.size())};
  facts["hosts"] = {std::to_string(hosts.size())};
  if (!with_machines) return facts;
  for (const NodeKind& kind : report.setup->kinds()) add_machine(kind.machine, facts);
  return facts;
}

std::optional<std::string> describe_values(const std::set<std::string>& values) {
  constexpr std::size_t kMostValues = 4;
  if (values.empty()) return std::nullopt;
  const std::size_t shown = std::min(values.size(), kMostValues);
  return fmt::format(
      "{}{}", fmt::join(values.begin(), std::next(values.begin(), shown), " or "),
      shown < values.size() ? fmt::format(" or {} more", values.size() - shown) : "");
}

}  // namespace

std::vector<SetupChange> compare_setups(const Report& before, const Report& after) {
  const auto has_machines = [](const Report& report) {
    return report.setup && !report.setup->kinds().empty();
  };
  const bool with_machines = has_machines(before) && has_machines(after);
  SetupFacts old = facts_about(before, with_machines);
  SetupFacts now = facts_about(after, with_machines);
  for (const auto& [name, values] : old) now.try_emplace(name);
  std::vector<SetupChange> changes;
  for (const auto& [name, values] : now) {
    if (values == old[name]) continue;
    changes.push_back({name, describe_values(old[name]), describe_values(values)});
  }
  for (const auto& [was, is] : match_calls(before, after)) {
    if (was == nullptr || is == nullptr || was->choice.empty() || is->choice.empty()) continue;
    if (was->choice != is->choice) {
      changes.push_back({after.describe(*is), was->choice, is->choice});
    }
  }
  return changes;
}

}  // namespace ringside
