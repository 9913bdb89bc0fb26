#include "result.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <set>

#include "base/environment.h"
#include "base/text.h"

namespace ringside::topo_expl {
namespace {

constexpr const char* kLogVariable = "NCCL_DEBUG";

// Unlike the library, topo_expl logs unless it is told not to.
bool wants_log() {
  const std::string level = upper_case(variable(kLogVariable));
  return level.empty() || level == "INFO" || level == "ABORT" || level == "TRACE";
}

void print_ranks(const Prediction& prediction) {
  const int per_node = static_cast<int>(prediction.gpus.size());
  fmt::print("nnodes = {}, nranks = {}\n", prediction.nodes, prediction.ranks());
  for (int rank = 0; rank < prediction.ranks(); ++rank) {
    fmt::print("Rank {} is on host {}\n", rank, rank / per_node);
  }
  for (int rank = 0; rank < prediction.ranks(); ++rank) {
    const Gpu& gpu = prediction.gpus[rank % per_node];
    fmt::print("Rank {}: node {} cudaDev {} GPU busId {:x}\n", rank, rank / per_node, gpu.device,
               gpu.bus_id);
  }
}

// These are lines of the log, which are marked with the last node and rank.
void print_estimates(const Prediction& prediction) {
  for (const Estimate& estimate : prediction.estimates) {
    fmt::print("[{}:{}] {:10} {} {} time {:f}\n", prediction.nodes - 1, prediction.ranks() - 1,
               estimate.bytes, estimate.algorithm, estimate.protocol, estimate.microseconds);
  }
}

void print_table(const Prediction& prediction) {
  const auto print_row = [](const auto&... cells) {
    fmt::print("| {:<15} | {:<15} | {:<15} | {:<10} | {:<10} | {:<12} |\n", cells...);
  };
  fmt::print("\nRunning fp32 production choices for algorithm/protocol/maxChannels\n");
  print_row("Max Size(B)", "Count", "Collective", "Algorithm", "Protocol", "Max Channels");
  fmt::print("|{0:-<17}|{0:-<17}|{0:-<17}|{0:-<12}|{0:-<12}|{0:-<14}|\n", "");
  for (const TableRow& row : prediction.table) {
    print_row(row.bytes, row.count, row.collective, row.algorithm, row.protocol, row.channels);
  }
}

}  // namespace

void warn(std::string_view message) {
  std::fflush(stdout);
  write_all(STDERR_FILENO, "topo_expl: " + printable(message) + "\n");
}

void warn_of_unused_settings(const Prediction& prediction) {
  std::set<std::string> unused;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (text.starts_with("NCCL_") || text.starts_with("RCCL_")) {
      unused.emplace(text.substr(0, text.find('=')));
    }
  }
  for (const std::string& name : prediction.used_settings) unused.erase(name);
  for (const char* name : {kLogVariable, kGraphDumpVariable}) unused.erase(name);
  if (!unused.empty()) warn(fmt::format("not taken into account: {}", fmt::join(unused, ", ")));
}

void print_result(int number, const Prediction& prediction) {
  if (wants_log()) {
    warn(
        "of RCCL's log only AllReduce's times are printed; `ringside topo --all` has the paths, "
        "rings and trees, and NCCL_DEBUG=VERSION leaves out the log");
  }
  const std::string title =
      fmt::format("topology using {}: {}", number, models()[number].description());
  fmt::print("Generating {}\n", title);
  print_ranks(prediction);
  if (wants_log()) print_estimates(prediction);
  print_table(prediction);
  fmt::print("Done generating {}\n", title);
}

}  // namespace ringside::topo_expl
