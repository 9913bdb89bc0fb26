#include "analysis/setup/prediction.h"

#include <fmt/format.h>

#include <cmath>

namespace ringside {
namespace {

// A node's kind, followed by the GPUs of the communicator's members on it.
using NodeShare = std::vector<int>;

struct Shape {
  std::vector<NodeShare> nodes;
  int hosts_per_domain = 1;

  std::vector<int> key() const {
    std::vector<int> numbers = {hosts_per_domain};
    for (const NodeShare& share : nodes) {
      numbers.insert(numbers.end(), share.begin(), share.end());
      numbers.push_back(-1);
    }
    return numbers;
  }
};

Shape shape_of(const JobSetup& setup, const Communicator& communicator) {
  if (!communicator.library().uses_gpus) {
    throw std::runtime_error(fmt::format("{} is not modelled", communicator.library().name));
  }
  if (std::ssize(communicator.members) != communicator.size) {
    throw std::runtime_error("the recording lacks some members of the communicator");
  }
  Shape shape;
  std::map<const JobNode*, std::size_t> place_of;
  for (const Member& member : communicator.members) {
    const JobNode* node = setup.node_of(member.rank);
    if (node == nullptr) throw std::runtime_error("the library is not known");
    if (node->kind < 0) {
      throw std::runtime_error(
          fmt::format("the topology of {} is not known: {}", node->host, node->problem));
    }
    const auto [place, is_new] = place_of.try_emplace(node, shape.nodes.size());
    if (is_new) shape.nodes.push_back({node->kind});
    NodeShare& share = shape.nodes[place->second];
    const int gpu = setup.gpu_of(member.rank);
    if (std::count(share.begin() + 1, share.end(), gpu) > 0) {
      throw std::runtime_error(fmt::format("ranks share a GPU on {}", node->host));
    }
    share.push_back(gpu);
  }
  // The library counts an NVLink domain as one node.
  const int hosts = static_cast<int>(shape.nodes.size());
  const int domains = communicator.members.front().nodes;
  if (domains > 0 && domains < hosts) shape.hosts_per_domain = (hosts + domains - 1) / domains;
  return shape;
}

topology::Machine machine_with(const JobSetup& setup, const NodeShare& share) {
  topology::Machine machine = setup.kinds()[share.front()].machine;
  for (topology::Part* part : parts_of(machine)) {
    if (!part->gpu) continue;
    const auto member = std::find(share.begin() + 1, share.end(), part->gpu->rank);
    part->gpu->rank = static_cast<int>(member - share.begin()) - 1;
    if (member == share.end()) part->gpu.reset();
  }
  remove_parts(machine, [](const topology::Part& part) {
    return part.kind == topology::Part::Kind::kGpu && !part.gpu;
  });
  return machine;
}

topology::Request request_of(const JobSetup& setup, const Shape& shape) {
  topology::Request request;
  request.hosts_per_domain = shape.hosts_per_domain;
  request.context = setup.kinds()[shape.nodes.front().front()].context;
  if (!request.context.settings.graph_file.empty()) {
    throw std::runtime_error("the job has an NCCL_GRAPH_FILE, which is not in the recording");
  }
  std::map<NodeShare, int> machine_of;
  for (const NodeShare& share : shape.nodes) {
    const auto [machine, is_new] = machine_of.try_emplace(share, request.machines.size());
    if (is_new) request.machines.push_back(machine_with(setup, share));
    request.machine_of_host.push_back(machine->second);
  }
  return request;
}

// A network plugin reports its own ports' speeds, which the recording does not have.
void check_network_is_known(const JobSetup& setup, const Shape& shape) {
  if (std::ssize(shape.nodes) <= shape.hosts_per_domain) return;
  for (const NodeShare& share : shape.nodes) {
    if (setup.kinds()[share.front()].network == Network::kPlugin) {
      throw std::runtime_error("the ports of the job's network plugin are not known");
    }
  }
}

std::optional<topology::Collective> modelled_collective(Function function) {
  for (const topology::Collective collective : topology::kCollectives) {
    if (name_of(collective) == name_of(function)) return collective;
  }
  return std::nullopt;
}

}  // namespace

topology::Request request_for(const JobSetup& setup, const Communicator& communicator) {
  return request_of(setup, shape_of(setup, communicator));
}

const Predictor::Model& Predictor::model_of(CommunicatorIndex index) {
  std::shared_ptr<Model>& model = by_communicator_[index];
  if (model) return *model;
  model = std::make_shared<Model>();
  try {
    const Shape shape = shape_of(setup_, setup_.job().communicators[index]);
    const auto [known, is_new] = by_shape_.try_emplace(shape.key(), model);
    model = known->second;
    if (is_new) {
      check_network_is_known(setup_, shape);
      model->costs.emplace(model->cluster.emplace(topology::predict(request_of(setup_, shape))));
    }
  } catch (const std::runtime_error& /*not_modelled*/) {
    return *model;
  }
  return *model;
}

std::optional<double> Predictor::predict_seconds(CommunicatorIndex communicator, Function function,
                                                 std::uint64_t bytes) {
  const std::optional<topology::Collective> collective = modelled_collective(function);
  if (!collective) return std::nullopt;
  const Model& model = model_of(communicator);
  if (!model.costs || model.cluster->ranks() == 1) return std::nullopt;
  const std::uint64_t whole = is_sliced(*collective) ? bytes * model.cluster->ranks() : bytes;
  const auto choice =
      model.costs->choose(*collective, whole, topology::data_type_named("float32").value());
  const Nanoseconds time = choice ? std::llround(choice->microseconds.value_or(0) * 1000) : 0;
  return time > 0 ? std::optional(to_seconds(time)) : std::nullopt;
}

}  // namespace ringside
