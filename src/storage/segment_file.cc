#include "storage/segment_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>

#include "base/text.h"
#include "storage/errors.h"
#include "storage/recording.h"
#include "storage/segment.h"

namespace ringside {

namespace {

struct Part {
  std::uint64_t serial = 0;
  std::uint64_t offset = 0;
  Path path;
};

// The parts that no later part has replaced, in order. A plain file is its own only part.
std::vector<Part> parts_of(const Path& path) {
  std::vector<Part> all;
  for (const std::string& name : list_directory(path)) {
    const std::vector<std::string_view> words = split(name, '-');
    if (words.size() != 2) continue;
    const auto serial = parse_integer<std::uint64_t>(words[0]);
    const auto offset = parse_integer<std::uint64_t>(words[1]);
    if (serial && offset) all.push_back({*serial, *offset, path / name});
  }
  if (all.empty()) return {{0, 0, path}};
  std::ranges::sort(all, {}, &Part::serial);
  std::vector<Part> parts;
  for (Part& part : all) {
    while (!parts.empty() && parts.back().offset >= part.offset) parts.pop_back();
    parts.push_back(std::move(part));
  }
  return parts;
}

void replay_part(const Path& path, const SegmentVisitor& visit, Replay& replay) {
  constexpr std::size_t kReadSize = std::size_t{256} * 1024;
  // Without O_NONBLOCK, opening a FIFO would wait for a writer.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) replay.open_error = errno;
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) throw DamagedData(std::strerror(errno));
  if (S_ISDIR(status.st_mode)) return;  // Its first part is still to come.
  if (!S_ISREG(status.st_mode)) throw DamagedData(std::strerror(EINVAL));
  std::string bytes;
  for (auto left = static_cast<std::size_t>(status.st_size); left > 0;) {
    const std::size_t kept = bytes.size();
    bytes.resize(kept + std::min(left, kReadSize));
    const ssize_t size = read(file.get(), bytes.data() + kept, bytes.size() - kept);
    if (size < 0) throw DamagedData(std::strerror(errno));
    bytes.resize(kept + size);
    left = size > 0 ? left - size : 0;
    std::string_view rest = bytes;
    for (std::size_t before = rest.size();
         const std::optional<std::string> content = take_segment(rest); before = rest.size()) {
      visit(*content, before - rest.size());
      ++replay.segments;
      replay.bytes += before - rest.size();
    }
    bytes.erase(0, bytes.size() - rest.size());
  }
  replay.cut_short = !bytes.empty();
}

}  // namespace

std::string Replay::describe_problem(const Path& folder, const Path& file) const {
  const std::string name = (folder.filename() / file.lexically_relative(folder)).string();
  if (open_error == ENOENT && segments == 0) return name + " is missing";
  if (damage.empty()) return name + " is cut short";
  return fmt::format("{} cannot be read{}: {}", name, segments > 0 ? " to its end" : "", damage);
}

Replay replay_file(const Path& path, const SegmentVisitor& visit, std::uint64_t written) {
  Replay replay;
  try {
    for (const Part& part : parts_of(path)) {
      if (part.offset != replay.bytes) {
        throw DamagedData(fmt::format("its part at byte {} is missing or cut short", replay.bytes));
      }
      replay_part(part.path, visit, replay);
    }
    replay.cut_short = replay.cut_short || replay.segments == 0 || replay.bytes < written;
  } catch (const DamagedData& error) {
    replay.damage = error.what();
  }
  return replay;
}

std::string last_segment(const Path& path) {
  std::string last;
  replay_file(parts_of(path).back().path,
              [&](std::string_view content, std::size_t /*size*/) { last = content; });
  return last;
}

std::uint64_t stored_size(const Path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return 0;
  if (!S_ISDIR(status.st_mode)) return status.st_size;
  std::uint64_t size = 0;
  for (const std::string& name : list_directory(path)) {
    if (lstat((path / name).c_str(), &status) == 0 && !S_ISDIR(status.st_mode)) {
      size += status.st_size;
    }
  }
  return size;
}

std::size_t append_segment(const Path& path, std::string_view content) {
  const std::string segment = make_segment(content);
  Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  if (!file) throw_errno("cannot create " + path.string());
  const off_t intact_size = lseek(file.get(), 0, SEEK_END);
  if (write_all(file.get(), segment) && file.close()) return segment.size();
  // Half a segment would hide all that follow it.
  const int error = errno;
  if (truncate(path.c_str(), intact_size) == 0) errno = error;
  throw_errno("cannot write " + path.string());
}

void SegmentWriter::open() {
  const Path folder = path_.parent_path();
  create_recording(folder.parent_path());
  create_private_directory(folder);
  struct stat status {};
  const bool exists = stat(path_.c_str(), &status) == 0;
  if (exists ? S_ISDIR(status.st_mode) : is_object_store(folder.parent_path())) {
    create_private_directory(path_);
    next_part_ = std::max(next_part_, parts_of(path_).back().serial + 1);
  } else if (exists && static_cast<std::uint64_t>(status.st_size) > size_) {
    std::filesystem::resize_file(path_, size_);
  }
}

void SegmentWriter::append(std::string_view content) {
  // After a failure, and if the user has deleted the file, it starts afresh.
  if (!std::exchange(is_open_, false) || access(path_.c_str(), F_OK) != 0) open();
  if (next_part_ == 0) {
    size_ += append_segment(path_, content);
  } else {
    const Path part = path_ / fmt::format("{}-{}", next_part_++, size_);
    const std::string segment = make_segment(content);
    if (!write_private_file(part, segment)) throw_errno("cannot write " + part.string());
    size_ += segment.size();
  }
  is_open_ = true;
}

std::vector<std::uint64_t> numbered_files(const Path& folder, std::string_view prefix) {
  std::vector<std::uint64_t> numbers;
  for (const std::string_view name : list_directory(folder)) {
    if (!name.starts_with(prefix)) continue;
    if (const auto number = parse_integer<std::uint64_t>(name.substr(prefix.size()))) {
      numbers.push_back(*number);
    }
  }
  std::sort(numbers.begin(), numbers.end());
  return numbers;
}

Path numbered_file(const Path& folder, std::string_view prefix, std::uint64_t number) {
  return folder / fmt::format("{}{}", prefix, number);
}

}  // namespace ringside
