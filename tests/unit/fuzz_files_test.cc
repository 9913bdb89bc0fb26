// The files that people write are either read or refused with a message. simulator/fuzzing.h says
// how to run these for longer.
#include <gtest/gtest.h>

#include <sstream>

#include "base/settings_file.h"
#include "report/topology/exploration.h"
#include "topology/input/topology_file.h"
#include "topology/search/graph_file.h"
#include "unit/mutation.h"
#include "unit/random_machine.h"

namespace ringside::simulator {
namespace {

void mutate_a_little(std::string& text, Dice& dice) {
  for (int count = dice.between(1, 3); count > 0; --count) mutate_text(text, dice);
}

TEST(FuzzSettings, AreTheSameFromWindowsOrAreRefusedByName) {
  const ScratchDirectory scratch;
  const Path path = scratch.path() / "config";
  const auto read = [&](const std::string& text) {
    save_file(path, text);
    std::string found;
    try {
      for (const auto& [name, entry] :
           read_settings_file(path, {"stall-after", "on-verdict", "only", "trace"})) {
        found += name + "=" + entry.value + " at " + entry.place + "\n";
      }
    } catch (const std::runtime_error& error) {
      found = error.what();
      EXPECT_TRUE(found.starts_with(path.string())) << found;
    }
    return found;
  };
  for (Seeds seeds(300); seeds.next();) {
    Dice dice(seeds.seed());
    std::string text =
        "stall-after = 30 # s\nexport RINGSIDE_TRACE=1\n\n--only='gpu,api'\n"
        "on_verdict = \"echo '#' >> log\" # it's\n";
    mutate_a_little(text, dice);
    text.insert(0, "# Ours.\n");
    std::string from_windows = "\xef\xbb\xbf";
    for (const char letter : text) from_windows += letter == '\n' ? "\r\n" : std::string(1, letter);
    ASSERT_EQ(read(text), read(from_windows)) << "seed " << seeds.seed();
  }
}

TEST(SettingsFile, MayHaveNoBreakSpacesAroundNamesAndValues) {
  const ScratchDirectory scratch;
  save_file(scratch.path() / "config", "\u00a0output\u00a0=\u00a0 a\u00a0b\u00a0\n\u00a0\n");
  EXPECT_EQ(read_settings_file(scratch.path() / "config", {"output"}).at("output").value,
            "a\u00a0b");
}

// Larger ones take the same paths, and far longer.
topology::Request small_job(Dice& dice) {
  for (;;) {
    topology::Request job = topology::random_job(dice);
    if (job.machines.size() == 1 && job.machine_of_host.size() <= 3 &&
        gpus_of(job.machines[0]).size() <= 4) {
      return job;
    }
  }
}

// As `ringside topo` does. False if the input is refused.
bool explore_changed_job(const std::function<topology::Request()>& read, Dice& dice) try {
  const topology::Request job = read();
  topology::Exploration found = describe_machines(job, std::nullopt);
  found.type = topology::data_type_named("float32").value();
  found.sizes = {8, 1 << 30};
  if (gpus_of(found.machine).empty()) {
    found.observations = inspect(found.machine);
  } else {
    add_predictions(job, nullptr, std::nullopt, found);
    if (dice.between(0, 15) == 0) found.optimized = optimize(*found.cluster);
  }
  std::ostringstream text;
  write_text(found, true, text);
  EXPECT_EQ(text.str().find('\x1b'), std::string::npos) << text.str();
  write_json(found, true, text);
  write_svg(found, text);
  write_graphviz(found, text);
  write_topology_file(found.machine, text);
  return true;
} catch (const std::runtime_error& error) {
  // Others, such as fmt's, are not meant for the user.
  EXPECT_EQ(typeid(error), typeid(std::runtime_error)) << error.what();
  return false;
}

TEST(FuzzTopology, FilesGraphsAndVariablesArePredictedOrRefused) {
  const ScratchDirectory scratch;
  int predicted = 0;
  for (Seeds seeds(150); seeds.next();) {
    SCOPED_TRACE(seeds.seed());
    Dice dice(seeds.seed());
    topology::Request job = small_job(dice);
    const auto read = [&] {
      std::ostringstream out;
      const int part = dice.between(0, 5);
      if (part == 0) {
        const topology::Cluster cluster = predict(job);
        const topology::NodePlan& plan = cluster.plans[0];
        write_graph_file(plan.view, {&plan.ring, &plan.tree, &plan.nvls}, out);
      } else if (part == 1) {
        out << pick(dice, {"NCCL_ALGO=ring;allreduce:^tree", "NCCL_PROTO=LL,Simple",
                           "NCCL_RINGS=N0 0 1 2 3 N1|N1 3 2 1 0 N0", "NCCL_MIN_NCHANNELS=4",
                           "NCCL_MAX_NCHANNELS=4", "NCCL_P2P_LEVEL=PXB", "NCCL_NET_GDR_LEVEL=3"});
      } else {
        write_topology_file(job.machines[0], out);
      }
      std::string text = out.str();
      mutate_a_little(text, dice);
      if (part == 0) {
        job.context.settings.graph_file = scratch.path() / "graphs.xml";
        save_file(job.context.settings.graph_file, text);
      } else if (part == 1) {
        const std::size_t equals = text.find('=');
        job.context.settings =
            read_settings({{text.substr(0, equals), text.substr(equals + 1)}}, job.context.rules);
      } else {
        // Beside sound hosts, or on all.
        job.machines.push_back(topology::read_topology_text("changed", text));
        std::fill_n(job.machine_of_host.begin(), dice.toss() ? 1 : job.machine_of_host.size(), 1);
      }
      return job;
    };
    predicted += explore_changed_job(read, dice) ? 1 : 0;
  }
  EXPECT_GT(predicted, 0);
}

}  // namespace
}  // namespace ringside::simulator
