// rocprof-sys-run and rocprof-sys-sample, after the end of the job.
#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/utsname.h>

#include <csignal>
#include <ostream>

#include "base/environment.h"
#include "base/output_file.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "command_line.h"
#include "output_keys.h"
#include "profiles.h"
#include "tools.h"

namespace ringside::rocprofsys {
namespace {

void make_folder_for(const Path& file) {
  std::error_code ignored;
  std::filesystem::create_directories(file.parent_path(), ignored);
}

std::string with_job_pid(std::string path) {
  for (std::size_t at = 0; (at = path.find(kPidKey, at)) != std::string::npos;) {
    path.replace(at, kPidKey.size(), variable("RINGSIDE_JOB_PID"));
  }
  return path;
}

Path path_for(std::string_view name, std::string_view extension) {
  return with_job_pid(fmt::format("{}{}{}.{}", variable(kStemVariable), name,
                                  variable(kSuffixVariable), extension));
}

// Workers that have inherited one rank would write the same files, so all but the first add their
// pid. The others are on this node: they hold this socket while they write, or have written since
// we began.
Descriptor claim_names() {
  if (!own_rank() || variable(kSuffixVariable).empty()) return {};
  const Path metadata = std::filesystem::absolute(path_for("metadata", "json"));
  sockaddr_un address{AF_UNIX, {}};
  fmt::format_to(&address.sun_path[1], "ringside-{:x}", std::hash<std::string>()(metadata));
  Descriptor claim(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const bool is_being_written =
      bind(claim.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 &&
      errno == EADDRINUSE;
  struct stat status {};
  const bool is_written =
      stat(metadata.c_str(), &status) == 0 &&
      status.st_mtim.tv_sec * kSecond + status.st_mtim.tv_nsec >
          parse_integer<Nanoseconds>(variable(kLaunchedVariable)).value_or(kNever);
  if (!is_being_written && !is_written) return claim;
  Path trace = variable(kTraceVariable);
  trace.replace_filename(
      fmt::format("{}-{}{}", trace.stem().string(), kPidKey, trace.extension().string()));
  setenv(kTraceVariable, trace.c_str(), 1);
  setenv(kSuffixVariable, fmt::format("{}-{}", variable(kSuffixVariable), kPidKey).c_str(), 1);
  return {};
}

// Runs a command of Ringside on what this agent has recorded, without the other ranks.
std::string ask_ringside(const std::string& command, const Words& flags) {
  Words words = {ringside_program(), command, std::string(variable("RINGSIDE_RECORDING")),
                 fmt::format("--agent={}", variable("RINGSIDE_AGENT"))};
  words.insert(words.end(), flags.begin(), flags.end());
  std::optional<CommandResult> result = run_command({.arguments = words, .timeout = kNoTimeout});
  if (!result) throw_errno("cannot run " + words[0]);
  write_all(STDERR_FILENO, result->errors);
  if (result->wait_status != 0) {
    throw std::runtime_error(
        fmt::format("`ringside {}` {}", command, describe_wait_status(result->wait_status)));
  }
  return std::move(result->output);
}

void write_trace(Words& written) {
  const Path path = with_job_pid(std::string(variable(kTraceVariable)));
  make_folder_for(path);
  ask_ringside("export", {"--format=perfetto", "--output=" + path.string()});
  written.push_back(path);
}

void write_profiles(const Settings& settings, Words& written) {
  const Json report = Json::parse(ask_ringside("report", {"--json", "--by=thread"}));
  if (!settings.is_on("TRACE")) {
    for (const Json& note : report.at("notes")) tell_user("note: " + note.get<std::string>());
  }
  const auto write = [&](const Path& path, const std::string& bytes) {
    write_file(path, bytes);
    written.push_back(path);
  };
  for (const Profile& profile : make_profiles(report, settings)) {
    const std::string text = profile_as_text(profile);
    if (settings.is_on("COUT_OUTPUT")) print(text);
    if (!settings.is_on("FILE_OUTPUT")) continue;
    if (settings.is_on("TEXT_OUTPUT")) write(path_for(profile.component.name, "txt"), text);
    if (settings.is_on("JSON_OUTPUT")) {
      write(path_for(profile.component.name, "json"), json_text(profile_as_json(profile)));
    }
  }
}

void write_metadata(const Settings& settings, Words& written) {
  utsname system{};
  uname(&system);
  Json root;
  Json& metadata = root["rocprofiler-systems"]["metadata"];
  Json& info = metadata["info"];
  info["ROCPROFSYS_VERSION"] = ROCPROFSYS_VERSION;
  info["ROCPROFSYS_SYSTEM_NAME"] = std::string(system.sysname);
  info["ROCPROFSYS_SYSTEM_VERSION"] = std::string(system.release);
  info["ROCPROFSYS_SYSTEM_PROCESSOR"] = std::string(system.machine);
  info["HW_CONCURRENCY"] = sysconf(_SC_NPROCESSORS_ONLN);
  info["PWD"] = std::filesystem::current_path().string();
  info["RINGSIDE_VERSION"] = RINGSIDE_VERSION;
  for (const char* name : {"RINGSIDE_RECORDING", "RINGSIDE_AGENT"}) info[name] = variable(name);
  metadata["settings"] = settings_as_json(settings, false);
  metadata["output"] = written;
  write_file(path_for("metadata", "json"), json_text(root));
  written.push_back(path_for("metadata", "json"));
}

}  // namespace

void write_file(const Path& path, std::string_view bytes) {
  make_folder_for(path);
  write_output(path, [&](std::ostream& out) { out << bytes; });
}

void write_files() {
  // Whoever read our messages may be gone.
  std::signal(SIGPIPE, SIG_IGN);
  Settings settings;
  settings.read_environment(kHandedOverPrefix);
  const Descriptor claim = claim_names();
  Words written;
  // If one file fails, the others are still written.
  const auto attempt = [&](bool is_wanted, auto write) {
    try {
      if (is_wanted) write();
    } catch (const std::exception& error) {
      tell_user(error.what());
    }
  };
  attempt(settings.is_on("TRACE"), [&] { write_trace(written); });
  attempt(settings.is_on("PROFILE"), [&] { write_profiles(settings, written); });
  attempt(true, [&] { write_metadata(settings, written); });
  if (settings.number("VERBOSE") < 0) return;
  for (const std::string& path : written) tell_user("wrote " + path);
  if (!written.empty() && own_rank().value_or(0) == 0) {
    tell_user(fmt::format("the recording, for `ringside why` and `ringside report`, is {}",
                          variable("RINGSIDE_RECORDING")));
  }
}

}  // namespace ringside::rocprofsys
