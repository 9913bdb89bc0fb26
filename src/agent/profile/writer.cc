#include "agent/profile/writer.h"

#include "storage/changes.h"
#include "storage/folder.h"

namespace ringside {
namespace {

constexpr std::size_t kMostBatchesWaiting = 64;
constexpr std::uint32_t kRecentFilesKept = 4;

}  // namespace

ProfileWriter::ProfileWriter(Path folder, bool keeps_all, std::function<void()> on_failure,
                             std::function<void(const Files&)> on_written)
    : folder_(std::move(folder)),
      keeps_all_(keeps_all),
      on_failure_(std::move(on_failure)),
      on_written_(std::move(on_written)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void ProfileWriter::write(std::vector<SealedBatch> batches) {
  if (batches.empty()) return;
  const std::lock_guard lock(mutex_);
  std::ranges::move(batches, std::back_inserter(waiting_));
  changed_.notify_all();
}

void ProfileWriter::wait_until_written() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return waiting_.empty(); });
}

bool ProfileWriter::is_behind() {
  const std::lock_guard lock(mutex_);
  return waiting_.size() > kMostBatchesWaiting;
}

bool ProfileWriter::needs_new_file(std::uint32_t current_file) {
  const std::lock_guard lock(mutex_);
  return failed_file_ == current_file;
}

void ProfileWriter::name_places(SealedBatch& batch) {
  for (const auto& [place, file, address] : batch.unnamed) {
    if (file == nullptr) {
      batch.rows.places.emplace_back().id = place;
      continue;
    }
    NamedModule& named = modules_.try_emplace(file.get(), file).first->second;
    const std::vector<SourceLocation> sources = named.module.describe(address);
    for (auto source = sources.rbegin(); source != sources.rend(); ++source) {
      batch.rows.places.push_back({place, Language::kNative, source->function, source->file,
                                   source->line, source->module, named.build_id, source->offset});
    }
  }
}

void ProfileWriter::append(const SealedBatch& batch) {
  const Path path = numbered_file(folder_, kProfilePrefix, batch.file);
  const bool is_new = std::exchange(last_file_, batch.file) != batch.file;
  if (is_new) {
    file_.emplace(path);
  } else if (access(path.c_str(), F_OK) != 0) {
    throw_errno("cannot write " + path.string());
  }
  try {
    file_->append(encode_batch(batch.rows));
  } catch (const std::system_error&) {
    if (is_new) remove_tree(path);
    throw;
  }
  files_.put({batch.file, file_->size(), keeps_all_ ? 0 : kRecentFilesKept});
  if (!keeps_all_ && files_.size() > kRecentFilesKept) {
    const std::uint32_t oldest = files_[0].number;
    files_.erase_if([&](const ProfileFileRecord& file) { return file.number == oldest; });
    remove_tree(numbered_file(folder_, kProfilePrefix, oldest));
  }
  on_written_(files_);
}

void ProfileWriter::run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !waiting_.empty(); })) {
    SealedBatch& batch = waiting_.front();
    bool failed = batch.file == failed_file_;
    lock.unlock();
    try {
      if (!failed) name_places(batch);
      if (!failed) append(batch);
    } catch (const std::exception&) {
      failed = true;
      on_failure_();
    }
    lock.lock();
    if (failed) failed_file_ = batch.file;
    waiting_.pop_front();
    changed_.notify_all();
  }
}

}  // namespace ringside
