// Properties that hold on any machine. TOPOLOGY_JOBS sets how many are tried.
#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <numeric>
#include <set>
#include <sstream>

#include "base/environment.h"
#include "base/text.h"
#include "report/topology/exploration.h"
#include "topology/advice/bound.h"
#include "topology/connections.h"
#include "topology/input/topology_file.h"
#include "topology/search/graph_file.h"
#include "unit/random_machine.h"

namespace ringside::topology {
namespace {

template <class Check>
void for_random_jobs(int usual_count, Check check) {
  // On these machines, a ring goes through the network inside a node, which is rare.
  std::set<int> seeds = {169, 414};
  const int count = parse_integer<int>(variable("TOPOLOGY_JOBS")).value_or(usual_count);
  for (int seed = 0; seed < count; ++seed) seeds.insert(seed);
  for (const int seed : seeds) {
    if (testing::Test::HasFailure()) return;
    SCOPED_TRACE("seed " + std::to_string(seed));
    simulator::Dice dice(seed);
    check(random_job(dice));
  }
}

void expect_whole_ring(const Cluster& cluster, int channel) {
  const std::vector<Edge> edges = ring_edges(cluster, channel);
  ASSERT_EQ(edges.size(), cluster.ranks());
  EXPECT_EQ(edges.front().from.rank, 0);
  std::vector<int> visits(cluster.ranks());
  for (std::size_t at = 0; at < edges.size(); ++at) {
    ++visits.at(edges[at].from.rank);
    EXPECT_EQ(edges[at].to.rank, edges[(at + 1) % edges.size()].from.rank);
  }
  EXPECT_EQ(std::ranges::count(visits, 1), cluster.ranks());
}

void expect_spanning_tree(const Cluster& cluster, int channel) {
  std::vector<int> parent(cluster.ranks(), -1);
  std::vector<int> children(cluster.ranks());
  for (const Edge& edge : tree_edges(cluster, channel)) {
    EXPECT_EQ(std::exchange(parent.at(edge.from.rank), edge.to.rank), -1);
    EXPECT_LE(++children.at(edge.to.rank), 3);
  }
  EXPECT_EQ(std::ranges::count(parent, -1), 1);
  for (int rank = 0; rank < cluster.ranks(); ++rank) {
    int steps = 0;
    for (int above = rank; above >= 0 && steps <= cluster.ranks(); above = parent[above]) ++steps;
    EXPECT_LE(steps, cluster.ranks()) << "rank " << rank << " is in a cycle";
  }
}

// Keeps its own accounts, from the paths alone, so that it does not share a fault with the search.
void expect_within_capacity(const View& view, const Graph& graph) {
  const std::vector<Link>& links = view.hardware->links;
  std::vector<double> loads(links.size());
  const auto send = [&](const Path& path, int from, int to, double bandwidth) {
    for (const int link : path.links) {
      EXPECT_EQ(std::exchange(from, links[link].to), links[link].from);
      loads[link] += bandwidth;
    }
    EXPECT_EQ(from, to);
  };
  const Terms& terms = graph.terms;
  const auto between = [&](int a, int b) {
    send(view.gpu_to_gpu[a][b], view.gpus[a], view.gpus[b], terms.intra_bandwidth);
  };
  for (const auto& [gpus, entry, exit] : graph.channels) {
    for (std::size_t at = 1; at < gpus.size(); ++at) between(gpus[at - 1], gpus[at]);
    if (!view.uses_network()) {
      if (terms.pattern == Pattern::kRing) between(gpus.back(), gpus.front());
      continue;
    }
    send(view.port_to_gpu[entry][gpus.front()], view.ports[entry], view.gpus[gpus.front()],
         terms.inter_bandwidth);
    const int last = terms.pattern == Pattern::kRing ? gpus.back() : gpus.front();
    const int other = terms.pattern == Pattern::kBalancedTree ? gpus[1] : last;
    for (const int gpu : {last, other}) {
      send(view.gpu_to_port[gpu][exit], view.gpus[gpu], view.ports[exit],
           terms.inter_bandwidth / 2);
    }
  }
  for (std::size_t link = 0; link < links.size(); ++link) {
    EXPECT_LE(loads[link], links[link].bandwidth * 1.0001);
  }
}

void expect_sound(const Cluster& cluster) {
  ASSERT_FALSE(cluster.channels.empty());
  for (std::size_t channel = 0; channel < cluster.channels.size(); ++channel) {
    expect_whole_ring(cluster, channel);
    expect_spanning_tree(cluster, channel);
  }
  for (const NodePlan& plan : cluster.plans) {
    for (const Graph* graph : {&plan.ring, &plan.tree}) {
      // RCCL's tables and the fallback assume their figures.
      if (graph->source == Graph::Source::kTable || graph->source == Graph::Source::kFallback) {
        continue;
      }
      expect_within_capacity(plan.view, *graph);
    }
  }
}

class ScratchFile {
 public:
  ~ScratchFile() { std::remove(path.c_str()); }
  const std::string path = testing::TempDir() + "ringside-topology-" + std::to_string(getpid());
};

std::string json_of(const Cluster& cluster) {
  Exploration found;
  found.cluster = cluster;
  found.type = data_type_named("float32").value();
  std::ostringstream text;
  write_json(found, true, text);
  return text.str();
}

TEST(Topology, RingsVisitEachRankOnceTreesSpanAndNoLinkIsOverCapacity) {
  for_random_jobs(100, [](const Request& request) { expect_sound(predict(request)); });
}

TEST(Topology, AllLocalGpusAtOnceAreThoseOfEachPort) {
  for_random_jobs(20, [](const Request& request) {
    const Cluster cluster = predict(request);
    const View& view = cluster.first().view;
    std::vector<int> each(view.ports.size());
    for (int port = 0; port < std::ssize(each); ++port) each[port] = view.local_gpu_of(port);
    EXPECT_EQ(view.local_gpus(), each);
  });
}

TEST(Topology, EveryCollectiveHasAMethodAndTakesAtLeastItsLatency) {
  for_random_jobs(20, [](const Request& request) {
    const Cluster cluster = predict(request);
    const CostModel model(cluster);
    for (const Collective collective : kCollectives) {
      for (const std::uint64_t bytes : usual_sizes()) {
        const Choice choice =
            model.choose(collective, bytes, data_type_named("bfloat16").value()).value();
        const Algorithm algorithm = choice.method.algorithm;
        EXPECT_EQ(choice.channels < 1,
                  algorithm == Algorithm::kDda || algorithm == Algorithm::kHierarchical);
        EXPECT_TRUE(std::isfinite(choice.microseconds.value()));
        EXPECT_EQ(choice.microseconds > 6, cluster.ranks() > 1);
      }
    }
  });
}

TEST(Topology, OptimizedRingsFitAndLieBetweenTheLibrarysAndTheBound) {
  int improved = 0;
  for_random_jobs(15, [&](const Request& request) {
    const Cluster cluster = predict(request);
    if (cluster.ranks() == 1) return;
    const Optimized optimized = optimize(cluster);
    expect_sound(optimized.cluster);
    const double bandwidth = optimized.cluster.ring.bandwidth();
    EXPECT_LE(bandwidth, capacity_bounds(cluster).bandwidth * 1.0001);
    if (std::ranges::none_of(cluster.plans,
                             [](const NodePlan& plan) { return plan.known.has_value(); })) {
      EXPECT_GE(bandwidth, cluster.ring.bandwidth());
    }
    improved += optimized.is_ours ? 1 : 0;
  });
  EXPECT_GT(improved, 0);
}

TEST(Topology, AWrittenGraphFileGivesTheSameRingsAndTrees) {
  for_random_jobs(25, [](Request request) {
    const Cluster cluster = predict(request);
    if (cluster.plans.size() > 1 || cluster.first().known) return;
    const ScratchFile file;
    const NodePlan& plan = cluster.first();
    {
      std::ofstream out(file.path);
      write_graph_file(plan.view, {&plan.ring, &plan.tree, &plan.nvls}, out);
    }
    request.context.settings.graph_file = file.path;
    const Cluster loaded = predict(request);
    EXPECT_EQ(loaded.first().ring.source, Graph::Source::kUser);
    EXPECT_FLOAT_EQ(loaded.ring.bandwidth(), cluster.ring.bandwidth());
    const auto connections = [](const Cluster& of) {
      const std::string json = json_of(of);
      return json.substr(json.find("\"rings\""));
    };
    EXPECT_EQ(connections(loaded), connections(cluster));
  });
}

TEST(Topology, AWrittenTopologyFileGivesTheSamePrediction) {
  for_random_jobs(15, [](Request request) {
    const std::string expected = json_of(predict(request));
    const ScratchFile file;
    for (Machine& machine : request.machines) {
      {
        std::ofstream out(file.path);
        write_topology_file(machine, out);
      }
      machine = read_topology_file(file.path);
      machine.is_file = false;
    }
    EXPECT_EQ(json_of(predict(request)), expected);
  });
}

TEST(Topology, ADamagedFileIsRefusedWithItsNameOrElseGivesSoundRings) {
  int refused = 0;
  for_random_jobs(80, [&, dice = simulator::Dice(7)](Request request) mutable {
    std::ostringstream whole;
    write_topology_file(request.machines.front(), whole);
    std::string text = whole.str();
    for (int edits = dice.between(1, 3); edits > 0; --edits) {
      text[text.find_last_of("0123456789", dice.between(20, text.size()))] =
          "019-x\"<"[dice.between(0, 6)];
    }
    const ScratchFile file;
    std::ofstream(file.path) << text;
    try {
      request.machines.front() = read_topology_file(file.path);
      EXPECT_NO_THROW(inspect(request.machines.front()));
      const Cluster cluster = predict(request);
      expect_sound(cluster);
      EXPECT_NO_THROW(inspect(cluster, capacity_bounds(cluster)));
      EXPECT_EQ(explain(cluster, capacity_bounds(cluster)).empty(), cluster.ranks() == 1);
    } catch (const std::runtime_error& error) {
      EXPECT_TRUE(std::string_view(error.what()).starts_with(file.path)) << error.what();
      ++refused;
    }
  });
  EXPECT_GT(refused, 0);
}

TEST(Topology, AVersionGetsItsVendorsNearestRules) {
  EXPECT_EQ(nearest_library(false, 0), Library::kNccl228);
  EXPECT_EQ(nearest_library(false, 23007), Library::kNccl230);
  EXPECT_EQ(nearest_library(false, 23102), Library::kNccl232);
  EXPECT_EQ(nearest_library(false, 30000), Library::kNccl232);
  EXPECT_EQ(nearest_library(true, 22707), Library::kRccl228);
  EXPECT_EQ(nearest_library(true, 23004), Library::kRccl230);
}

}  // namespace
}  // namespace ringside::topology
