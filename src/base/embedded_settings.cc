#include "base/embedded_settings.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

namespace ringside {
namespace {

constexpr std::string_view kEmbeddedMark = "ringside settings 1";
constexpr std::size_t kDigitsOfSize = 8;

// "" if the file has fewer.
std::string bytes_before(int descriptor, std::size_t end, std::size_t size) {
  if (size > end) return "";
  std::string bytes(size, '\0');
  const ssize_t found = pread(descriptor, bytes.data(), size, static_cast<off_t>(end - size));
  return found == static_cast<ssize_t>(size) ? bytes : "";
}

}  // namespace

std::string embedded_form(std::string_view settings) {
  return fmt::format("{}{:08x}{}", settings, settings.size(), kEmbeddedMark);
}

std::string read_embedded_settings(int descriptor) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) return "";
  const std::string end =
      bytes_before(descriptor, status.st_size, kDigitsOfSize + kEmbeddedMark.size());
  if (!end.ends_with(kEmbeddedMark)) return "";
  const auto size = parse_integer<std::size_t>(end.substr(0, kDigitsOfSize), 16);
  return bytes_before(descriptor, status.st_size - end.size(), size.value_or(0));
}

}  // namespace ringside
