// The programs. They throw std::exception with a message for the user.
#pragma once

#include "base/files.h"
#include "output_keys.h"

namespace ringside::rocprofsys {

// rocprof-sys-run and rocprof-sys-sample become `ringside run`, so that signals and the exit status
// are its business. At the end it calls them again with this one argument, to write the files.
inline constexpr std::string_view kWriteFilesArgument = "--write-files-of-recording";
// The first call leaves these for the second: the settings, what each file's path begins with, and
// the trace's path. The paths have kPidKey where the job's pid belongs.
inline constexpr std::string_view kHandedOverPrefix = "RINGSIDE_COMPAT_SETTING_";
inline constexpr const char* kStemVariable = "RINGSIDE_COMPAT_STEM";
inline constexpr const char* kSuffixVariable = "RINGSIDE_COMPAT_SUFFIX";
inline constexpr const char* kTraceVariable = "RINGSIDE_COMPAT_TRACE";
// The time of the first call, in nanoseconds since the epoch.
inline constexpr const char* kLaunchedVariable = "RINGSIDE_COMPAT_LAUNCHED";

// A helper may take as long as it needs.
inline constexpr std::int64_t kNoTimeout = std::int64_t{1} << 60;

int launch(std::string_view tool, const Words& arguments);
void write_files();
int list_available(const Words& arguments);
int attach(const Words& arguments);
int run_subcommand(const Words& arguments);

// Replaces this process. If that fails, it says so and returns a shell's status.
int become(const Words& command);
// Files that rocprof-sys-instrument has written bring defaults for the environment.
void adopt_rewritten_files(const Words& command);
void preload_user_library();
std::string shell_text(Words words);
// The ranks of a job share one recording, so it goes in the part of the path that they agree on.
Path recording_path(const KeySources& sources);
// Sets the variables above, for write_files().
void hand_over(const Settings& settings, const Words& command);

inline Path own_program() { return std::filesystem::read_symlink("/proc/self/exe"); }
inline Path compat_prefix() { return own_program().parent_path().parent_path(); }
inline Path ringside_program() {
  return (compat_prefix() / "../../../bin/ringside").lexically_normal();
}

// Creates the file's folder too.
void write_file(const Path& path, std::string_view bytes);

}  // namespace ringside::rocprofsys
