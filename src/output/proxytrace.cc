#include "output/proxytrace.h"

#include <map>

#include "format/proxy_line.h"

namespace ringside {

void write_proxytrace(const Job& job, std::ostream& out) {
  for (const Rank& rank : job.ranks) {
    std::map<CommunicatorIndex, std::vector<ProxyLine>> by_communicator;
    for (const Transfer& transfer : rank.transfers) {
      const CommunicatorIndex index = transfer.seat.communicator;
      by_communicator[index].push_back({transfer.record, job.communicators[index].id});
    }
    for (auto& [communicator, lines] : by_communicator) {
      sort_proxy_lines(lines.data(), lines.size());
      out << text_of(proxy_dump_header(lines.size())) << '\n';
      // By the rank's own clock, as its other logs are.
      for (const ProxyLine& line : lines) {
        out << text_of(format_proxy_line(line, -rank.process->clock_correction)) << '\n';
      }
    }
  }
}

}  // namespace ringside
