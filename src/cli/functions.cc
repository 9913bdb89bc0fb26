#include <fcntl.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/commands.h"
#include "inspect/functions/plan.h"

namespace ringside {

int list_functions(const FunctionsOptions& options) {
  Descriptor descriptor(open(options.file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!descriptor) throw_errno("cannot read " + options.file);
  const auto file = std::make_shared<const ModuleFile>(
      ModuleFile{std::filesystem::canonical(options.file), std::move(descriptor)});
  FunctionChoice choice = options.choice;
  if (!choice.has_native()) choice.all_in = ".";
  unsetenv("DEBUGINFOD_URLS");
  const std::vector<PlannedFunction> functions = plan_patches(file, choice).functions;
  if (options.json) {
    Module module(file);
    auto rows = nlohmann::ordered_json::array();
    for (const PlannedFunction& function : functions) {
      const SourceLocation source = module.describe(function.address).back();
      rows.push_back({{"name", valid_utf8(function.name)},
                      {"address", function.address},
                      {"bytes", function.bytes},
                      {"instructions", function.instructions},
                      {"file", valid_utf8(source.file)},
                      {"line", source.line},
                      {"chosen_by", function.chosen_by},
                      {"obstacle", nullptr}});
      if (function.obstacle != nullptr) rows.back()["obstacle"] = function.obstacle;
    }
    write_stdout(nlohmann::ordered_json{{"functions", rows}}.dump(2) + "\n");
    return 0;
  }
  std::string text = fmt::format("{:>12}{:>9}\n", "instructions", "bytes");
  for (const PlannedFunction& function : functions) {
    text += fmt::format(
        "{:>12}{:>9}  {}{}\n", function.instructions, function.bytes, printable(function.name),
        function.obstacle != nullptr ? fmt::format("  (not traced: {})", function.obstacle) : "");
  }
  write_stdout(functions.empty() ? "no function is chosen\n" : text);
  return 0;
}

}  // namespace ringside
