// The event buffer: the mapped file through which one program's regions and samples reach its
// agent. It never enters a recording, so its layout may change with any release.
//
// Contract
// - The file is a header, one state per block, and the blocks. It is sparse, and grows
//   by one block whenever none of the first `blocks_used` is free.
// - A stream is a chain of blocks with one writer. A thread has one for what it marks, and one for
//   its samples, which a signal handler writes. Each begins with kThread.
// - A free block is all zeros. A record's first word is never zero, and is stored last.
// - The writer takes free blocks and never waits; what does not fit is counted. The agent clears
//   and frees the blocks that it has read.
// - A block may instead hold one thread's counts of calls, until that thread's stream ends.
// - After fork and after exec, a process makes a new buffer.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "abi/probe_settings.h"
#include "base/processor.h"

namespace ringside::buffer {

inline constexpr std::uint64_t kMagic = 0x3153544e'45564552;  // "REVENTS1"
inline constexpr std::string_view kSuffix = ".events";

inline constexpr std::size_t kBlockSize = 4096;
inline constexpr std::size_t kBlockWords = kBlockSize / 8;
inline constexpr std::size_t kLongestText = 1000;
inline constexpr std::size_t kLargestPayload = 2048;

// A block that is new to the file begins as taken.
enum class BlockState : std::uint8_t { kTaken, kFree, kFirstOfStream };

struct Header {
  // Stored last.
  std::uint64_t magic = 0;
  std::uint64_t pid_namespace = 0;
  std::uint64_t started_ticks = 0;
  std::int32_t pid = 0;
  std::int32_t parent = 0;
  std::int32_t launcher_rank = -1;
  std::uint32_t blocks = 0;
  std::array<char, 64> name{};
  // The version is 0 except in CPython 3. The runtime's address is 0 if frames cannot be read.
  std::int32_t python_minor_version = 0;
  std::uint64_t python_runtime = 0;
  std::uint64_t python_loop = 0;

  std::uint32_t blocks_used = 0;
  std::uint32_t streams_started = 0;
  std::uint32_t libraries_closed = 0;
  std::uint64_t lost_events = 0;
  std::uint64_t lost_samples = 0;
  std::uint8_t paused = 0;
  std::uint8_t started_paused = 0;
};

constexpr std::size_t offset_of_blocks(std::uint32_t blocks) {
  return (sizeof(Header) + blocks + kBlockSize - 1) / kBlockSize * kBlockSize;
}
constexpr std::size_t file_size(std::uint32_t blocks) {
  return offset_of_blocks(blocks) + blocks * kBlockSize;
}

struct View {
  Header* header = nullptr;
  std::uint32_t blocks = 0;

  BlockState* states() const { return reinterpret_cast<BlockState*>(header + 1); }
  std::uint64_t* block(std::uint32_t index) const {
    return reinterpret_cast<std::uint64_t*>(header) + offset_of_blocks(blocks) / 8 +
           index * kBlockWords;
  }
};

// Each API, and each NVTX domain, nests its regions by itself.
enum Nesting : std::uint8_t {
  kUserNesting,
  kRoctxNesting,
  kFunctionNesting,
  kPythonNesting,
  kOpenMpNesting,
  kKokkosNesting,
  kLockNesting,
  kFirstNvtxNesting,
  kNestings = kFirstNvtxNesting + 14
};

constexpr Category category_of(std::uint8_t nesting) {
  constexpr std::array kByNesting = {Category::kRegions, Category::kRoctx,  Category::kFunctions,
                                     Category::kPython,  Category::kOpenMp, Category::kKokkos,
                                     Category::kLocks};
  return nesting < kByNesting.size() ? kByNesting[nesting] : Category::kNvtx;
}

inline constexpr std::uint8_t kFirstPiece = 1;

// Each comment gives the record's `detail`, then its payload.
enum class Kind : std::uint8_t {
  // These have no payload, and their `size` is a depth.
  kBegin = 1,  // The slot of its name.
  kEnd,        // Its nesting.
  // No payload either; `detail` and `size` are the number of the function's name.
  kCall,
  // No payload either; `ticks` holds the number of the stream's next block.
  kNextBlock,

  kClock,         // The whole tick count, whose high bits the records that follow share.
  kThread,        // 1 for a stream of samples. ThreadIdentity.
  kThreadEnd,     // The thread's name. It is a stream's last record.
  kThreadName,    // The name that the program gives it.
  kThreadPaused,  // 1 or 0.
  kName,          // A slot. name_word(), then the text.
  kStrayEnd,      // The nesting.
  kMark,          // The nesting. The text.
  kRangeBegin,    // The nesting. An id, then the text.
  kRangeEnd,      // The nesting. An id.
  kCounter,       // A double, then the name.
  kAnnotation,    // An AnnotationType. Annotation, then the key, then any text.
  kCallName,      // The nesting. The name's number as a word, then the text.
  kCallCounts,    // CallCounts.
  kProxyStage,    // ProxyStage.
  kMaps,          // kFirstPiece or 0. A piece of /proc/self/maps; the last is empty.

  // A sample is its changed pieces of stack, its Python frames, and then kSample.
  kStackPiece,    // Its address, then kStackPieceSize bytes.
  kPythonPlace,   // PythonPlace, then the function, then the file.
  kPythonFrames,  // kFirstPiece or 0. Their keys, innermost first.
  kSample,        // 1 if it has Python frames. Sample.

  kProcessPaused,  // 1 or 0.

  // Only where GPU activity is traced.
  kGpuName,      // kFirstPiece or 0. Its slot as a word, then a piece of the text.
  kGpuActivity,  // Its name's slot as a word, or kGpuNameSlots. gpu::Activity.
  kGpuCounter,   // Its kernel's slot as a word. gpu::CounterReading, then the counter's name.
  kGpuDropped,   // How many, as a word.
  kGpuNote,      // 1 if it is urgent. The text.
};

// A record's first word.
struct Head {
  static constexpr int kTickBits = 38;
  static constexpr std::uint64_t kTickMask = (std::uint64_t{1} << kTickBits) - 1;
  static constexpr std::uint32_t kLargestSize = 4095;

  Kind kind{};
  std::uint8_t detail = 0;
  // The payload's size in bytes.
  std::uint32_t size = 0;
  std::uint64_t ticks = 0;

  constexpr std::uint64_t packed() const {
    return static_cast<std::uint64_t>(kind) | std::uint64_t{detail} << 6 |
           std::uint64_t{size} << 14 | ticks << 26;
  }
  static constexpr Head unpack(std::uint64_t word) {
    return {static_cast<Kind>(word & 63), static_cast<std::uint8_t>(word >> 6),
            static_cast<std::uint32_t>(word >> 14) & kLargestSize, word >> 26};
  }
  static constexpr Head of_call(std::uint32_t name, std::uint64_t ticks) {
    return {Kind::kCall, static_cast<std::uint8_t>(name), name >> 8, ticks};
  }
  constexpr std::uint32_t name_of_call() const { return size << 8 | detail; }
  constexpr std::size_t payload_size() const { return kind <= Kind::kNextBlock ? 0 : size; }
  constexpr std::size_t words() const { return 1 + (payload_size() + 7) / 8; }
};

struct ThreadIdentity {
  std::uint64_t pthread = 0;
  std::int64_t tid = 0;
  std::uint64_t ticks = 0;
};

// `site` is a return address, whose function and line the agent adds to the name; or 0.
constexpr std::uint64_t name_word(std::uint8_t nesting, std::uint64_t site) {
  return site << 8 | nesting;
}

// The agent turns a site into text.
enum class AnnotationType : std::uint8_t { kText, kInteger, kDouble, kSite };

struct Annotation {
  std::uint64_t value = 0;
  // The region that is annotated.
  std::uint16_t nesting = 0;
  std::uint16_t depth = 0;
  std::uint32_t key_size = 0;
};

inline constexpr std::uint32_t kCallNames = (Head::kLargestSize + 1) << 8;

// A block whose words count the calls that were not timed, for consecutive names. They can fall.
struct CallCounts {
  std::uint32_t block = 0;
  std::uint32_t first_name = 0;
};

struct ProxyStage {
  // The same for all stages of one step.
  std::uint64_t step = 0;
  std::int32_t peer = 0;
  std::uint8_t channel = 0;
  std::uint8_t is_send = 0;
  // A StepStage.
  std::uint16_t stage = 0;
};

inline constexpr std::size_t kGpuNameSlots = 4096;
inline constexpr std::size_t kLongestGpuName = 16384;

// A sample carries only the pieces of stack that differ from what was last sent for their slot.
inline constexpr std::size_t kStackPieceSize = 512;
inline constexpr std::size_t kStackSlots = 4096;
constexpr std::size_t stack_slot(std::uint64_t address) {
  return address / kStackPieceSize % kStackSlots;
}

struct PythonPlace {
  std::uint64_t key = 0;
  std::int32_t line = 0;
  std::uint32_t function_size = 0;
};

struct Sample {
  std::array<std::uint64_t, processor::kRegisterCount> registers{};
  std::uint64_t program_counter = 0;
  // The part of the stack that the agent now has.
  std::uint64_t stack_begin = 0;
  std::uint64_t stack_end = 0;
  // The time that the sample represents, and the thread's CPU time since its previous sample.
  std::int64_t weight = 0;
  std::int64_t cpu_time = 0;
};

}  // namespace ringside::buffer
