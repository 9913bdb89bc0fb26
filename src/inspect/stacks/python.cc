// Python stacks, from py-spy (https://github.com/benfred/py-spy).
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/environment.h"
#include "base/files.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "inspect/stacks/stacks.h"

namespace ringside {
namespace {

using Json = nlohmann::json;

constexpr Nanoseconds kTimeout = 5 * kSecond;
// It reads a process that goes on running, so it can fail by chance.
constexpr int kTries = 3;

bool runs_python(pid_t pid) {
  const std::string maps = read_file(fmt::format("/proc/{}/maps", pid)).value_or("");
  for (const std::string_view line : split(maps, '\n')) {
    const std::string_view file = line.substr(line.rfind('/') + 1);
    if (file.starts_with("python") || file.starts_with("libpython")) return true;
  }
  return false;
}

template <class Value>
Value member_or(const Json& object, const char* key, Value fallback) {
  return object.contains(key) && !object[key].is_null() ? object[key].get<Value>() : fallback;
}

std::vector<StackFrame> parse_dump(const std::string& dump, pid_t pid) {
  std::vector<StackFrame> frames;
  for (const Json& thread : Json::parse(dump)) {
    StackFrame frame;
    frame.language = Language::kPython;
    frame.thread_name = member_or<std::string>(thread, "thread_name", "");
    // Without stopping the process, py-spy has thread ids only from Python 3.11 on, and only the
    // process's own. Made-up ones are negative.
    const auto made_up = -static_cast<std::int32_t>(frames.size()) - 1;
    frame.thread =
        frame.thread_name == "MainThread" ? pid : member_or(thread, "os_thread_id", made_up);
    for (const Json& entry : thread.at("frames")) {
      frame.function = entry.at("name");
      frame.file = entry.at("filename");
      frame.line = entry.at("line");
      frames.push_back(frame);
    }
  }
  return frames;
}

// For a wheel, that is the script beside which pip has put py-spy. The agent overwrites the
// original.
const Path started_as = program_invocation_name;

}  // namespace

// The last is beside the job's interpreter, for a virtual environment that was not activated.
std::vector<std::string> places_of_py_spy(pid_t pid) {
  if (const std::string_view named = variable(kPySpyVariable); !named.empty()) {
    return {std::string(named)};
  }
  std::error_code no_such_place;
  const Path self = std::filesystem::read_symlink("/proc/self/exe", no_such_place);
  const Path interpreter = read_file(fmt::format("/proc/{}/cmdline", pid)).value_or("").c_str();
  std::vector<std::string> places = {"py-spy", self.parent_path() / "py-spy"};
  if (started_as.is_absolute()) places.push_back(started_as.parent_path() / "py-spy");
  if (interpreter.has_parent_path()) {
    places.push_back(Path(fmt::format("/proc/{}/cwd", pid)) / interpreter.parent_path() / "py-spy");
  }
  return places;
}

Stacks take_python_stacks(pid_t pid) {
  if (!runs_python(pid)) return {};
  for (const std::string& program : places_of_py_spy(pid)) {
    const Command command{
        .arguments = {program, "dump", "--nonblocking", "--json", "--pid", std::to_string(pid)},
        .timeout = kTimeout};
    std::optional<CommandResult> result = run_command(command);
    for (int tries = 1; tries < kTries && result && result->wait_status != 0 && !result->timed_out;
         ++tries) {
      result = run_command(command);
    }
    if (!result) continue;
    if (result->timed_out) {
      return {{}, "no Python stack: py-spy did not answer within " + describe_duration(kTimeout)};
    }
    if (result->wait_status != 0) {
      return {
          {},
          fmt::format("no Python stack: py-spy {}: {}", describe_wait_status(result->wait_status),
                      result->errors.substr(0, result->errors.find('\n')))};
    }
    try {
      return {parse_dump(result->output, pid), ""};
    } catch (const Json::exception& error) {
      return {{},
              fmt::format("no Python stack: py-spy's output is not understood: {}", error.what())};
    }
  }
  return {{}, "for its Python stack, pip install py-spy"};
}

}  // namespace ringside
