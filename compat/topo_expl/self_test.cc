#include "self_test.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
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

class Examiner {
 public:
  explicit Examiner(const ModelFinder& finder) : finder_(finder) {}

  // Why it fails, or "".
  std::string examine(const Model& model, int nodes) {
    const std::optional<Source> source = finder_.find(model);
    if (!source || source->file.empty()) without_file_.insert(model.file_name());
    if (!source) return model.file_name() + " was not found";
    try {
      last_ = predict(model, *source, nodes);
      return last_->estimates.empty() ? "the settings leave AllReduce no method" : "";
    } catch (const std::runtime_error& error) {
      return error.what();
    }
  }

  void give_warnings() const {
    if (last_) warn_of_unused_settings(*last_);
    if (without_file_.empty()) return;
    warn(fmt::format("no file for {}, so Ringside's like machines stood in where it has them; {}",
                     counted(without_file_.size(), "model"), finder_.advice()));
  }

 private:
  const ModelFinder& finder_;
  std::set<std::string> without_file_;
  std::optional<Prediction> last_;
};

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

  Examiner examiner(finder);
  std::vector<std::string> failures;
  int done = 0;
  for (const int number : chosen) {
    for (const int nodes : sizes) {
      const std::string reason = examiner.examine(models()[number], nodes);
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
  examiner.give_warnings();
  return failures.empty();
}

}  // namespace ringside::topo_expl
