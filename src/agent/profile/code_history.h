#pragma once

#include "base/clock.h"
#include "inspect/symbols/unwinder.h"

namespace ringside {

// A program's memory maps around the time of the samples being read. The probe sends a copy of the
// map before code is unloaded, so a sample belongs to the first map after it.
class CodeHistory {
 public:
  // The name of its event buffer tells the program's map from that of the next one after exec.
  CodeHistory(pid_t pid, std::string buffer_name, ModuleCache& modules)
      : pid_(pid),
        buffer_name_(std::move(buffer_name)),
        modules_(modules),
        latest_(pid, "", modules) {}

  // A forked child has its parent's code, should it end before its own map is read.
  void inherit(const CodeHistory& parent) { latest_ = parent.latest_; }
  void add_copy(std::uint64_t ticks, std::string_view map);
  // Call this once all samples up to the last copy have been read.
  void forget_copies() { copies_.clear(); }
  void note_unloading() { is_stale_ = true; }
  bool program_was_replaced() const { return was_replaced_; }

  AddressSpace& space_at(std::uint64_t ticks);
  std::optional<CodeAddress> find_at(std::uint64_t ticks, std::uint64_t address);
  NativeStack unwind_at(std::uint64_t ticks, const ThreadState& thread, const ReadWord& read);

 private:
  bool read_own_map();

  pid_t pid_;
  std::string buffer_name_;
  ModuleCache& modules_;
  std::multimap<std::uint64_t, AddressSpace> copies_;
  AddressSpace latest_;
  bool is_stale_ = true;
  bool was_replaced_ = false;
  Nanoseconds next_reading_ = 0;
};

}  // namespace ringside
