// Writes the recording of a simulated training job of any size:
//   ringside-simulate DIR tensor=8 data=128 pipeline=4 steps=20 trouble=gpu culprit=1234 size=0.3
// Or that of a random job with a planted fault, whose right verdict it prints as JSON:
//   ringside-simulate DIR fault=mpi-wrong-tag seed=7 most-ranks=8
//   ringside-simulate --faults
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <span>

#include "base/text.h"
#include "simulator/simulation.h"
#include "simulator/training_recorder.h"

namespace ringside::simulator {
namespace {

using Settings = std::map<std::string_view, std::string_view>;

std::runtime_error unknown_setting(std::string_view name, std::string_view value) {
  return std::runtime_error(
      fmt::format("{}={} is not one of the settings in tests/simulator/main.cc", name, value));
}

void set(Training& job, std::string_view name, std::string_view value) {
  const std::map<std::string_view, int*> integers = {{"tensor", &job.tensor},
                                                     {"data", &job.data},
                                                     {"pipeline", &job.pipeline},
                                                     {"microbatches", &job.microbatches},
                                                     {"layers", &job.layers},
                                                     {"steps", &job.steps},
                                                     {"ranks-per-host", &job.ranks_per_host},
                                                     {"culprit", &job.culprit},
                                                     {"culprits", &job.culprits},
                                                     {"first-step", &job.first_step},
                                                     {"last-step", &job.last_step},
                                                     {"every", &job.every}};
  const std::map<std::string_view, double*> numbers = {{"size", &job.size},
                                                       {"chance", &job.chance},
                                                       {"jitter", &job.jitter},
                                                       {"pause-chance", &job.pause_chance}};
  const std::map<std::string_view, Style> styles = {
      {"blocking", Style::kBlocking}, {"overlapped", Style::kOverlapped}, {"halo", Style::kHalo}};
  const std::map<std::string_view, Trouble> troubles = {{"none", Trouble::kNone},
                                                        {"host", Trouble::kLateHost},
                                                        {"gpu", Trouble::kSlowGpu},
                                                        {"link", Trouble::kSlowLink},
                                                        {"absent", Trouble::kAbsent}};
  const std::optional<double> number = parse_number(value);
  if (name == "style" && styles.contains(value)) {
    job.style = styles.at(value);
  } else if (name == "trouble" && troubles.contains(value)) {
    job.trouble = troubles.at(value);
  } else if (name == "seed" && number) {
    job.seed = static_cast<std::uint64_t>(*number);
  } else if (integers.contains(name) && number) {
    *integers.at(name) = static_cast<int>(*number);
  } else if (numbers.contains(name) && number) {
    *numbers.at(name) = *number;
  } else {
    throw unknown_setting(name, value);
  }
}

void write_training(const Path& directory, const Settings& settings) {
  Training training;
  for (const auto& [name, value] : settings) set(training, name, value);
  create_recording(directory);
  std::optional<FolderWriter> writer;
  record_training(training, [&](int host, const AgentLog& log) {
    if (!writer) writer.emplace(directory / fmt::format("node{}", host));
    writer->write(log);
    if (log.agent.finished != 0) writer.reset();
  });
}

void write_scenario(const Path& directory, const Settings& settings) {
  Recipe recipe;
  int seed = 0;
  int most_ranks = 64;
  for (const auto& [name, value] : settings) {
    const auto named = std::ranges::find(recipes(), value, &Recipe::name);
    const int number = parse_integer<int>(value).value_or(-1);
    if (name == "fault" && named != recipes().end()) {
      recipe = *named;
    } else if (name == "seed" && number >= 0) {
      seed = number;
    } else if (name == "most-ranks" && number >= 2) {
      most_ranks = number;
    } else {
      throw unknown_setting(name, value);
    }
  }
  Dice dice(seed);
  const Scenario scenario = make_scenario(recipe, dice, most_ranks);
  create_recording(directory);
  const Recording recording = simulate(scenario, dice);
  for (const Folder& folder : recording.folders) {
    FolderWriter(directory / folder.path).write(folder.log);
  }
  if (scenario.expected_kind.empty()) return fmt::print("null\n");
  fmt::print("[\"{}\", [{}]]\n", scenario.expected_kind,
             fmt::join(scenario.expected_culprits, ", "));
}

void simulate_into(const Path& directory, std::span<char*> words) {
  Settings settings;
  for (const std::string_view word : words) {
    const std::size_t equals = word.find('=');
    settings[word.substr(0, equals)] = word.substr(equals + 1);
  }
  (settings.contains("fault") ? write_scenario : write_training)(directory, settings);
}

void list_faults() {
  for (const Recipe& recipe : recipes()) fmt::print("{}\n", recipe.name);
}

}  // namespace
}  // namespace ringside::simulator

int main(int count, char** arguments) try {
  if (count < 2) {
    throw std::runtime_error("usage: ringside-simulate DIR [NAME=VALUE...] | --faults");
  }
  if (std::string_view(arguments[1]) == "--faults") {
    ringside::simulator::list_faults();
  } else {
    ringside::simulator::simulate_into(arguments[1], {arguments + 2, arguments + count});
  }
  return 0;
} catch (const std::exception& error) {
  ringside::tell_user(error.what());
  return 2;
}
