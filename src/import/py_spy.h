// What `py-spy dump` prints, as text and as JSON. The layouts are those of its src/dump.rs.
#pragma once

#include "import/document.h"
#include "import/rank_data.h"

namespace ringside::importer {

struct SpiedProcess {
  // As its file or its lines are labelled; or -1.
  int rank = -1;
  std::int32_t pid = 0;
  std::int32_t parent = 0;
  Table<StackFrame> frames{};
  Table<ThreadRecord> threads{};
};

// Takes the lines that follow "Process PID: COMMAND".
class PySpyReader {
 public:
  PySpyReader(int rank, std::int32_t pid) : process_{rank, pid} {}

  // False once the line is none of py-spy's.
  bool read(std::string_view line);
  SpiedProcess& process() { return process_; }

 private:
  SpiedProcess process_;
  std::int32_t thread_ = 0;
  std::string thread_name_;
};

SpiedProcess read_py_spy_json(Value threads, int rank);

void add_spied_processes(std::vector<SpiedProcess> processes, JobData& job);

}  // namespace ringside::importer
