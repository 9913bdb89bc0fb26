#pragma once

#include <unordered_map>

#include "base/interner.h"
#include "inspect/symbols/address_space.h"
#include "storage/profile.h"

namespace ringside {

// A batch that waits to be written. The writer looks up the names of its native places.
struct SealedBatch {
  struct Unnamed {
    std::uint32_t place = 0;
    // Null for code that was made at run time.
    std::shared_ptr<const ModuleFile> file;
    std::uint64_t address = 0;
  };

  ProfileBatch rows;
  std::vector<Unnamed> unnamed;
  // From 1.
  std::uint32_t file = 0;
};

// An id that is valid within one profile file.
struct CachedId {
  std::uint32_t id = 0;
  std::uint32_t file = 0;
};

// Gathers rows into batches, and gives each text, place and stack one id per file.
class ProfileBuilder {
 public:
  explicit ProfileBuilder(const ProfileStatus& status) : status_(status) {}

  void note_end_of_job() { status_.is_last = 1; }

  std::uint32_t text(std::string_view text);
  std::uint32_t place(const CodeAddress& code);
  std::uint32_t place(CodePlace row);
  std::uint32_t stack(std::uint32_t caller, std::uint32_t place);

  template <class Make>
  std::uint32_t cached(CachedId& known, Make make) {
    if (known.file != file_) known = {make(), file_};
    return known.id;
  }
  bool still_holds(const CachedId& known) const { return known.file == file_; }
  CachedId keep(std::uint32_t id) const { return {id, file_}; }

  void add(const ProcessRow& row) { open_.rows.processes.push_back(row); }
  void add(const ThreadRow& row) { open_.rows.threads.push_back(row); }
  void add(const EventRow& row) { append(open_.rows.events, row); }
  void add(const PointRow& row) { append(open_.rows.points, row); }
  void add(const GpuActivityRow& row) { append(open_.rows.gpu_activities, row); }
  void add(const GpuCounterRow& row) { append(open_.rows.gpu_counters, row); }
  void add(const GpuGapRow& row) { append(open_.rows.gpu_gaps, row); }
  void add(const SampleRow& row);

  // A file is kept small, since that bounds our tables and its reader's.
  bool file_is_full() const;
  void start_file();
  std::uint32_t file() const { return file_; }
  std::vector<SealedBatch> take_full_batches() { return std::exchange(sealed_, {}); }
  // All that happened before `until` has been added.
  void seal(Nanoseconds until);

 private:
  template <class Row>
  void append(std::vector<Row>& rows, const Row& row) {
    rows.push_back(row);
    count_row();
  }
  void count_row();

  ProfileStatus status_;
  std::uint32_t file_ = 1;
  SealedBatch open_;
  std::vector<SealedBatch> sealed_;
  std::size_t rows_in_batch_ = 0;
  std::size_t rows_in_file_ = 0;
  // By thread: where its last sample is in the open batch.
  std::unordered_map<std::uint32_t, std::size_t> last_samples_;

  TextInterner texts_;
  PairInterner places_;
  PairInterner stacks_;
};

}  // namespace ringside
