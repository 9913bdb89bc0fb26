// The kinds of finding, and the rules that give them. docs/diagnosis.md lists both.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "base/types/collectives.h"

namespace ringside {

// In the order they are reported: causes before their effects.
enum class FindingKind : std::uint8_t {
  kMismatch,
  kDead,
  kInit,
  kUnmatchedP2p,
  kLeft,
  kAbsent,
  kGpuBlocked,
  kDeadlock,
  kLinkStalled,
  kStuck,
  kUnexplained,
  kError,
  kLateHost,
  kLateGpu,
  kSlowLink,
};

// In advice, {ranks} are the culprits, and {process}, {host} and {library} those of the first of
// them. {it}, {has}, {does} and {takes} agree with their number. A rule fills in {0} and {1}
// itself.
struct Kind {
  const char* name;
  // Null for HANG where ranks wait, and MISMATCH where the job has run on.
  const char* title;
  const char* advice;
};

inline constexpr const char* kLookForEarlierEnd =
    "look for a loop that ends earlier on some ranks, such as over an uneven data set";

// By FindingKind.
inline constexpr auto kKinds = std::to_array<Kind>({
    {"mismatch", "MISMATCH",
     "look for a call that is skipped, added or given other arguments there; results since then "
     "are suspect"},
    {"dead", "DEAD", "read the last output of {process}; the other ranks' errors are consequences"},
    {"init", "HANG",
     "look for what holds a rank up before it creates the communicator, or for a branch that skips "
     "that"},
    {"unmatched-p2p", nullptr,
     "look for a send or receive that {ranks} left out or {has} not reached; the partners are "
     "paired by order"},
    {"left", nullptr, kLookForEarlierEnd},
    {"absent", nullptr, "look for a branch that only {ranks} {takes}, or for what holds {it} up"},
    {"gpu-blocked", nullptr,
     "look for a kernel that does not end, or an event that is never recorded, ahead of it on the "
     "stream"},
    {"deadlock", "DEADLOCK",
     "make every rank issue these calls in the same order, or put them in one group"},
    {"link-stalled", nullptr,
     "check the network adapter and switch port of {0}, then those of {1}"},
    {"stuck", nullptr,
     "look for other work on the GPU that does not end, or a lock that another thread holds; no "
     "rank is known to be missing from this call"},
    {"unexplained", nullptr,
     "check the GPUs and their links (Xid errors in the kernel log); nothing recorded tells the "
     "ranks apart"},
    {"error", "ERROR", "read the last output of pid {0} on {1}"},
    {"late-host", "SLOW", "look for slow input, work that only {ranks} {does}, or too few cores"},
    {"late-gpu", "SLOW",
     "look for more work on the GPU of {ranks}, another process on it, or a lower clock"},
    {"slow-link", "SLOW", "check the adapter, cable and switch port of {0}, then those of {1}"},
});

constexpr const char* name_of(FindingKind kind) { return entry_for(kKinds, kind).name; }

struct Rule {
  FindingKind kind;
  std::string_view id;
  // When it fires.
  const char* condition;
  // In place of its kind's.
  const char* advice = nullptr;
};

inline constexpr auto kRules = std::to_array<Rule>({
    {FindingKind::kMismatch, "different-calls",
     "Members made different calls with the same sequence number"},
    {FindingKind::kMismatch, "different-old-calls",
     "The digests of the members' older calls differ",
     "run again with --trace, which keeps every call"},
    {FindingKind::kMismatch, "different-splits",
     "The sizes that members send in a call with a count per rank are not those that their peers "
     "expect",
     "look for sizes that change after the ranks have exchanged them; results since then are "
     "suspect"},
    {FindingKind::kMismatch, "different-totals",
     "The members of an all-to-all send more or less in all than they expect",
     "look for sizes that change after the ranks have exchanged them; results since then are "
     "suspect"},
    {FindingKind::kMismatch, "different-types",
     "A message was received as another type than it was sent as",
     "give the send and its receive the same datatype, or check that the tags tell the messages "
     "apart; the data that arrived is garbage"},
    {FindingKind::kMismatch, "different-places",
     "All ranks wait in collectives whose groups are not known, and a few at another line than the "
     "rest",
     "look for a branch or an end of a loop that only {ranks} {takes}"},
    {FindingKind::kDead, "failed-first",
     "A rank failed before the others ended, while they needed it"},
    {FindingKind::kDead, "killed-first",
     "A rank got SIGKILL before the others ended, while they needed it",
     "look for the out-of-memory killer in the kernel log of {host}"},
    {FindingKind::kDead, "out-of-memory",
     "A rank got SIGKILL just as the kernel killed a process for lack of memory",
     "give the job more host memory on {host}, or have fewer DataLoader workers or less cached"},
    {FindingKind::kDead, "exited-first", "A rank exited with status 0 while others needed it",
     kLookForEarlierEnd},
    {FindingKind::kDead, "exited-without-closing",
     "Closing a communicator waits for a rank that has exited",
     "destroy the communicator on every rank (in PyTorch: destroy_process_group); this release of "
     "{library} waits there for all ranks of the node"},
    {FindingKind::kInit, "never-joined", "A rank has not joined a creation that others wait in"},
    {FindingKind::kInit, "ended-before-joining",
     "A rank ended before it joined a creation that others wait in", "{0}"},
    {FindingKind::kInit, "unknown-never-joined",
     "A creation lacks members of which there is no data",
     "check that every rank was started, reaches this call, and is given the same id and size "
     "(--all lists the processes)"},
    {FindingKind::kInit, "separate-creations",
     "Ranks wait in different creations, each of which lacks members",
     "look for creations that wait for each other in a cycle, or for what holds up the ranks that "
     "are in no call (--all lists them)"},
    {FindingKind::kInit, "creation-failed",
     "A rank's creation failed while the others still wait in it",
     "fix that error; the other ranks are never told of it"},
    {FindingKind::kInit, "creation-does-not-end",
     "Every member has joined a creation, and it does not end",
     "check that the nodes can reach each other on the interfaces that the library has chosen, and "
     "that no firewall is in between"},
    {FindingKind::kUnmatchedP2p, "never-posted",
     "A peer has made too few of the sends or receives that pair by order"},
    {FindingKind::kUnmatchedP2p, "message-never-posted",
     "A peer has posted no send or receive with a matching tag",
     "look for a send or receive that {ranks} left out or {has} not reached{0}"},
    {FindingKind::kUnmatchedP2p, "never-signalled",
     "A peer has given fewer one-sided signals than are awaited",
     "look for an ncclPutSignal or ncclSignal that {ranks} left out or {has} not reached"},
    {FindingKind::kUnmatchedP2p, "epoch-never-matched",
     "A peer has not posted a window that others access, or not completed its own access",
     "look for an MPI_Win_post or MPI_Win_complete that {ranks} left out or {has} not reached, or "
     "for a group that lacks a rank"},
    {FindingKind::kLeft, "closed-early",
     "A rank closed a communicator on which others made more collectives"},
    {FindingKind::kLeft, "closing-while-awaited",
     "A rank waits to close a communicator for ranks that wait for its call"},
    {FindingKind::kLeft, "aborted-first",
     "A rank aborted a communicator before the others, and lives on",
     "read its output for the error that made it abort"},
    {FindingKind::kAbsent, "never-called",
     "A living rank that is in no call has not made the one that others wait in"},
    {FindingKind::kAbsent, "in-no-call",
     "At least half of the ranks wait in calls whose members cannot be compared, and a living rank "
     "is in none"},
    {FindingKind::kAbsent, "key-never-set",
     "Ranks wait for keys in a store, and a living rank is in no call",
     "look for what holds {ranks} up, or for a branch that does not set the key"},
    {FindingKind::kAbsent, "stopped", "Others wait for a process whose threads do not run",
     "look for a debugger, a SIGSTOP or a frozen cgroup; SIGCONT resumes a stopped process"},
    {FindingKind::kAbsent, "group-not-ended",
     "Others wait for a call that is still in an open group",
     "look for a path from ncclGroupStart that does not reach ncclGroupEnd"},
    {FindingKind::kAbsent, "never-waited",
     "A rank has posted its part of a message or a collective, and stays outside the library",
     "look for what keeps that rank outside {0}, which may move data only while the ranks are "
     "inside it"},
    {FindingKind::kAbsent, "lock-held",
     "A rank that is in no call holds a lock on a window that others wait for",
     "look for a path that skips MPI_Win_unlock, or for what holds {ranks} up"},
    {FindingKind::kAbsent, "target-outside",
     "Others wait to access the window of a rank that stays outside the library",
     "look for what holds {ranks} up; without asynchronous progress, MPI serves a window only "
     "while its owner is inside a call"},
    {FindingKind::kGpuBlocked, "never-started",
     "A call is next in line on its GPU, and does not start"},
    {FindingKind::kDeadlock, "call-cycle", "Ranks wait for each other's calls in a cycle"},
    {FindingKind::kDeadlock, "blocking-call-cycle", "A cycle of waits begins at a blocking call",
     "make every rank issue these calls in the same order"},
    {FindingKind::kDeadlock, "creation-cycle",
     "A cycle of waits begins at the creation of a communicator",
     "make every rank create its communicators in the same order, or in one group, and check that "
     "all members are given the same id"},
    {FindingKind::kDeadlock, "cycle-through-unknown-call",
     "All other ranks wait for a few, which are in a call whose group is not known",
     "find out why they have made different calls; one may have skipped a step"},
    {FindingKind::kLinkStalled, "data-does-not-arrive",
     "A sender has more steps ready than its receiver, which expects them, has got"},
    {FindingKind::kStuck, "blocking-call", "A blocking call does not return, and lacks no rank"},
    {FindingKind::kStuck, "closing-waits-for-graphs",
     "Closing a communicator does not return while graphs hold its calls",
     "destroy every graph that captured calls of this communicator first (in PyTorch: del the "
     "CUDAGraph, or call its reset)"},
    {FindingKind::kStuck, "all-wait-for-keys", "Every rank waits for keys in a store",
     "look for a key that no rank sets, or that is spelt in two ways"},
    {FindingKind::kStuck, "own-code",
     "No rank is in a call, and all have been blocked in their own code for --stall-after",
     "look at what the last of these stacks is blocked on; no rank waits for another"},
    {FindingKind::kUnexplained, "all-called",
     "Every member has made the call, and nothing tells them apart"},
    {FindingKind::kUnexplained, "data-missing",
     "The call has members whose data is missing or too old",
     "check that those ranks started (--all lists the processes), that their nodes are up, and "
     "that their folders are in the recording"},
    {FindingKind::kUnexplained, "not-compared",
     "The data does not show which members have made the call",
     "compare the ranks' output and stacks; nothing here tells them apart"},
    {FindingKind::kUnexplained, "connecting",
     "The library does not submit a collective that every member has called",
     "check that the nodes can reach each other on the interfaces that NCCL_DEBUG=INFO lists"},
    {FindingKind::kUnexplained, "connecting-to-peer",
     "The library does not submit a send or receive",
     "the library does not name a peer until it has connected: check that the peer posts its side"},
    {FindingKind::kError, "final-error",
     "A rank made no further call after an error, and did not exit with status 0"},
    {FindingKind::kError, "final-exception",
     "An exception ended a rank's program while it had a communicator open",
     "read the traceback of {process}"},
    {FindingKind::kError, "gpu-error",
     "All ranks have made a call that does not end, and the GPUs of only some ranks have reported "
     "an Xid",
     "look the Xid up in NVIDIA's catalogue, and read the kernel log of {host}"},
    {FindingKind::kError, "library-error",
     "All ranks wait in a call, and the library reports an error of their own for only some",
     "read the library's warning in the output of {process}; a message that is larger than its "
     "receiver expects is an invalid usage"},
    {FindingKind::kError, "lingers",
     "An exception ended the program of a rank that others wait for, and its process lives on",
     "fix that error; a thread that is no daemon, or an exit handler, keeps the process from "
     "ending"},
    {FindingKind::kError, "left-after-exception",
     "An exception ended the program of a rank that others wait for, which then closed its "
     "communicators",
     "fix that error; with mpi4py, `python -m mpi4py` ends the job at such an error"},
    {FindingKind::kLateHost, "late-by-pauses",
     "Ranks repeatedly come last to a collective after a garbage collection, a wait for data or a "
     "compilation",
     "{0}"},
    {FindingKind::kLateHost, "late-calls",
     "A rank repeatedly takes longer between its calls than comparable ranks"},
    {FindingKind::kLateHost, "late-root",
     "The root of a broadcast or scatter repeatedly makes its call late",
     "the others wait for what {ranks} sends; unless it is a server that waits for requests, look "
     "at how it gets that"},
    {FindingKind::kLateHost, "late-in-graph",
     "A rank's calls in a graph are repeatedly reported late",
     "kernel events show a graph's calls only as the GPU reaches them, so check both host and GPU "
     "of {ranks}"},
    {FindingKind::kLateGpu, "late-kernels",
     "A rank's GPU repeatedly starts its calls later than those of comparable ranks"},
    {FindingKind::kSlowLink, "slow-link",
     "A link takes much longer per byte than comparable links"},
    {FindingKind::kSlowLink, "slow-communicator",
     "A communicator takes much longer per byte than comparable ones",
     "the library does not show which of its links is slow; check them on those hosts with "
     "`ringside topo`"},
});

// An id that is not in the table does not compile.
consteval const Rule* rule(std::string_view id) {
  return &kRules.at(std::ranges::find(kRules, id, &Rule::id) - kRules.begin());
}

}  // namespace ringside
