// rocprof-sys-run and rocprof-sys-sample, up to the start of the job.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "../user/sources.h"
#include "base/environment.h"
#include "base/settings_file.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "causal.h"
#include "config_files.h"
#include "launch_flags.h"
#include "pattern.h"
#include "presets.h"
#include "rank_filter.h"
#include "recording_options.h"
#include "tools.h"

namespace ringside::rocprofsys {
namespace {

constexpr const char* kUserLibrary = "librocprof-sys-user.so.1";

bool can_start(const std::string& program) {
  const auto is_program = [](const Path& path) {
    return access(path.c_str(), X_OK) == 0 && !std::filesystem::is_directory(path);
  };
  if (program.find('/') != std::string::npos) return is_program(program);
  const std::vector<std::string_view> folders = split(variable("PATH"), ':');
  // An empty entry is the working directory, and without PATH the C library has its own.
  const bool has_empty_entry =
      fmt::format(":{}:", variable("PATH")).find("::") != std::string::npos;
  return folders.empty() || (has_empty_entry && is_program(program)) ||
         std::ranges::any_of(folders,
                             [&](const Path& folder) { return is_program(folder / program); });
}

void export_settings(const Settings& settings, std::string_view prefix, Origin least) {
  for (const auto& [name, given] : settings.given()) {
    if (given.origin < least) continue;
    // The user's variable wins over a preset.
    setenv((std::string(prefix) + name).c_str(), given.value.c_str(),
           given.origin == Origin::kPreset ? 0 : 1);
  }
}

// Each rank's tool finds the flags in its environment.
Words with_tool_inserted(Words command, const std::string& pattern) {
  const auto program = std::ranges::find_if(
      command, [&](const std::string& word) { return matches(pattern, word); });
  if (program == command.end()) {
    throw std::runtime_error(fmt::format("--launcher: no word of the command matches {}", pattern));
  }
  command.insert(program, {own_program().replace_filename("rocprof-sys-run"), "--"});
  return command;
}

std::string filled_path(const std::string& name, const KeySources& sources) {
  std::string path = fill_in_keys(sources.settings.text(name), sources);
  // A path from a settings file has not been expanded by a shell.
  if (path.starts_with("~/")) path.replace(0, 1, variable("HOME"));
  return path;
}

void hand_over_names(const KeySources& sources) {
  const Settings& settings = sources.settings;
  std::string folder = filled_path("OUTPUT_PATH", sources);
  const std::string time = fill_in_keys("%launch_time%", sources);
  if (settings.is_on("TIME_OUTPUT") && folder.find(time) == std::string::npos) folder += "/" + time;
  std::string prefix = settings.text("OUTPUT_PREFIX");
  if (!prefix.empty() && std::isalnum(static_cast<unsigned char>(prefix.back())) != 0) {
    prefix += '-';
  }
  const std::string stem =
      Path((folder.empty() ? "." : folder) + "/" + fill_in_keys(prefix, sources))
          .lexically_normal();
  const bool has_suffix = settings.is_on("USE_PID") || rank_count() > 1;
  const std::string suffix = has_suffix ? fill_in_keys("-%nid%", sources) : "";

  const Path file = filled_path("PERFETTO_FILE", sources);
  const std::string trace = fmt::format(
      "{}{}{}{}", file.has_parent_path() ? (file.parent_path() / "").string() : stem,
      file.stem().string(), suffix, file.has_extension() ? file.extension().string() : ".pftrace");
  setenv(kStemVariable, stem.c_str(), 1);
  setenv(kSuffixVariable, suffix.c_str(), 1);
  setenv(kTraceVariable, trace.c_str(), 1);
  setenv(kLaunchedVariable, std::to_string(epoch_now()).c_str(), 1);
}

void hand_over_settings(Settings settings) {
  // These two defaults depend on the origin of other settings, which is lost in the hand-over.
  for (const char* name : {"TRACE", "PROFILE"}) {
    const std::string value = settings.text(name);
    if (!settings.has(name)) settings.set(name, {value, Origin::kFlag, ""});
  }
  // An outer run may have left its own.
  for (const Setting& setting : all_settings()) {
    unsetenv((std::string(kHandedOverPrefix) + setting.name).c_str());
  }
  export_settings(settings, kHandedOverPrefix, Origin::kFile);
}

void prepend_to(const char* name, const std::string& entry) {
  const std::string_view others = variable(name);
  if (others.find(entry) != std::string_view::npos) return;
  setenv(name, fmt::format("{}{}{}", entry, others.empty() ? "" : ":", others).c_str(), 1);
}

int record(const Settings& settings, const Words& command) {
  const RecordingOptions options = recording_options(settings);
  hand_over(settings, command);
  Words run = {ringside_program(), "run"};
  // An outer `ringside run` sets RINGSIDE_OUTPUT too, and that is not the user's choice.
  if (!standing_setting("output") || !variable(kRingDirectoryVariable).empty()) {
    run.push_back("--output=" + recording_path({settings, command}).string());
  }
  run.insert(run.end(), options.flags.begin(), options.flags.end());
  if (settings.verbosity() > 0 && passes_rank_filter(settings, "RANK_FILTER_LOGS")) {
    tell_user(fmt::format("{} -- {}", shell_text(run), shell_text(command)));
  }
  const std::optional<FileEntry> users_hook = standing_setting("on-exit");
  run.push_back(fmt::format("--on-exit=\"$RINGSIDE_COMPAT_TOOL\" {}{}", kWriteFilesArgument,
                            users_hook ? "; " + users_hook->value : ""));
  run.emplace_back("--");
  run.insert(run.end(), command.begin(), command.end());

  setenv("RINGSIDE_COMPAT_TOOL", own_program().c_str(), 1);
  setenv(kSourcesVariable, options.sources.c_str(), 1);
  preload_user_library();
  return become(run);
}

// Returns whether a flag asked about presets.
bool answer_of_presets(const std::vector<Flag>& flags, const Settings& settings) {
  const Flag* explain = find_flag(flags, "--explain");
  if (explain != nullptr) print(explain_preset(find_preset(explain->expect(1, 1)[0], settings)));
  const Flag* list = find_flag(flags, "--list-presets");
  if (list != nullptr) print(list_presets(settings));
  return explain != nullptr || list != nullptr;
}

void export_config(const Flag& flag, const Settings& settings) {
  const std::string text = preset_file_text(settings);
  if (flag.expect(0, 1).empty()) return print(text);
  write_file(flag.values[0], text);
  tell_user("wrote " + flag.values[0]);
}

}  // namespace

// Preloading also replaces ROCm's library in a program that was linked with it, whatever its RPATH.
void preload_user_library() {
  const Path folder = compat_prefix() / "lib";
  // LD_PRELOAD has no way to quote a space.
  const bool has_space = folder.string().find(' ') != std::string::npos;
  if (has_space) prepend_to("LD_LIBRARY_PATH", folder);
  const std::string library = has_space ? kUserLibrary : (folder / kUserLibrary).string();
  const std::string_view others = variable("LD_PRELOAD");
  if (others.find(kUserLibrary) != std::string_view::npos) return;
  setenv("LD_PRELOAD", fmt::format("{}{}{}", others, others.empty() ? "" : ":", library).c_str(),
         1);
  prepend_to("ASAN_OPTIONS", "verify_asan_link_order=0");
}

// Quotes the words, so that they can be pasted into a shell.
std::string shell_text(Words words) {
  for (std::string& word : words) {
    if (matches("^[[:alnum:]_%+,./:=@-]+$", word)) continue;
    std::string quoted = "'";
    for (const char letter : word) quoted += letter == '\'' ? R"('\'')" : std::string(1, letter);
    word = quoted + "'";
  }
  return fmt::format("{}", fmt::join(words, " "));
}

int become(const Words& command) {
  const std::vector<char*> words = pointers_to(command);
  execvp(words[0], words.data());
  const int error = errno;
  tell_user(fmt::format("cannot run {}: {}", command[0], std::strerror(error)));
  return error == ENOENT ? 127 : 126;
}

Path recording_path(const KeySources& sources) {
  Path folder;
  for (const Path& part : Path(sources.settings.text("OUTPUT_PATH"))) {
    const std::string filled = fill_in_keys(part.string(), sources);
    // A remaining key is the job's pid, or a mistake that `ringside run` would warn of again.
    const bool has_key = matches("%[a-z_]{2,}%", filled, true);
    if (has_key || (own_rank() && !is_same_for_all_ranks(part.string(), sources))) break;
    folder = folder.empty() && part == "~" ? Path(variable("HOME")) : folder / filled;
  }
  // MPICH's launcher gives the job no id, and then each of its runs is an attempt.
  return folder /
         (own_rank() && launcher_job_name()[0] == '\0' ? "ringside-ranks" : "ringside-%job%");
}

void hand_over(const Settings& settings, const Words& command) {
  const KeySources sources{settings, command};
  for (const char* name : {"OUTPUT_PATH", "OUTPUT_PREFIX", "PERFETTO_FILE"}) {
    warn_of_unknown_keys(name, sources);
  }
  hand_over_names(sources);
  hand_over_settings(settings);
}

int launch(std::string_view tool, const Words& arguments) {
  const auto [words, command, has_flags] = split_at_command(arguments);
  std::vector<Flag> flags = parse_flags(words);
  const Flag* help = find_flag(flags, "-h -? --help");
  const bool has_topic = help != nullptr && !help->values.empty();
  if (answer_help(flags, tool, launch_help(has_topic ? help->values[0] : ""))) return 0;
  if (tool != "rocprof-sys-sample") adopt_rewritten_files(command);
  Settings settings;
  settings.set("PRESET_DIR",
               {std::string(variable("ROCPROFSYS_PRESET_DIR")), Origin::kEnvironment, ""});
  if (answer_of_presets(flags, settings)) return 0;
  // A preset without samples has none in either tool.
  const bool has_preset = find_flag(flags, "--preset") != nullptr;
  if (tool == "rocprof-sys-sample") {
    settings.set("USE_SAMPLING", {"true", has_preset ? Origin::kPreset : Origin::kFlag, ""});
  }
  if (const Flag* found = find_flag(flags, "--export-config")) {
    const Flag wanted = *found;
    std::erase_if(flags, [](const Flag& flag) { return flag.is("--export-config"); });
    apply_launch_flags(flags, settings);
    complete_settings(settings, command.empty() ? Words{std::string(tool)} : command);
    export_config(wanted, settings);
    return 0;
  }
  if (command.empty()) {
    throw std::runtime_error(
        fmt::format("a command is needed{}: {} [FLAGS] -- COMMAND [ARGUMENTS...]",
                    has_flags ? ", with -- between it and the flags" : "", tool));
  }
  const std::string launcher = apply_launch_flags(flags, settings);
  export_settings(settings, kSettingPrefix, launcher.empty() ? Origin::kFlag : Origin::kPreset);
  if (!launcher.empty()) return become(with_tool_inserted(command, launcher));
  complete_settings(settings, command);
  // A mistyped command must not write empty files over those of the last run.
  const bool records = settings.is_on("ENABLED") && can_start(command[0]);
  if (records && (settings.is_on("USE_CAUSAL") || settings.text("MODE") == "causal")) {
    return run_causal(settings, command);
  }
  return records ? record(settings, command) : become(command);
}

}  // namespace ringside::rocprofsys
