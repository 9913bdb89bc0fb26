#include <map>

#include "interpret/nccl/proxy_trace.h"

namespace ringside {

void write_proxy_trace(const Attempts& attempts, const Job& job, std::ostream& out) {
  for (const Rank& rank : job.ranks) {
    std::map<CommunicatorIndex, std::vector<ProxyLine>> by_communicator;
    for (const Transfer& transfer : rank.transfers) {
      const ProcessLog& runner = *attempts.logs.at(
          transfer.relay_process != 0 ? transfer.relay_process : rank.process->id);
      by_communicator[transfer.member->communicator].push_back(
          {runner.proxy_operations.find(transfer.serial), transfer.member->id});
    }
    // By the rank's own clock, as its other logs are.
    const Nanoseconds epoch_offset = attempts.logs.at(rank.process->id)->identity.epoch_offset;
    for (auto& [communicator, lines] : by_communicator) {
      sort_proxy_lines(lines.data(), lines.size());
      out << text_of(proxy_dump_header(lines.size())) << '\n';
      for (const ProxyLine& line : lines) {
        out << text_of(format_proxy_line(line, epoch_offset)) << '\n';
      }
    }
  }
}

}  // namespace ringside
