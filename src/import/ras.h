// The status report of NCCL's RAS service, as text and as JSON. The wording and the keys are those
// of NCCL's src/ras/client_support.cc, from 2.24 to 2.30.
#pragma once

#include "import/document.h"
#include "import/rank_data.h"

namespace ringside::importer {

// By their ncclResult_t. The first stands for any other.
inline constexpr std::array<std::string_view, 7> kRasErrors = {
    "Unexpected error", "Unhandled CUDA error", "System error",        "Internal error",
    "Invalid argument", "Invalid usage",        "Remote process error"};

struct RasReport {
  // The node is an address.
  using ProcessId = std::pair<std::string, std::int32_t>;

  // How many collectives of one function the members have launched.
  struct Counts {
    Function function = Function::kUnknown;
    std::map<int, std::uint64_t> listed{};
    // The counts of the sets of members that are too large to be listed.
    std::vector<std::uint64_t> unlisted{};
  };

  struct Error {
    int member = 0;
    // An index into kRasErrors.
    int result = 0;
  };

  struct Communicator {
    std::uint64_t hash = 0;
    int size = 0;
    std::map<int, ProcessId> processes{};
    // Only where they differ.
    std::vector<Counts> counts{};
    // The members that did not answer.
    std::vector<int> missing{};
    std::vector<Error> errors{};
    // A member is closing it, so those that are missing may have done so too.
    bool is_being_closed = false;
  };

  // As many as the job has ranks.
  int gpus = 0;
  // The sum of all counts that it gives.
  std::uint64_t launches = 0;
  std::vector<Communicator> communicators;
};

// Takes the lines that follow "Job summary".
class RasReader {
 public:
  // False once the line is none of the report's.
  bool read(std::string_view line);
  RasReport& report() { return report_; }

 private:
  void read_table_row(std::string_view line);
  void read_member(std::string_view line, RasReport::Communicator& communicator);

  RasReport report_;
  bool is_in_summary_ = true;
  // By the number of a row in the table of communicators.
  std::map<int, int> sizes_;
  // What the following members are listed for.
  enum class Topic : std::uint8_t { kOther, kMissing, kCounts } topic_ = Topic::kOther;
  std::optional<std::uint64_t> count_of_set_;
  bool is_set_listed_ = false;
};

RasReport read_ras_json(Input& input);

// The world rank of a communicator's member, by its hash and the member's number.
using MemberRanks = std::map<std::pair<std::uint64_t, int>, int>;

// Takes the last. The others only show whether the job gets on.
void add_ras_reports(std::span<const RasReport> reports, const MemberRanks& logged, JobData& job);

}  // namespace ringside::importer
