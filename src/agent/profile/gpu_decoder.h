#pragma once

#include "agent/profile/buffer_reader.h"
#include "agent/profile/gpu_memory.h"
#include "base/types/pause_history.h"

namespace ringside {

// Turns one program's GPU activity into rows. It arrives late, so pauses are remembered.
class GpuDecoder {
 public:
  // What the slots of one stream of the buffer stand for.
  struct Name {
    std::string symbol;
    CachedId id;
  };
  using Names = std::unordered_map<std::uint64_t, Name>;

  GpuDecoder(ProfileContext& context, FollowedProcess& process, bool starts_paused);

  // Decodes a record from the stream of thread `tid`, unless it is of another kind.
  void decode(BufferRecord record, pid_t tid, Names& names);
  // Call this after reading all streams. `is_final` says that no more records will come.
  void settle(bool is_final);

 private:
  static constexpr pid_t kWholeProcess = 0;

  void note_pause(pid_t tid, Nanoseconds time, bool paused);
  bool was_paused(pid_t tid, Nanoseconds time) const;
  bool is_wanted_at(Nanoseconds time) const;
  // 0 if the slot at the record's beginning has no name.
  std::uint32_t take_name(BufferRecord& record, Names& names);
  std::uint64_t renumber(std::uint64_t correlation);
  void receive(BufferRecord& record, Names& names);
  void receive_counter(BufferRecord& record, Names& names);
  void write(const gpu::Activity& activity, std::uint32_t name);
  void add_note(std::string_view text, bool is_urgent);

  ProfileContext& context_;
  FollowedProcess& process_;
  // A program numbers its calls anew after exec.
  std::uint64_t correlations_before_;
  std::unordered_map<pid_t, PauseHistory> pauses_;
  // Activities and the ids of their names. They wait until all streams' pauses have been read.
  std::vector<std::pair<gpu::Activity, std::uint32_t>> received_;
  std::vector<GpuCounterRow> received_counters_;
  GpuMemory memory_;
  Nanoseconds last_memory_change_ = 0;
};

}  // namespace ringside
