// rocprof-sys-run and rocprof-sys-sample, after the end of the job.
#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/utsname.h>

#include <algorithm>
#include <csignal>
#include <ostream>
#include <set>

#include "base/environment.h"
#include "base/output_file.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "command_line.h"
#include "output_keys.h"
#include "profiles.h"
#include "rank_filter.h"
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

// A file is of what this agent has recorded, or of the whole recording.
enum class Scope : std::uint8_t { kOwn, kAllRanks };

Path path_for(std::string_view name, std::string_view extension, Scope scope = Scope::kOwn) {
  return with_job_pid(fmt::format("{}{}{}.{}", variable(kStemVariable), name,
                                  scope == Scope::kOwn ? variable(kSuffixVariable) : "",
                                  extension));
}

// True for one rank of the job, once all have saved their part of the recording. No rank waits.
bool is_last_to_end() {
  if (rank_count() == 1) return true;
  const Path ended = fmt::format("{}.ended", variable("RINGSIDE_RECORDING"));
  write_file(ended / std::to_string(*own_rank()), "");
  // A name with a dot is a draft.
  const auto is_rank = [](const std::string& name) { return name.find('.') == std::string::npos; };
  if (std::ranges::count_if(list_directory(ended), is_rank) < rank_count()) return false;
  const Path claimed = fmt::format("{}-{}", ended.string(), *own_rank());
  const bool has_won = std::rename(ended.c_str(), claimed.c_str()) == 0;
  remove_tree(claimed);
  return has_won;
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

std::string ask_ringside(const std::string& command, Scope scope, const Words& flags) {
  Words words = {ringside_program(), command, std::string(variable("RINGSIDE_RECORDING"))};
  const std::string agent(variable("RINGSIDE_AGENT"));
  if (scope == Scope::kOwn && !agent.empty()) words.push_back("--agent=" + agent);
  words.insert(words.end(), flags.begin(), flags.end());
  std::optional<CommandResult> result = run_command({.arguments = words, .timeout = kNoTimeout});
  if (!result) throw_errno("cannot run " + words[0]);
  // Each format has the same notes.
  static std::set<std::string> said;
  for (const std::string& line : split_at_any(result->errors, "\n")) {
    if (said.insert(line).second) write_all(STDERR_FILENO, line + "\n");
  }
  if (result->wait_status != 0) {
    throw std::runtime_error(
        fmt::format("`ringside {}` {}", command, describe_wait_status(result->wait_status)));
  }
  return std::move(result->output);
}

void export_file(const std::string& format, const Path& path, Scope scope, Words& written) {
  make_folder_for(path);
  ask_ringside("export", scope, {"--format=" + format, "--output=" + path.string()});
  written.push_back(path);
}

void write_trace(const Path& path, Scope scope, Words& written) {
  export_file("perfetto", path, scope, written);
  if (path.extension() != ".pftrace") return;
  // Scripts for releases before 1.9 look for this name.
  const Path link = Path(path).replace_extension(".proto");
  std::error_code is_not_needed;
  std::filesystem::remove(link, is_not_needed);
  std::filesystem::create_symlink(path.filename(), link, is_not_needed);
}

void write_profiles(const Settings& settings, Scope scope, Words& written) {
  const Json report = Json::parse(ask_ringside("report", scope, {"--json", "--by=thread"}));
  if (!settings.is_on("TRACE") && !settings.is_on("USE_ROCPD")) {
    for (const Json& note : report.at("notes")) tell_user("note: " + note.get<std::string>());
  }
  // The report's totals of calls take no account of pauses, and have no spread.
  const Json trees = report.at("calls").empty()
                         ? Json::array()
                         : Json::parse(ask_ringside("export", scope, {"--format=hatchet"}));
  for (const Profile& profile : make_profiles(report, trees, settings)) {
    const auto write = [&](const char* extension, const std::string& bytes) {
      const Path path = path_for(profile.component.name, extension, scope);
      write_file(path, bytes);
      written.push_back(path);
    };
    const std::string text = profile_as_text(profile);
    if (settings.is_on("COUT_OUTPUT")) print(text);
    if (!settings.is_on("FILE_OUTPUT")) continue;
    if (settings.is_on("TEXT_OUTPUT")) write("txt", text);
    if (settings.is_on("JSON_OUTPUT")) {
      write("json", json_text(profile_as_json(profile, settings.is_on("TREE_OUTPUT"))));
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
  const bool writes = passes_rank_filter(settings, "RANK_FILTER_OUTPUT");
  const bool collapses = settings.is_on("PROFILE") && settings.is_on("COLLAPSE_PROCESSES");
  const bool combines = settings.is_on("TRACE") && settings.is_on("PERFETTO_COMBINE_TRACES");
  bool is_last = false;
  attempt(collapses || combines, [&] { is_last = is_last_to_end(); });
  attempt(writes && settings.is_on("TRACE"), [&] {
    write_trace(with_job_pid(std::string(variable(kTraceVariable))), Scope::kOwn, written);
  });
  attempt(writes && settings.is_on("USE_ROCPD"),
          [&] { export_file("rocpd", path_for("rocpd", "db"), Scope::kOwn, written); });
  attempt(writes && settings.is_on("PROFILE") && !collapses,
          [&] { write_profiles(settings, Scope::kOwn, written); });
  attempt(is_last && collapses, [&] { write_profiles(settings, Scope::kAllRanks, written); });
  attempt(is_last && combines, [&] {
    write_trace(path_for("merged", "pftrace", Scope::kAllRanks), Scope::kAllRanks, written);
  });
  attempt(writes, [&] { write_metadata(settings, written); });
  if (settings.verbosity() < 0 || !passes_rank_filter(settings, "RANK_FILTER_LOGS")) return;
  for (const std::string& path : written) tell_user("wrote " + path);
  if (!written.empty() && own_rank().value_or(0) == 0) {
    tell_user(fmt::format("the recording, for `ringside why` and `ringside report`, is {}",
                          variable("RINGSIDE_RECORDING")));
  }
}

}  // namespace ringside::rocprofsys
