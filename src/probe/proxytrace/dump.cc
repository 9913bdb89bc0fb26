#include "probe/proxytrace/dump.h"

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "abi/proxy_line.h"

namespace ringside::probe {
namespace {

struct Free {
  void operator()(void* memory) const { std::free(memory); }
};

// The probe has no C++ runtime, and so no operator new.
template <class Element>
std::unique_ptr<Element, Free> allocate(std::size_t count) {
  return std::unique_ptr<Element, Free>(
      static_cast<Element*>(std::calloc(count + 1, sizeof(Element))));
}

}  // namespace

void dump_proxy_trace(const RingWriter& writer, Handle communicator, nccl::Logger logger,
                      DumpWhen when) {
  const Ring& ring = writer.ring();
  const CommunicatorSlot* slot = writer.communicator(communicator);
  const std::uint64_t newest = shared::load(ring.status.proxy_operations);
  const std::size_t used = std::min<std::uint64_t>(newest, Ring::kProxyOperations);
  const auto operations = allocate<ProxyOperation>(used);
  const auto lines = allocate<ProxyLine>(used);
  if (slot == nullptr || !operations || !lines) return;

  std::size_t count = 0;
  std::size_t finished = 0;
  for (std::size_t age = 0; age < used; ++age) {
    ProxyOperation& operation = operations.get()[count];
    operation = read_proxy_operation(ring, (newest - age) % Ring::kProxyOperations);
    const bool own = operation.origin == writer.tag();
    if (operation.serial == 0 ||
        (own && operation.communicator != communicator.communicator_index())) {
      continue;
    }
    if (operation.phase == ProxyPhase::kFinished) {
      if (finished == kFinishedProxyOperationsKept) continue;
      ++finished;
    }
    // Only the recording knows the communicators of other processes.
    lines.get()[count++] = {&operation, own ? shared::load(slot->id) : 0};
  }
  if (when == DumpWhen::kStuck && count == finished) return;

  const auto log = [&](const ProxyText& text) {
    logger(nccl::kLogWarning, nccl::kLogAll, "ncclProfilerProxyTraceDump", 0, "%s\n", text.data());
  };
  sort_proxy_lines(lines.get(), count);
  log(proxy_dump_header(count));
  const Nanoseconds offset = epoch_offset();
  for (std::size_t index = 0; index < count; ++index) {
    log(format_proxy_line(lines.get()[index], offset));
  }
}

}  // namespace ringside::probe
