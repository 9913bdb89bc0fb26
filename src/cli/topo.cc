#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <map>

#include "analysis/setup/prediction.h"
#include "base/output_file.h"
#include "cli/commands.h"
#include "cli/verdicts/verdict.h"
#include "interpret/attempts.h"
#include "report/topology/exploration.h"
#include "topology/advice/what_if.h"
#include "topology/input/catalogue.h"
#include "topology/input/this_machine.h"
#include "topology/input/topology_file.h"
#include "topology/search/graph_file.h"

namespace ringside::topology {
namespace {

Variables environment() {
  Variables variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::size_t equals = text.find('=');
    if (equals != std::string_view::npos) {
      variables.emplace(text.substr(0, equals), text.substr(equals + 1));
    }
  }
  return variables;
}

Context context_for(const Machine& machine, const TopoOptions& options) {
  const Library usual = has_amd_gpus(machine) ? Library::kRccl228 : Library::kNccl228;
  const Rules rules = rules_of(library_named(options.library).value_or(usual));
  return {rules, read_settings(environment(), rules), !options.no_p2p};
}

// The largest communicator of the latest attempt. Our own variables override the job's settings.
Request read_recorded_request(const TopoOptions& options) {
  const Attempts attempts = recover_and_read(options.files.front());
  const Communicator* largest = nullptr;
  for (const Communicator& each : attempts.jobs.empty() ? std::span<const Communicator>()
                                                        : attempts.jobs.back().communicators) {
    if (each.library().uses_gpus && (largest == nullptr || each.size > largest->size)) {
      largest = &each;
    }
  }
  if (largest == nullptr) {
    throw std::runtime_error(options.files.front() + " has no communicator of NCCL or RCCL");
  }
  const JobSetup setup(attempts.jobs.back());
  Request request = request_for(setup, *largest);
  Variables variables = environment();
  const Variables& recorded =
      setup.kinds()[setup.node_of(largest->members.front().rank)->kind].variables;
  variables.insert(recorded.begin(), recorded.end());
  const Rules rules =
      rules_of(library_named(options.library).value_or(request.context.rules.library));
  request.context = {rules, read_settings(variables, rules), !options.no_p2p};
  return request;
}

Request read_given_request(const TopoOptions& options) {
  Request request;
  std::map<std::string, int> machine_of_file;
  for (const std::string& file : options.files) {
    const auto [known, is_new] = machine_of_file.emplace(file, request.machines.size());
    if (is_new) request.machines.push_back(read_topology_file(file));
    request.machine_of_host.push_back(known->second);
  }
  if (request.machines.empty()) {
    request.machine_of_host = {0};
    request.machines.push_back(options.machine.empty() ? read_this_machine()
                                                       : catalogue_machine(options.machine));
  }
  request.context = context_for(request.machines.front(), options);
  return request;
}

Request read_request(const TopoOptions& options) {
  std::error_code ignored;
  const bool is_recording =
      options.files.size() == 1 && std::filesystem::is_directory(options.files[0], ignored);
  Request request = is_recording ? read_recorded_request(options) : read_given_request(options);
  const int listed = request.machine_of_host.size();
  const int hosts = options.nodes > 0 ? options.nodes : listed;
  if (hosts < listed && !is_recording) {
    throw std::runtime_error(fmt::format("--nodes {} is fewer than the {} files", hosts, listed));
  }
  request.machine_of_host.resize(hosts, int{request.machine_of_host.back()});
  if (options.mnnvl) request.hosts_per_domain = hosts;
  if (options.domain_nodes > 0) request.hosts_per_domain = options.domain_nodes;
  return request;
}

// The job after the what-if, if there is one.
std::optional<Request> changed_request(Request request, const TopoOptions& options) {
  const Changes changes{options.removed, options.slowed};
  if (changes.empty() && options.compare.empty()) {
    if (options.on_node >= 0) {
      throw std::runtime_error("--on-node needs --remove, --slow or --compare");
    }
    return std::nullopt;
  }
  const auto changed = [&](const Machine& machine) {
    return changes.empty() ? read_topology_file(options.compare) : change(machine, changes);
  };
  if (options.on_node >= std::ssize(request.machine_of_host)) {
    throw std::runtime_error(fmt::format("--on-node {}: the job's nodes are 0 to {}",
                                         options.on_node, request.machine_of_host.size() - 1));
  }
  if (options.on_node >= 0) {
    int& kind = request.machine_of_host[options.on_node];
    request.machines.push_back(changed(request.machines[kind]));
    kind = request.machines.size() - 1;
  } else if (changes.empty()) {
    request.machines = {changed({})};
    std::ranges::fill(request.machine_of_host, 0);
    request.context = context_for(request.machines.front(), options);
  } else {
    std::ranges::transform(request.machines, request.machines.begin(), changed);
  }
  return request;
}

// Refuses to write over a file in `used`, and adds the new file to them. Skips an empty path.
void write_unused(std::vector<std::string>& used, const std::string& path,
                  const std::function<void(std::ostream&)>& write) {
  if (path.empty()) return;
  for (const std::string& other : used) {
    if (std::error_code ignored; std::filesystem::equivalent(path, other, ignored)) {
      throw std::runtime_error(
          fmt::format("{} is already in use by this command; write to another file", path));
    }
  }
  write_output(path, write);
  used.push_back(path);
}

// Nodes that differ each need their own file: "graph.xml" becomes "graph.0.xml" and so on.
std::vector<std::string> write_graphs(const Cluster& cluster, const std::string& path,
                                      std::vector<std::string>& used) {
  std::vector<std::string> paths;
  for (const NodePlan& plan : cluster.plans) {
    std::filesystem::path own = path;
    if (cluster.plans.size() > 1) {
      own.replace_extension(fmt::format("{}{}", paths.size(), own.extension().string()));
    }
    paths.push_back(own);
    write_unused(used, own, [&](std::ostream& out) {
      write_graph_file(plan.view, {&plan.ring, &plan.tree, &plan.nvls}, out);
    });
  }
  return paths;
}

Exploration explore(const TopoOptions& options) {
  const Request given = read_request(options);
  const std::optional<Request> changed = changed_request(given, options);
  const Request& request = changed ? *changed : given;
  const auto changed_host = options.on_node >= 0 ? std::optional(options.on_node) : std::nullopt;
  Exploration found = describe_machines(request, changed_host);
  found.type = data_type_named(options.data_type).value();
  if (!options.sizes.empty()) found.sizes = options.sizes;
  found.channel = options.channel;
  // A partial topology file can be drawn, but anything more needs GPUs.
  const bool needs_gpus =
      changed || options.optimize || given.machines.size() > 1 || !options.dump_graphs.empty();
  if (gpus_of(found.machine).empty() && !needs_gpus) {
    found.observations = inspect(found.machine);
    return found;
  }
  add_predictions(request, changed ? &given : nullptr, changed_host, found);
  if (options.optimize) found.optimized = optimize(*found.cluster);
  if (options.channel >= std::ssize(found.shown().channels)) {
    throw std::runtime_error(fmt::format("--channel {}: the channels are 0 to {}", options.channel,
                                         found.shown().channels.size() - 1));
  }
  return found;
}

}  // namespace

int explore_topology(const TopoOptions& options) {
  if (options.list_machines) {
    for (const CatalogueEntry& entry : catalogue()) {
      fmt::print("{:10}{}\n", entry.name, entry.summary);
    }
    return 0;
  }
  Exploration found = explore(options);
  std::vector<std::string> used = options.files;
  used.push_back(options.compare);
  if (found.cluster) used.push_back(found.cluster->context->settings.graph_file);
  if (found.optimized) {
    found.graph_files = write_graphs(found.optimized->cluster, options.output, used);
  }
  if (!options.dump_graphs.empty()) write_graphs(*found.cluster, options.dump_graphs, used);
  write_unused(used, options.dump_topology,
               [&](std::ostream& out) { write_topology_file(found.machine, out); });
  write_unused(used, options.svg, [&](std::ostream& out) { write_svg(found, out); });
  write_unused(used, options.dot, [&](std::ostream& out) { write_graphviz(found, out); });
  (options.json ? write_json : write_text)(found, options.all, std::cout);
  if (!std::cout.flush()) throw_errno("cannot write the output");
  return 0;
}

}  // namespace ringside::topology
