#include "abi/proxy_line.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <tuple>

#include "abi/ring.h"
#include "abi/shared_memory.h"

namespace ringside {
namespace {

constexpr int kNotKnown = -1;
constexpr std::int64_t kRcclWindow = 8;

// NCCL's ncclFunc_t (src/include/nccl_common.h).
int function_number(Function function) {
  return entry_for(std::array{kNotKnown, 4, 2, 3, 0, 1, 6, 7, 8, 10, 9}, function);
}

// NCCL's ncclPattern_t (src/include/proxy.h), for the cases that the events determine.
int pattern_number(const ProxySlot& operation) {
  switch (operation.function) {
    case Function::kSend: return 13;
    case Function::kRecv: return 14;
    case Function::kBroadcast: return operation.algorithm == Algorithm::kRing ? 2 : kNotKnown;
    case Function::kReduce: return operation.algorithm == Algorithm::kRing ? 3 : kNotKnown;
    case Function::kAllReduce:
      return entry_for(std::array{kNotKnown, 6, 1, 8, 7, 9, 10}, operation.algorithm);
    case Function::kAllGather:
      return entry_for(std::array{kNotKnown, kNotKnown, 0, 8, kNotKnown, 9, kNotKnown, 12},
                       operation.algorithm);
    case Function::kReduceScatter:
      return entry_for(std::array{kNotKnown, kNotKnown, 0, 8, kNotKnown, 9, kNotKnown, 11},
                       operation.algorithm);
    default: return kNotKnown;
  }
}

// RCCL's own counters if it reported them, or else the same fields derived from profiler events.
RcclProxySlot in_rccl_terms(const ProxyOperation& operation) {
  if (operation.has_rccl_counters != 0) return operation.rccl;
  RcclProxySlot terms;
  terms.operation = static_cast<std::int64_t>(operation.sequence);
  terms.function = function_number(operation.function);
  terms.protocol = static_cast<int>(operation.protocol) - 1;
  terms.pattern = pattern_number(operation);
  terms.total_bytes =
      static_cast<std::uint32_t>(std::min<std::uint64_t>(operation.call_bytes, UINT32_MAX));
  terms.step_bytes = operation.step_bytes;
  terms.steps = static_cast<std::int32_t>(operation.steps);
  terms.counters[kRcclPosted] = operation.counters.posted;
  terms.counters[operation.is_send != 0 ? kRcclKernelCopyReady : kRcclReceived] =
      operation.counters.filled;
  terms.counters[kRcclTransmitted] = operation.counters.transmitted;
  terms.counters[kRcclFlushed] = operation.is_send != 0 ? 0 : operation.counters.filled;
  terms.counters[kRcclDone] = operation.counters.done;
  return terms;
}

std::pair<std::uint64_t, std::int64_t> operation_key(const ProxyLine& line) {
  const ProxyOperation& operation = *line.operation;
  if (operation.has_rccl_counters != 0) {
    return {operation.rccl.communicator_id, operation.rccl.operation};
  }
  return {line.communicator_id, static_cast<std::int64_t>(operation.sequence)};
}

}  // namespace

ProxyOperation read_proxy_operation(const Ring& ring, std::size_t index) {
  const ProxySlot& slot = ring.proxy_operations[index];
  ProxyOperation operation{};
  if (shared::load(slot.phase) == ProxyPhase::kQueued) return operation;
  static_cast<ProxySlot&>(operation) = shared::copy_out(slot);
  if (ring.identity.vendor != Vendor::kRccl) operation.has_rccl_counters = 0;
  if (operation.has_rccl_counters != 0) {
    operation.rccl = shared::copy_out(ring.rccl_operations[index]);
  }
  if (shared::load(slot.serial) != operation.serial || operation.phase == ProxyPhase::kQueued ||
      operation.serial % Ring::kProxyOperations != index) {
    operation.serial = 0;
  }
  return operation;
}

const char* proxy_status(const ProxyOperation& operation) {
  const RcclProxySlot terms = in_rccl_terms(operation);
  const std::int64_t posted = terms.counters[kRcclPosted];
  const std::int64_t received = terms.counters[kRcclReceived];
  const std::int64_t transmitted = terms.counters[kRcclTransmitted];
  const std::int64_t done = terms.counters[kRcclDone];
  const std::int64_t window = operation.has_rccl_counters != 0 ? kRcclWindow : operation.window;
  if (posted < terms.steps && posted - window < done) return "POSTING";
  if (operation.is_send != 0) {
    if (transmitted < posted) return "WAITING_GPU";
    return done < transmitted ? "SENDING" : "DONE";
  }
  if (received < std::max(posted, transmitted)) return "RECEIVING";
  if (transmitted < received) return "FLUSHING";
  return done < transmitted ? "WAITING_GPU" : "DONE";
}

void sort_proxy_lines(ProxyLine* lines, std::size_t count) {
  std::sort(lines, lines + count, [](const ProxyLine& left, const ProxyLine& right) {
    return std::tuple(operation_key(left), left.operation->serial) <
           std::tuple(operation_key(right), right.operation->serial);
  });
  unsigned id = 0;
  for (std::size_t index = 0; index < count; ++index) {
    const auto key = operation_key(lines[index]);
    id = index > 0 && key == operation_key(lines[index - 1]) ? id + 1 : 0;
    std::snprintf(lines[index].key.data(), lines[index].key.size(), "<%" PRIu64 ":%" PRId64 ":%u>",
                  key.first, key.second, id);
  }
  std::sort(lines, lines + count, [](const ProxyLine& left, const ProxyLine& right) {
    return text_of(left.key) < text_of(right.key);
  });
}

ProxyText proxy_dump_header(std::size_t line_count) {
  // Whole numbers, because "%f" would follow the job's locale.
  const std::size_t hundredths = line_count * sizeof(ProxyOperation) * 100 / kMebibyte;
  ProxyText text{};
  std::snprintf(text.data(), text.size(), "commDump for all active ops mapSizeMB:%zu.%02zu",
                hundredths / 100, hundredths % 100);
  return text;
}

ProxyText format_proxy_line(const ProxyLine& line, Nanoseconds epoch_offset) {
  const ProxyOperation& operation = *line.operation;
  const RcclProxySlot terms = in_rccl_terms(operation);
  const auto milliseconds = [&](Nanoseconds time) {
    return time == 0 ? 0 : (time + epoch_offset) / kMillisecond;
  };
  ProxyText text{};
  std::snprintf(
      text.data(), text.size(),
      "createT:%ld, lastT:%ld, postT:%ld, sendT:%ld, cntNm:%d, %s, "
      "[fu,pr,pa,tb,ck]:%d,%d,%d,%u,%u, %d->%d(%c), chan:%d, status:%s, ns:%d, nb:%u, po:%ld, "
      "ke:%ld, tail/h:%ld, recvT:%ld, connSz/h:%ld, trans:%ld, flushed:%ld, recvd:%ld, done:%ld",
      milliseconds(operation.began),
      operation.last_counter == kRcclNoCounter ? 0 : milliseconds(operation.moved),
      milliseconds(operation.last_posted), milliseconds(operation.last_sent),
      operation.last_counter, line.key.data(), terms.function, terms.protocol, terms.pattern,
      terms.total_bytes, operation.chunk_bytes, operation.rank, operation.peer,
      operation.is_send != 0 ? 'S' : 'R', operation.channel, proxy_status(operation), terms.steps,
      terms.step_bytes, terms.counters[kRcclPosted], terms.counters[kRcclKernelCopyReady],
      terms.counters[kRcclTailOrHead], terms.counters[kRcclRecvTail],
      terms.counters[kRcclFifoSizeOrHeadCache], terms.counters[kRcclTransmitted],
      terms.counters[kRcclFlushed], terms.counters[kRcclReceived], terms.counters[kRcclDone]);
  return text;
}

}  // namespace ringside
