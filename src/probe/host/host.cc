#include "probe/host/host.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <cinttypes>

#include "abi/causal.h"
#include "abi/shared_memory.h"
#include "base/environment.h"
#include "base/machine.h"
#include "probe/host/python.h"
#include "probe/paths.h"

namespace ringside::host {

bool process_is_paused = false;

namespace {

using buffer::BlockState;

// Copies, since programs clear their environment or write their title over it.
struct Configuration {
  ProbeSettings settings;
  probe::PathBuffer ring_directory{};
};
Configuration configured;

const Configuration& configuration() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    configured.settings = ProbeSettings::parse(variable(kHostProbeSettingsVariable).data());
    assign_text(configured.ring_directory, variable(kRingDirectoryVariable));
  });
  return configured;
}

buffer::View view;
// A lock that holds a pid, so that a forked child is not blocked by what its parent was doing.
pid_t opening_for = 0;
pid_t opened_for = 0;

// The first blocks are for the agent's table of code.
std::uint32_t reserved_blocks() { return settings().is_causal ? causal::kCodeTableBlocks : 0; }

buffer::Header describe_process(std::uint32_t blocks) {
  buffer::Header header;
  header.pid_namespace = pid_namespace();
  header.started_ticks = processor::ticks();
  header.pid = getpid();
  header.parent = getppid();
  header.launcher_rank = launcher_rank();
  header.blocks = blocks;
  header.blocks_used = reserved_blocks();
  header.paused = header.started_paused = shared::load(process_is_paused) ? 1 : 0;
  assign_text(header.name, program_invocation_short_name);
  describe_python(header);
  return header;
}

buffer::View create_buffer() {
  const std::uint32_t blocks = settings().buffer_blocks;
  const auto size = static_cast<off_t>(buffer::file_size(blocks));
  // Going past the limit would raise SIGXFSZ.
  rlimit limit{};
  if (blocks <= reserved_blocks() || getrlimit(RLIMIT_FSIZE, &limit) != 0 ||
      limit.rlim_cur < static_cast<rlim_t>(size)) {
    return {};
  }
  const probe::PathBuffer path = probe::make_path("%s/%016" PRIx64 "%s", ring_directory(),
                                                  random_id(), buffer::kSuffix.data());
  const Descriptor file(open(path.data(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file) return {};
  const std::size_t in_use =
      buffer::offset_of_blocks(blocks) + reserved_blocks() * buffer::kBlockSize;
  const bool has_room = posix_fallocate(file.get(), 0, static_cast<off_t>(in_use)) == 0 &&
                        ftruncate(file.get(), size) == 0;
  void* memory = has_room ? mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0)
                          : MAP_FAILED;
  if (memory == MAP_FAILED) {
    unlink(path.data());
    return {};
  }
  madvise(memory, size, MADV_DONTDUMP);
  auto* header = static_cast<buffer::Header*>(memory);
  *header = describe_process(blocks);
  shared::store(header->magic, buffer::kMagic);
  return {header, blocks};
}

// On a full disk our first write to a page would raise SIGBUS. A write by the kernel only fails.
bool reserve(std::uint64_t* block) {
  if (syscall(SYS_clock_gettime, CLOCK_MONOTONIC_COARSE, block) != 0) return false;
  std::memset(block, 0, sizeof(timespec));
  return true;
}

}  // namespace

const ProbeSettings& settings() { return configuration().settings; }
const char* ring_directory() { return configuration().ring_directory.data(); }

buffer::Header* own_buffer() {
  return shared::load(opened_for) == getpid() ? view.header : nullptr;
}

buffer::Header* open_buffer() {
  const pid_t pid = getpid();
  while (shared::load(opened_for) != pid) {
    const pid_t opener = shared::load(opening_for);
    if (opener != pid && shared::replace(opening_for, opener, pid)) {
      const SyscallGuard guard;
      view = create_buffer();
      shared::store(opened_for, pid);
    } else {
      sched_yield();
    }
  }
  return view.header;
}

std::uint64_t* take_block(std::uint32_t& index) {
  BlockState* states = view.states();
  // The lowest, so that the same few pages serve again and again.
  while (const void* unused = std::memchr(states, static_cast<int>(BlockState::kFree),
                                          shared::load(view.header->blocks_used))) {
    index = static_cast<const BlockState*>(unused) - states;
    if (shared::replace(states[index], BlockState::kFree, BlockState::kTaken)) {
      return view.block(index);
    }
  }
  for (;;) {
    index = shared::load(view.header->blocks_used);
    if (index >= view.blocks) return nullptr;
    if (shared::replace(view.header->blocks_used, index, index + 1)) break;
  }
  return reserve(view.block(index)) ? view.block(index) : nullptr;
}

void give_back_block(std::uint32_t index) {
  shared::store(view.states()[index], BlockState::kFree);
}

bool is_buffer_crowded() {
  const std::uint32_t most = view.blocks / 4 * 3;
  return view.header != nullptr && shared::load(view.header->blocks_used) >= most &&
         std::memchr(view.states(), static_cast<int>(BlockState::kFree), most) == nullptr;
}

void announce_stream(std::uint32_t first_block) {
  shared::store(view.states()[first_block], BlockState::kFirstOfStream);
  shared::claim(view.header->streams_started);
}

void forget_parents_buffer() {
  if (view.header != nullptr) munmap(view.header, buffer::file_size(view.blocks));
  view = {};
  opening_for = opened_for = 0;
}

void* map_private_memory(std::size_t size) {
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, size, MADV_WIPEONFORK);
  return memory;
}

}  // namespace ringside::host
