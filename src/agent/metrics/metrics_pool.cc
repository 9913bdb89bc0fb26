#include "agent/metrics/metrics_pool.h"

#include <fmt/format.h>

#include <map>

#include "agent/rings/ring_directory.h"
#include "base/text.h"

namespace ringside {
namespace {

// An agent renews its part every second, and a killed one leaves it behind.
constexpr Nanoseconds kPartLifetime = 15 * kSecond;

}  // namespace

std::string metrics_part_name(std::string_view target) {
  return fmt::format("metrics-{:016x}", std::hash<std::string_view>()(target));
}

void replace_file(const Path& path, std::string_view content, mode_t mode) {
  // node_exporter reads only names that end in .prom.
  std::string draft = path.string() + ".XXXXXX";
  Descriptor file(mkostemp(draft.data(), O_CLOEXEC));
  if (!file) throw_errno("cannot write " + path.string());
  if (fchmod(file.get(), mode) == 0 && write_all(file.get(), content) && file.close() &&
      rename(draft.c_str(), path.c_str()) == 0) {
    return;
  }
  const int error = errno;
  unlink(draft.c_str());
  throw std::system_error(error, std::generic_category(), "cannot write " + path.string());
}

Nanoseconds age_of_file(const Path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return kNever;
  return epoch_now() - (status.st_mtim.tv_sec * kSecond + status.st_mtim.tv_nsec);
}

std::vector<std::string> read_metrics_parts(const std::string& name,
                                            const Path& skipped_directory) {
  std::vector<std::string> parts;
  for (const Path& directory : own_ring_directories()) {
    if (directory == skipped_directory || age_of_file(directory / name) > kPartLifetime) continue;
    if (std::optional<std::string> text = read_file(directory / name)) {
      parts.push_back(std::move(*text));
    }
  }
  return parts;
}

std::string join_metrics(const std::vector<std::string>& parts) {
  std::map<std::string_view, std::string> families;
  for (const std::string& part : parts) {
    std::string heading;
    for (const std::string_view line : split(part, '\n')) {
      if (line.starts_with("# HELP")) heading.clear();
      if (line.starts_with('#')) {
        heading.append(line) += '\n';
      } else {
        families.try_emplace(line.substr(0, line.find('{')), heading).first->second.append(line) +=
            '\n';
      }
    }
  }
  std::string text;
  for (const auto& [name, family] : families) text += family;
  return text;
}

}  // namespace ringside
