#include "listing.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <fstream>
#include <set>

#include "../tools/tools.h"
#include "base/subprocess.h"
#include "base/text.h"

namespace ringside::rocprofsys {
namespace {

using Functions = std::vector<nlohmann::json>;

Functions ask_ringside(const Path& file, const FunctionChoice& choice) {
  Command command{{ringside_program(), "functions", "--json", std::filesystem::absolute(file)}};
  for (const auto& [name, value] : settings_of(choice)) {
    command.arguments.push_back(fmt::format("--{}={}", name, value));
  }
  command.timeout = kNoTimeout;
  const std::optional<CommandResult> result = run_command(command);
  if (!result) throw_errno("cannot run " + command.arguments[0]);
  if (result->wait_status != 0) {
    const std::string_view error = trim(result->errors);
    throw std::runtime_error(std::string(error.substr(error.find(' ') + 1)));
  }
  Functions functions = nlohmann::json::parse(result->output).at("functions");
  for (nlohmann::json& function : functions) {
    const bool has_source = !function.at("file").get<std::string>().empty();
    if (!has_source) function["file"] = valid_utf8(file.filename());
  }
  return functions;
}

std::string text_at(const nlohmann::json& function, const char* key) {
  return printable(function.at(key).get<std::string>());
}

void print_list(const std::string& label, const std::string& form, const Functions& functions) {
  if (!form.starts_with("functions") && !form.starts_with("pair") && form != "modules") {
    throw std::runtime_error(
        fmt::format("--print-{}: {} is not functions, modules or pair", label, form));
  }
  std::map<std::string, std::string> by_module;
  for (const nlohmann::json& function : functions) {
    const std::string module = text_at(function, "file");
    std::string& lines = by_module[module];
    if (form == "modules") continue;
    lines += fmt::format("[{}]    {}[{}][{}]\n", label,
                         form.starts_with("pair") ? fmt::format("[{}] --> ", module) : "",
                         text_at(function, "name"), function.at("instructions").get<int>());
  }
  for (const auto& [module, lines] : by_module) fmt::print("[{}] {}\n{}", label, module, lines);
}

void print_reasons(const Functions& chosen) {
  const std::map<std::string, const char*> reasons = {
      {"functions", "function-include-regex"},
      {"functions-in", "module-include-regex"},
      {"functions-calling", "caller-include-regex"}};
  for (const nlohmann::json& function : chosen) {
    const auto reason = reasons.find(function.at("chosen_by"));
    if (!function.at("obstacle").is_null()) {
      fmt::print("[function][Skipping] {} :: '{}'\n", text_at(function, "obstacle"),
                 text_at(function, "name"));
    } else if (reason != reasons.end()) {
      fmt::print("[function][Forcing] {} :: '{}'\n", reason->second, text_at(function, "name"));
    }
  }
}

void write_list(const Path& path, const Functions& functions) {
  std::filesystem::create_directories(path.parent_path());
  std::ofstream file(path);
  if (path.extension() == ".json") {
    file << nlohmann::json(functions).dump(2) << '\n';
  } else {
    file << fmt::format("{:>12} {:>13}  {:<40}  {}\n", "AddressRange", "#Instructions", "Module",
                        "Function");
    for (const nlohmann::json& function : functions) {
      file << fmt::format("{:>12} {:>13}  {:<40}  {}\n", function.at("bytes").get<std::uint64_t>(),
                          function.at("instructions").get<int>(), text_at(function, "file"),
                          text_at(function, "name"));
    }
  }
  if (!file.flush()) throw_errno("cannot write " + path.string());
}

}  // namespace

void list_functions(const InstrumentFlags& flags, const FunctionChoice& choice, const Path& file,
                    const Path& output) {
  const bool writes = flags.has("--dump-info") || flags.is_on("--simulate");
  const bool explains = parse_integer<int>(flags.value("--verbose")).value_or(0) >= 2;
  const bool needs_all = writes || flags.has("--print-available") || flags.has("--print-excluded");
  if (!needs_all && !explains && !flags.has("--print-instrumented") && !flags.has("--output")) {
    return;
  }

  const Functions chosen = choice.has_native() ? ask_ringside(file, choice) : Functions();
  if (explains) print_reasons(chosen);
  std::map<std::string, Functions> lists = {
      {"available", needs_all ? ask_ringside(file, {}) : Functions()},
      {"excluded", {}},
      {"instrumented", {}}};
  std::set<std::uint64_t> traced;
  for (const nlohmann::json& function : chosen) {
    if (!function.at("obstacle").is_null()) continue;
    lists["instrumented"].push_back(function);
    traced.insert(function.at("address").get<std::uint64_t>());
  }
  for (const nlohmann::json& function : lists["available"]) {
    if (!traced.contains(function.at("address"))) lists["excluded"].push_back(function);
  }

  const Path folder = flags.has("--print-dir") ? flags.value("--print-dir")
                                               : fmt::format("rocprofsys-{}-output/instrumentation",
                                                             output.filename().string());
  InstrumentFlags::Values formats = flags.values("--print-format");
  if (formats.empty()) formats = {"txt", "json"};
  if (std::erase_if(formats, [](const auto& each) { return each != "txt" && each != "json"; }) >
      0) {
    tell_user("--print-format: only txt and json are written");
  }
  for (const auto& [label, functions] : lists) {
    if (flags.has("--print-" + label)) {
      print_list(label, flags.value("--print-" + label), functions);
    }
    for (const std::string& format : writes ? formats : InstrumentFlags::Values()) {
      write_list(folder / fmt::format("{}.{}", label, format), functions);
    }
  }
  if (writes) tell_user(printable("the lists of functions are in " + folder.string()));
  if (flags.has("--output")) {
    tell_user(printable(
        fmt::format("{} of {} will be traced", counted(traced.size(), "function"), file.string())));
  }
  std::fflush(stdout);
}

}  // namespace ringside::rocprofsys
