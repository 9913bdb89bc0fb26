// The readers of each program's lines. Their wording comes from the sources that docs/unrecorded.md
// lists.
#pragma once

#include "import/log/facts.h"

namespace ringside::importer {

// Takes "[rank3]: " and all else off before it is given a line.
class TracebackReader {
 public:
  // `indent` is how much comes before "Traceback" on its line.
  TracebackReader(std::size_t indent, bool is_fatal)
      : indent_(indent), error_{.type = "", .message = "", .is_fatal = is_fatal} {}
  // For the further lines of an error that has no frames.
  explicit TracebackReader(LoggedError error) : error_(std::move(error)), lines_after_(1) {}

  // False once the line is no longer part of it.
  bool read(std::string_view line);
  bool has_exception() const { return lines_after_ > 0; }
  // Nothing if it was cut short before it named the exception.
  std::optional<LoggedError> finish() &&;

 private:
  bool read_frame(std::string_view line);
  void begin_next();

  std::size_t indent_ = 0;
  LoggedError error_;
  // Lines since the exception's first; 0 while in the frames.
  int lines_after_ = 0;
  // The frames and the text being read are those of a later exception of a chain.
  bool is_sequel_ = false;
  bool is_chained_ = false;
};

// Whether an error only reports what went wrong elsewhere.
enum class ErrorKind : std::uint8_t { kOwn, kTimeout, kLostPeer, kTeardown, kUnclear };
ErrorKind classify(const LoggedError& error);

// A line of ProcessGroupNCCL. Returns the error that it begins, whose further lines may follow.
std::optional<LoggedError> read_torch_line(std::string_view line, Writer& writer);
// The rank that such a line gives within its group, or -1.
int number_in_torch_line(std::string_view line);
// "#0 all_reduce from PATH:LINE"
bool read_call_frame(std::string_view line, Writer& writer);

struct NcclLine {
  std::string_view host;
  std::int32_t pid = 0;
  bool is_warning = false;
  std::string_view message;
};
std::optional<NcclLine> split_nccl_line(std::string_view line);
void read_nccl_line(const NcclLine& line, Writer& writer);
void read_proxy_line(std::string_view line, Writer& writer);

// Reads the lines of torchrun, Slurm and mpirun.
class LauncherReader {
 public:
  explicit LauncherReader(Log& log) : log_(log) {}

  // Returns whether it was one of theirs.
  bool read(std::string_view line, const Label& label);
  // A summary of torchrun's has begun, and has not ended.
  bool is_open() const { return !summaries_.empty(); }
  void close() { summaries_.clear(); }
  // Whether a launcher has begun to end the ranks that may write under this label.
  bool is_ending(const Label& label) const;
  // How many launchers have had a failed rank, and whether one has had another, after a restart.
  std::size_t failed_launchers() const { return failures_.size(); }
  bool has_restarted() const { return has_restarted_; }

 private:
  bool read_torchrun(std::string_view line, const Label& label);
  bool read_summary(std::string_view line, const Label& label);
  bool read_slurm(std::string_view line);
  void add(Exit exit);

  Log& log_;
  // By label: the failure that a summary is listing.
  std::map<std::string, Exit> summaries_;
  std::set<std::pair<std::string, std::int32_t>> told_;
  // By a launcher's label and pid: when its rank failed, or kNever once it has given its summary.
  std::map<std::pair<std::string, std::string>, Nanoseconds> failures_;
  bool is_ending_job_ = false;
  bool has_restarted_ = false;
};

}  // namespace ringside::importer
