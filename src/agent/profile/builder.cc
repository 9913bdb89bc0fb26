#include "agent/profile/builder.h"

namespace ringside {
namespace {

constexpr std::size_t kRowsInBatch = 1 << 15;
constexpr std::size_t kRowsInFile = 1 << 20;
constexpr std::size_t kIdsInFile = 1 << 18;

}  // namespace

std::uint32_t ProfileBuilder::text(std::string_view text) {
  const auto [id, is_new] = texts_.intern(text);
  if (is_new) open_.rows.texts.push_back({std::string(text)});
  return id;
}

std::uint32_t ProfileBuilder::place(const CodeAddress& code) {
  // Code that was made at run time has no names to tell its places apart by.
  const std::uint64_t address = code.module != nullptr ? code.address : 0;
  const auto [id, is_new] = places_.intern(reinterpret_cast<std::uintptr_t>(code.module), address);
  if (is_new) {
    open_.unnamed.push_back({id, code.module != nullptr ? code.module->file() : nullptr, address});
  }
  return id;
}

std::uint32_t ProfileBuilder::place(CodePlace row) {
  // The key is odd, so it cannot collide with a module's address.
  const auto [id, is_new] =
      places_.intern(std::uint64_t{text(row.function)} << 1 | 1,
                     std::uint64_t{text(row.file)} << 32 | static_cast<std::uint32_t>(row.line));
  row.id = id;
  if (is_new) open_.rows.places.push_back(std::move(row));
  return id;
}

std::uint32_t ProfileBuilder::stack(std::uint32_t caller, std::uint32_t place) {
  const auto [id, is_new] = stacks_.intern(caller, place);
  if (is_new) open_.rows.stacks.push_back({caller, place});
  return id;
}

void ProfileBuilder::add(const SampleRow& row) {
  std::vector<SampleRow>& samples = open_.rows.samples;
  const auto [entry, is_first] = last_samples_.try_emplace(row.thread);
  if (!is_first && row.is_blocked != 0) {
    SampleRow& last = samples[entry->second];
    if (last.is_blocked != 0 && last.stack == row.stack && last.time == row.time - row.weight) {
      last.time = row.time;
      last.weight += row.weight;
      ++last.count;
      return;
    }
  }
  entry->second = samples.size();
  append(samples, row);
}

void ProfileBuilder::count_row() {
  ++rows_in_file_;
  if (++rows_in_batch_ == kRowsInBatch) seal(status_.until);
}

void ProfileBuilder::seal(Nanoseconds until) {
  status_.until = until;
  open_.rows.status = status_;
  open_.file = file_;
  sealed_.push_back(std::exchange(open_, {}));
  rows_in_batch_ = 0;
  last_samples_.clear();
}

bool ProfileBuilder::file_is_full() const {
  return rows_in_file_ >= kRowsInFile || texts_.size() + stacks_.size() >= kIdsInFile;
}

void ProfileBuilder::start_file() {
  seal(status_.until);
  ++file_;
  rows_in_file_ = 0;
  texts_ = {};
  places_ = {};
  stacks_ = {};
}

}  // namespace ringside
