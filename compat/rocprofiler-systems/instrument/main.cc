// rocprof-sys-instrument. It becomes rocprof-sys-run, with Ringside's settings for the functions in
// its environment; or it writes a copy of the file that has those settings embedded.
#include <fcntl.h>
#include <fmt/format.h>

#include "../tools/program_path.h"
#include "../tools/tools.h"
#include "base/embedded_settings.h"
#include "base/settings_file.h"
#include "base/subprocess.h"
#include "listing.h"

namespace ringside::rocprofsys {
namespace {

// A library must keep its name.
Path usual_output(const Path& file) {
  Path name = file.filename();
  std::error_code is_absent;
  if (!std::filesystem::equivalent(name, file, is_absent)) return name;
  const bool is_library = name.string().find(".so") != std::string::npos;
  return is_library ? "instrumented" / name : Path(name.string() + ".inst");
}

void write_copy(const Path& file, const Path& output, const std::vector<std::string>& entries) {
  std::error_code is_absent;
  if (std::filesystem::equivalent(file, output, is_absent)) {
    throw std::runtime_error(fmt::format("--output: {} is the original", output.string()));
  }
  std::filesystem::create_directories(std::filesystem::absolute(output).parent_path());
  // An earlier copy may be running.
  if (std::filesystem::is_regular_file(output)) std::filesystem::remove(output);
  std::filesystem::copy_file(file, output);
  std::filesystem::permissions(output, std::filesystem::perms::owner_write,
                               std::filesystem::perm_options::add);
  std::string settings;
  for (const std::string& entry : entries) settings.append(entry).push_back('\0');
  Descriptor copy(open(output.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (!write_all(copy.get(), embedded_form(settings)) || !copy.close()) {
    throw_errno("cannot write " + output.string());
  }
  tell_user(printable(fmt::format("wrote {}, for rocprof-sys-run to trace", output.string())));
}

[[noreturn]] void run_traced(std::vector<std::string> command,
                             const std::vector<std::string>& entries) {
  for (const std::string& entry : entries) {
    const std::size_t equals = entry.find('=');
    setenv(entry.substr(0, equals).c_str(), entry.c_str() + equals + 1, 0);
  }
  command.insert(command.begin(), {compat_prefix() / "bin/rocprof-sys-run", "--"});
  execv(command[0].c_str(), pointers_to(command).data());
  throw_errno("cannot run " + command[0]);
}

void instrument(const InstrumentFlags& flags) {
  if (flags.has("--help")) return fmt::print("{}", instrument_help());
  if (flags.has("--version")) {
    return fmt::print("rocprof-sys-instrument v{} (Ringside)\n", ROCPROFSYS_VERSION);
  }
  if (flags.command.empty()) {
    throw std::runtime_error("a command is needed: rocprof-sys-instrument [FLAGS] -- COMMAND");
  }
  const Path file = find_named_file(flags.command[0]);
  if (file.empty()) throw std::runtime_error("there is no file " + flags.command[0]);
  FunctionChoice choice = flags.choice();
  // Ringside leaves out the system's files unless it is told otherwise.
  if (choice.has_native() && choice.modules.empty() &&
      std::filesystem::canonical(file).string().starts_with("/usr/")) {
    choice.modules = ".";
  }
  std::vector<std::string> entries = flags.environment();
  for (const auto& [name, value] : settings_of(choice)) {
    entries.push_back(fmt::format("{}={}", variable_for_setting(name), value));
  }
  const Path output = !flags.has("--output")            ? file
                      : flags.value("--output").empty() ? usual_output(file)
                                                        : Path(flags.value("--output"));
  list_functions(flags, choice, file, output);
  if (flags.is_on("--simulate")) return;
  if (flags.has("--output")) return write_copy(file, output, entries);
  std::vector<std::string> command = flags.command;
  if (file == command[0] && !file.has_parent_path()) command[0] = "./" + command[0];
  run_traced(command, entries);
}

}  // namespace
}  // namespace ringside::rocprofsys

int main(int count, char** words) try {
  using ringside::rocprofsys::InstrumentFlags;
  ringside::rocprofsys::instrument(InstrumentFlags({words + 1, words + count}));
  return 0;
} catch (const std::exception& error) {
  ringside::tell_user(error.what());
  return 1;
}
