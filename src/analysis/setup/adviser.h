// What the sources of advice share.
#pragma once

#include <map>

#include "analysis/finding.h"
#include "analysis/setup/setup.h"

namespace ringside {

// Merges equal advice for all ranks that it applies to, and keeps the order in which it was added.
class Adviser {
 public:
  explicit Adviser(const JobSetup& job_setup);

  // The summary begins "on node3, " or "rank 5 (node3, pid 4121) ".
  enum class Subject : std::uint8_t { kHosts, kRanks };
  // Of advice that differs only in its example, the first example is kept, and follows `text`.
  void add(const char* kind, Subject subject, const std::vector<RankIndex>& ranks,
           const std::string& text, const std::string& remedy, const std::string& example = "");
  void append_to(std::vector<Advice>& advice) const;

  // Whether the rank has a communicator of NCCL or RCCL that needs a network between hosts.
  bool needs_network(RankIndex rank) const { return needs_network_[rank]; }
  // "node3", "node3, node4" or "all 8 hosts"
  std::string describe_hosts(const std::vector<RankIndex>& ranks) const;
  const Process& process_of(RankIndex rank) const { return *job.ranks[rank].process; }

  const JobSetup& setup;
  const Job& job;

 private:
  struct Entry {
    const char* kind;
    Subject subject;
    std::string text;
    std::string remedy;
    std::string example;
    std::vector<RankIndex> ranks;
  };

  std::vector<bool> needs_network_;
  std::size_t hosts_ = 0;
  std::vector<Entry> entries_;
  std::map<std::string, std::size_t> entry_of_;
};

// "NCCL_ALGO=Ring (a variable)" or "NCCL_ALGO=Ring (from /etc/nccl.conf)"
std::string cite(const LibrarySetting& setting);
// The same; or "no NCCL_ALGO".
std::string cite(const Process& process, std::string_view name);

void advise_on_sockets(Adviser& adviser);
void advise_on_logged_networks(Adviser& adviser);
// GPUDirect, ACS and shared NICs.
void advise_on_paths(Adviser& adviser);
void advise_on_cpus(Adviser& adviser);
// Topologies, versions and settings that differ from the majority's.
void advise_on_differences(Adviser& adviser);

}  // namespace ringside
