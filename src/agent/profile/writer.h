#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "agent/profile/builder.h"
#include "base/types/table.h"
#include "storage/segment_file.h"

namespace ringside {

// Names the places of batches and appends them to the recording, on a thread of its own: debug
// information can take seconds to load, and a shared file system can freeze.
class ProfileWriter {
 public:
  using Files = Table<ProfileFileRecord>;

  // Unless `keeps_all`, only the last few files are kept.
  ProfileWriter(Path folder, bool keeps_all, std::function<void()> on_failure,
                std::function<void(const Files&)> on_written);

  void write(std::vector<SealedBatch> batches);
  void wait_until_written();
  // So many batches are waiting that no more should be made.
  bool is_behind();
  // A write has failed, so nothing more of that file can be written.
  bool needs_new_file(std::uint32_t current_file);

 private:
  struct NamedModule {
    explicit NamedModule(const std::shared_ptr<const ModuleFile>& file)
        : module(file), build_id(module.build_id()) {}

    Module module;
    std::string build_id;
  };

  void run(const std::stop_token& stop);
  void name_places(SealedBatch& batch);
  void append(const SealedBatch& batch);

  Path folder_;
  bool keeps_all_;
  std::function<void()> on_failure_;
  std::function<void(const Files&)> on_written_;
  std::unordered_map<const ModuleFile*, NamedModule> modules_;
  std::uint32_t last_file_ = 0;
  std::optional<SegmentWriter> file_;
  Files files_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  // A batch stays here until it has been written.
  std::deque<SealedBatch> waiting_;
  std::uint32_t failed_file_ = 0;
  std::jthread thread_;
};

}  // namespace ringside
