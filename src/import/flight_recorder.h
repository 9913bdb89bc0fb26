// The dumps of PyTorch's Flight Recorder. Their keys and counters are those of
// torch/csrc/distributed/c10d/FlightRecorder.hpp and ProcessGroupNCCL.cpp.
#pragma once

#include <mutex>

#include "import/document.h"
#include "import/rank_data.h"

namespace ringside::importer {

struct Dump {
  Path path;
  int rank = 0;
  RankData data;
  // Each back end has a recorder of its own.
  const Library* library = &kNccl;
  // It has the rank's first call.
  bool is_whole = false;
  // Timing is on, so calls are seen to start on the GPU.
  bool sees_starts = false;
  // The keys of groups whose numbers for collectives differ from rank to rank.
  std::vector<std::string> misnumbered;
  int world_size = 0;
  Nanoseconds last_call = 0;
  // When it was written, if a call was unfinished then.
  Nanoseconds written = 0;
};

// Keeps one copy of each list of ranks. Threads may share it.
class RankLists {
 public:
  // `text` is as "[0, 2]". Null if it names no rank.
  RankList parse(std::string_view text);

 private:
  std::mutex mutex_;
  std::map<std::string, RankList, std::less<>> known_;
};

// Throws std::runtime_error with what is wrong.
Dump read_dump(const Input& input, Value root, RankLists& lists);

// Takes the latest dump of each rank and back end.
void add_dumps(std::vector<Dump> dumps, JobData& job);

}  // namespace ringside::importer
