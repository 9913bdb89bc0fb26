#include "analysis/setup/prediction.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <sstream>

#include "analysis/setup/advice.h"
#include "interpret/attempts.h"
#include "storage/segment.h"
#include "topology/input/catalogue.h"
#include "topology/input/topology_file.h"

namespace ringside {
namespace {

constexpr int kGpusPerHost = 8;

NodeSurvey node_log_of(const topology::Machine& machine) {
  std::ostringstream text;
  write_topology_file(machine, text);
  NodeSurvey node;
  node.facts.fingerprint = std::hash<std::string>()(text.str()) | 1;
  node.facts.cores = 64;
  node.facts.topology = make_segment(text.str());
  const auto add = [&](DeviceKind kind, const std::string& name, int dev) {
    node.devices.put({static_cast<std::uint32_t>(node.devices.size()), kind, name, 1, dev, "", ""});
  };
  for (const topology::Part* part : parts_of(machine)) {
    if (part->kind == topology::Part::Kind::kGpu) {
      add(DeviceKind::kGpu, topology::describe_bus_id(part->bus), -1);
    }
    for (const topology::Port& port : part->ports) add(DeviceKind::kRdmaPort, port.name, port.dev);
  }
  return node;
}

// It has the communicators "world", a "tensor" for each host, and a "data" for each GPU of a host.
// Each rank has an agent.
Job job_on(const topology::Machine& machine, int hosts, const std::string& settings = "",
           const std::function<void(int gpu, NodeSurvey&, ProcessLog&)>& change = {}) {
  const NodeSurvey node = node_log_of(machine);
  Recording recording;
  for (int host = 0; host < hosts; ++host) {
    for (int gpu = 0; gpu < kGpusPerHost; ++gpu) {
      AgentLog& log = recording.folders.emplace_back().log;
      log.node = node;
      const int rank = host * kGpusPerHost + gpu;
      ProcessLog& process = log.processes[rank + 1];
      process.identity.host = fmt::format("node{}", host);
      process.identity.environment = settings;
      process.identity.started = 1;
      process.identity.vendor = has_amd_gpus(machine) ? Vendor::kRccl : Vendor::kNccl;
      process.setup.has_seen_network = process.setup.opened_rdma = 1;
      const auto join = [&](std::string_view name, std::uint64_t id, int number, int size) {
        CommunicatorRecord record;
        record.index = process.communicators.size();
        record.id = id;
        record.created = 2 + record.index;
        record.rank = number;
        record.size = size;
        assign_text(record.name, name);
        assign_text(record.bus_id, topology::describe_bus_id(gpus_of(machine)[gpu]->bus));
        process.communicators.put(record);
      };
      join("world", 1, rank, hosts * kGpusPerHost);
      join("tensor", 100 + host, gpu, kGpusPerHost);
      join("data", 10 + gpu, host, hosts);
      if (change) change(gpu, log.node, process);
    }
  }
  return std::move(build_attempts(std::move(recording)).jobs.at(0));
}

CommunicatorIndex with_id(const Job& job, std::uint64_t id) {
  return static_cast<int>(std::ranges::find(job.communicators, id, &Communicator::id) -
                          job.communicators.begin());
}

TEST(Prediction, IsTheModelsForTheMembersOfEachCommunicator) {
  for (const char* name : {"hgx-h100", "mi300x"}) {
    const topology::Machine machine = topology::catalogue_machine(name);
    const Job job = job_on(machine, 3);
    const JobSetup setup(job);
    ASSERT_EQ(setup.kinds().size(), 1) << setup.nodes().at(0).problem;
    Predictor predictor(setup);
    for (const auto& [id, hosts] : {std::pair(1, 3), std::pair(101, 1)}) {
      const topology::Cluster cluster =
          topology::predict({{machine}, std::vector(hosts, 0), 1, setup.kinds()[0].context});
      const std::uint64_t part = 16 << 20;
      const auto choice = topology::CostModel(cluster).choose(
          topology::Collective::kAllGather, part * cluster.ranks(), {"float32", true, false});
      const double seconds =
          predictor.predict_seconds(with_id(job, id), Function::kAllGather, part).value();
      EXPECT_NEAR(seconds * 1e6, choice.value().microseconds.value(), 0.001);
    }
    const topology::Cluster data =
        topology::predict(request_for(setup, job.communicators[with_id(job, 15)]));
    EXPECT_EQ(data.ranks(), 3);
    EXPECT_EQ(data.first().view.gpu_part(0).bus, gpus_of(machine)[5]->bus);
  }
}

TEST(Prediction, FollowsTheSettings) {
  const auto forecast = [](const std::string& settings, Function function) {
    const Job job = job_on(topology::catalogue_machine("dgx-a100"), 2, settings);
    const JobSetup setup(job);
    return Predictor(setup).predict_seconds(with_id(job, 1), function, 1 << 30);
  };
  const double usual = forecast("", Function::kAllReduce).value();
  EXPECT_GT(forecast("NCCL_PROTO=LL", Function::kAllReduce).value(), usual);
  EXPECT_GT(forecast("NCCL_IB_HCA==mlx5_0", Function::kAllReduce).value(), 3 * usual);
  EXPECT_FALSE(forecast("", Function::kSend));
  EXPECT_FALSE(forecast("NCCL_ALGO=Rong", Function::kAllReduce));
}

TEST(Prediction, JoinsAgentsThatEachSeeOneGpu) {
  const topology::Machine machine = topology::catalogue_machine("hgx-h100");
  const Job job = job_on(machine, 1, "", [&](int gpu, NodeSurvey& node, ProcessLog& /*process*/) {
    topology::Machine seen = machine;
    for (topology::Part* part : parts_of(seen)) {
      if (part->gpu && part->gpu->rank != gpu) part->gpu.reset();
      if (part->gpu) part->gpu->dev = 0;
    }
    node = node_log_of(seen);
  });
  const JobSetup setup(job);
  const topology::Machine* joined = setup.machine_of(setup.nodes().at(0));
  ASSERT_NE(joined, nullptr) << setup.nodes()[0].problem;
  ASSERT_EQ(gpus_of(*joined).size(), kGpusPerHost);
  for (int gpu = 0; gpu < kGpusPerHost; ++gpu) {
    EXPECT_EQ(gpus_of(*joined)[gpu]->bus, gpus_of(machine)[gpu]->bus);
    EXPECT_EQ(gpus_of(*joined)[gpu]->gpu->dev, gpu);
  }
}

std::string kinds_of_advice(const Job& job) {
  std::vector<Advice> advice;
  advise_on_setup(job, advice);
  std::string kinds;
  for (const Advice& each : advice) kinds += each.kind;
  return kinds;
}

// Among them are machines with fewer NICs than GPUs. The MI250X's NICs are on its CPU.
TEST(Advice, NoneOnTheMachinesOfTheCatalogue) {
  for (const topology::CatalogueEntry& entry : topology::catalogue()) {
    const topology::Machine machine = topology::catalogue_machine(std::string(entry.name));
    if (gpus_of(machine).size() != kGpusPerHost) continue;
    EXPECT_EQ(kinds_of_advice(job_on(machine, 2)), entry.name == "mi250x" ? "no-gpu-direct" : "")
        << entry.name;
    EXPECT_EQ(kinds_of_advice(job_on(machine, 2, "NCCL_NET_GDR_LEVEL=PHB")), "") << entry.name;
  }
}

TEST(Advice, OneCoreIsRightForMpiWithoutAGpu) {
  for (const Vendor vendor : {Vendor::kNccl, Vendor::kMpi}) {
    const auto bind = [&](int /*gpu*/, NodeSurvey& /*node*/, ProcessLog& process) {
      process.identity.vendor = vendor;
      process.setup.cores = 1;
    };
    EXPECT_EQ(kinds_of_advice(job_on(topology::catalogue_machine("hgx-h100"), 1, "", bind)),
              vendor == Vendor::kMpi ? "" : "one-core");
  }
}

}  // namespace
}  // namespace ringside
