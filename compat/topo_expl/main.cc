// RCCL's topo_expl, answered by `ringside topo`.
#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "base/text.h"
#include "models.h"
#include "prediction.h"
#include "result.h"
#include "self_test.h"

namespace ringside::topo_expl {
namespace {

// The exit statuses of RCCL's topo_expl.
constexpr int kExitFailure = 1;
constexpr int kExitMisuse = 2;

constexpr int kMostNodes = 16384;

struct Options {
  int model = -1;
  int nodes = 1;
  std::string architecture;
  bool is_test = false;
  Filter test_models;
  Filter test_nodes;
  std::string folder;
};

// topo_expl also takes "-m=5", where CLI11 leaves the sign in the value.
std::string bare(const std::string& value) {
  return std::string(trim(value.starts_with('=') ? value.substr(1) : value));
}

// CLI11 would read "010" as octal.
CLI::Validator decimal(int least, int most) {
  const auto read = [=](std::string& value) -> std::string {
    const std::optional<int> number = parse_integer<int>(bare(value));
    if (!number || *number < least || *number > most) {
      return fmt::format("\"{}\" is not a number from {} to {}", bare(value), least, most);
    }
    value = std::to_string(*number);
    return "";
  };
  return {read, ""};
}

void declare_options(CLI::App& app, Options& options) {
  const CLI::Validator is_model = decimal(0, static_cast<int>(models().size()) - 1);
  const CLI::Validator is_node_count = decimal(1, kMostNodes);
  CLI::Option* model = app.add_option("-m,--model", options.model, "Predict this model")
                           ->type_name("ID")
                           ->transform(is_model);
  CLI::Option* nodes = app.add_option("-n,--nodes", options.nodes, "On so many nodes (default: 1)")
                           ->type_name("N")
                           ->transform(is_node_count);
  CLI::Option* architecture =
      app.add_option("-a,--arch", options.architecture, "List only the models with this GPU")
          ->type_name("GFX")
          ->transform(bare)
          ->excludes(model, nodes);
  app.add_option(kModelsFlag, options.folder,
                 "Where the models' files are (default: models/, beside this program or here)")
      ->type_name("DIR")
      ->envname(kModelsVariable);
  CLI::Option* test =
      app.add_flag("-t,--test", options.is_test, "Try every model on 1, 2, 4, 8 and 16 nodes")
          ->excludes(model, nodes, architecture);
  const auto add_filter = [&](const char* flag, std::set<int>& values, const char* help,
                              const CLI::Validator& validator) {
    app.add_option(flag, values, help)
        ->type_name("N,N")
        ->delimiter(',')
        ->transform(validator)
        ->needs(test);
  };
  add_filter("--include-models", options.test_models.included, "Try only these", is_model);
  add_filter("--exclude-models", options.test_models.excluded, "Pass over these", is_model);
  add_filter("--include-nodes", options.test_nodes.included, "Try these sizes of job instead",
             is_node_count);
  add_filter("--exclude-nodes", options.test_nodes.excluded, "Pass over these sizes",
             is_node_count);
  app.footer("Without -m or -t it lists the models. The NCCL_* and RCCL_* variables apply.");
}

void explore_model(const ModelFinder& finder, int number, int nodes) {
  const Model& model = models()[number];
  const std::optional<Source> source = finder.find(model);
  const std::string lack =
      fmt::format("model {} is {}, which was not found", number, model.file_name());
  if (!source) throw std::runtime_error(fmt::format("{}; {}", lack, finder.advice()));
  if (source->file.empty()) {
    warn(fmt::format("{}, so Ringside's {} stands in, with bus ids of its own; {}", lack,
                     source->machine, finder.advice()));
  }
  const Prediction prediction = predict(model, *source, nodes);
  warn_of_unused_settings(prediction);
  print_result(number, prediction);
}

int run_shim(int count, char** arguments) {
  CLI::App app("Predicts RCCL's algorithm, protocol and channels. This topo_expl is Ringside's.",
               "topo_expl");
  Options options;
  declare_options(app, options);
  try {
    app.parse(count, arguments);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    throw std::invalid_argument(CLI::detail::find_and_replace(error.what(), "topo_expl: ", "") +
                                "; see `topo_expl --help`");
  }
  if (options.is_test) {
    const ModelFinder finder(options.folder, arguments[0]);
    return run_self_test(finder, options.test_models, options.test_nodes) ? 0 : kExitFailure;
  }
  if (options.model >= 0) {
    explore_model(ModelFinder(options.folder, arguments[0]), options.model, options.nodes);
  } else {
    fmt::print("Usage: topo_expl -m ID [-n NODES]; `topo_expl --help` has the rest\n\n");
    list_models(options.architecture);
  }
  return 0;
}

}  // namespace
}  // namespace ringside::topo_expl

int main(int count, char** arguments) try {
  const int status = ringside::topo_expl::run_shim(count, arguments);
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    ringside::throw_errno("cannot write the output");
  }
  return status;
} catch (const std::exception& error) {
  using namespace ringside::topo_expl;
  warn(error.what());
  return dynamic_cast<const std::invalid_argument*>(&error) != nullptr ? kExitMisuse : kExitFailure;
}
