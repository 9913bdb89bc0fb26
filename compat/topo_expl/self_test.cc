#include "self_test.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <numeric>

#include "base/text.h"
#include "prediction.h"
#include "result.h"

namespace ringside::topo_expl {
namespace {

std::vector<int> select(const Filter& filter, std::vector<int> usual) {
  if (!filter.included.empty()) usual.assign(filter.included.begin(), filter.included.end());
  std::erase_if(usual, [&](int value) { return filter.excluded.contains(value); });
  return usual;
}

// Returns why the model fails, or "". A prediction that succeeds is left in `last`.
std::string examine(const Model& model, const std::optional<Source>& source, int nodes,
                    std::optional<Prediction>& last) try {
  if (!source) return model.file_name() + " was not found";
  last = predict(model, *source, nodes);
  return last->estimates.empty() ? "the settings leave AllReduce no method" : "";
} catch (const std::runtime_error& error) {
  return error.what();
}

void print_banner(std::string_view title) { fmt::print("{0:=<80}\n{1}\n{0:=<80}\n", "", title); }

}  // namespace

bool run_self_test(const ModelFinder& finder, const Filter& numbers, const Filter& node_counts) {
  std::vector<int> all(models().size());
  std::iota(all.begin(), all.end(), 0);
  const std::vector<int> chosen = select(numbers, all);
  const std::vector<int> sizes = select(node_counts, {1, 2, 4, 8, 16});
  const std::size_t total = chosen.size() * sizes.size();
  print_banner("Topology Explorer Test Suite");
  fmt::print("Number of models : {}\nNumber of nodes  : {}\n", chosen.size(), sizes.size());
  fmt::print("Nodes to test    : {}\nNumber of tests  : {}\n\n", fmt::join(sizes, ", "), total);

  std::optional<Prediction> last;
  std::set<std::string> without_file;
  std::vector<std::string> failures;
  int done = 0;
  for (const int number : chosen) {
    for (const int nodes : sizes) {
      const Model& model = models()[number];
      const std::optional<Source> source = finder.find(model);
      if (!source || source->file.empty()) without_file.insert(model.file_name());
      const std::string reason = examine(model, source, nodes, last);
      fmt::print("[{:3}/{:3}] Testing model {:2} with {:2} nodes... {}\n", ++done, total, number,
                 nodes, reason.empty() ? "PASSED" : "FAILED");
      std::fflush(stdout);
      if (reason.empty()) continue;
      failures.push_back(
          fmt::format("Model {:2}, {:2} nodes : {}", number, nodes, printable(reason)));
    }
  }
  fmt::print("\n");
  print_banner("TEST SUMMARY");
  fmt::print("\nTOTAL: {} tests | PASSED: {} | FAILED: {}\n", total, total - failures.size(),
             failures.size());
  if (!failures.empty()) {
    fmt::print("\nFAILED TESTS:\n{:-<20}\n{}\n", "", fmt::join(failures, "\n"));
  }
  if (last) warn_of_unused_settings(*last);
  if (!without_file.empty()) {
    warn(fmt::format("no file for {}, so Ringside's like machines stood in where it has them; {}",
                     counted(without_file.size(), "model"), finder.advice()));
  }
  return failures.empty();
}

}  // namespace ringside::topo_expl
