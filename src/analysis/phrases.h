// The wording that findings share.
#pragma once

#include "analysis/finding.h"
#include "base/sorting.h"

namespace ringside {

CallReference refer_to(const Operation& call);

// Gives a finding, which has its culprits, the rule's kind and advice. `first` and `second` go into
// that advice.
void conclude(const Job& job, Finding& finding, const Rule* rule, std::string summary,
              std::string_view first = {}, std::string_view second = {});

// `Xid 79: it has fallen off the bus`
std::string describe_xid(std::uint32_t xid);

// `(node3, pid 4121, GPU 0000:1b:00.0)`
std::string whereabouts(const Rank& rank);
// `rank 5 (node3, pid 4121)`, or `ranks 4-7 (node3)`.
std::string introduce(const Job& job, const std::vector<RankIndex>& ranks);
// `ranks 0-4, 6`
std::string list_ranks(const Job& job, const std::vector<RankIndex>& ranks);
// `communicator "dp"`, or its id and size if it has no name.
std::string name_communicator(const Communicator& communicator);
// `rank 2`; `member 2` if its world rank is not known; `all others` for -1.
std::string name_member(const Job& job, const Communicator& communicator, int member);
// `AllReduce #1841`, or `Recv #3 from rank 2`.
std::string name_call(const Job& job, const CallReference& call);
// `AllReduce #1841 on communicator "dp"`
std::string locate_call(const Job& job, const CallReference& call);
// `25 MiB of bfloat16`
std::string describe_payload(const CallReference& call);
// `AllReduce of 1024 float32 (4 KiB), root 2`
std::string describe_arguments(const Job& job, const CallReference& call);

// `rank 2`, or `rank 3, which sends for rank 2 (PXN)`. `relays` are those whose adapters carry the
// senders' data.
std::string name_adapter_owners(const Job& job, const std::vector<RankIndex>& senders,
                                std::vector<RankIndex> relays);

// `ncclSend at step (train.py:12) gave ncclInvalidArgument: ...`
std::string describe_error(const Process& process, const BlockingCall& error);

// The world rank of a communicator's member, if that can be told.
std::optional<int> world_rank(const Job& job, const Communicator& communicator, int member);

// The word for one rank, or for several.
const char* inflect(const std::vector<RankIndex>& ranks, const char* one, const char* several);

// Everyone outside the largest side; all sides if none is the largest.
std::vector<RankIndex> minority_of(const std::vector<Side>& sides);

}  // namespace ringside
