// The offsets are those of the structures in ROCm SMI's rocm_smi_gpu_metrics.h, and the attributes'
// numbers and encoding those of Linux's kgd_pp_interface.h.
#include "inspect/devices/gpu_metrics_table.h"

#include <algorithm>
#include <cstring>

namespace ringside::devices {
namespace {

// Byte offsets in format 1; 0 where a revision lacks the field.
struct MetricsLayout {
  int revision = 0;
  std::size_t throttle_bits = 0;
  std::size_t residencies = 0;
  // Kilobytes read over each link, and then those written.
  std::size_t links = 0;
};

constexpr std::array<MetricsLayout, 6> kMetricsLayouts = {{
    {.revision = 3, .throttle_bits = 112},
    {.revision = 4, .links = 104},
    {.revision = 5, .links = 176},
    {.revision = 6, .residencies = 32, .links = 128},
    {.revision = 7, .residencies = 40, .links = 136},
    {.revision = 8, .residencies = 40, .links = 136},
}};

// `count` numbers of `width` bytes each, which is at most 8.
struct MetricsField {
  std::size_t offset;
  std::size_t width;
  std::size_t count = 1;

  std::size_t end() const { return offset + width * count; }

  // The driver fills what it does not know with ones.
  std::optional<std::uint64_t> value_in(std::string_view bytes, std::size_t index = 0) const {
    if (index >= count || bytes.size() < end()) return std::nullopt;
    std::uint64_t value = 0;
    std::memcpy(&value, bytes.data() + offset + index * width, width);
    if (value == UINT64_MAX >> (64 - 8 * width)) return std::nullopt;
    return value;
  }

  std::optional<double> sum_in(std::string_view bytes) const {
    std::optional<double> sum;
    for (std::size_t index = 0; index < count; ++index) {
      if (const auto value = value_in(bytes, index)) {
        sum = sum.value_or(0) + static_cast<double>(*value);
      }
    }
    return sum;
  }
};

void read_by_layout(std::string_view bytes, const MetricsLayout& layout, GpuMetricsTable& table) {
  constexpr std::size_t kLinks = 8;
  if (layout.throttle_bits != 0) {
    table.throttle_bits = MetricsField{layout.throttle_bits, 8}.value_in(bytes);
  }
  if (layout.residencies != 0) {
    const MetricsField counters{layout.residencies, 4, table.residencies.size()};
    for (std::size_t index = 0; index < counters.count; ++index) {
      table.residencies[index] = counters.value_in(bytes, index);
    }
  }
  if (layout.links != 0) {
    const MetricsField read{layout.links, 8, kLinks};
    table.kilobytes_read = read.sum_in(bytes);
    table.kilobytes_written = MetricsField{read.end(), 8, kLinks}.sum_in(bytes);
  }
}

// After their count come the attributes, with no padding: each is a descriptor and its values.
void read_attributes(std::string_view bytes, GpuMetricsTable& table) {
  constexpr std::uint64_t kFirstResidency = 9;
  constexpr std::uint64_t kLinksRead = 29;
  constexpr std::uint64_t kLinksWritten = 30;
  // Unsigned and signed integers by turns, of 1, 2, 4 and 8 bytes.
  constexpr std::uint64_t kTypes = 8;

  MetricsField field{4, 4};
  for (std::uint64_t left = field.value_in(bytes).value_or(0); left > 0; --left) {
    field = {field.end(), 8};
    const std::uint64_t descriptor = field.value_in(bytes).value_or(UINT64_MAX);
    const std::uint64_t id = descriptor >> 10 & 0x3ff;
    const std::uint64_t type = descriptor >> 20 & 0xf;
    // Without the width of these values, the next descriptor cannot be found.
    if (type >= kTypes) return;
    field = {field.end(), std::size_t{1} << type / 2, descriptor & 0x3ff};
    if (id - kFirstResidency < table.residencies.size()) {
      table.residencies[id - kFirstResidency] = field.value_in(bytes);
    }
    if (id == kLinksRead) table.kilobytes_read = field.sum_in(bytes);
    if (id == kLinksWritten) table.kilobytes_written = field.sum_in(bytes);
  }
}

}  // namespace

GpuMetricsTable parse_gpu_metrics(std::string_view bytes) {
  // From here on a table describes itself, so later revisions need no change in its readers.
  constexpr int kFirstWithAttributes = 9;
  GpuMetricsTable table;
  // The file begins with its size in two bytes, its format and its revision.
  table.format = static_cast<int>(MetricsField{2, 1}.value_in(bytes).value_or(0));
  table.revision = static_cast<int>(MetricsField{3, 1}.value_in(bytes).value_or(0));
  if (table.format != 1) return table;
  const auto* layout = std::ranges::find(kMetricsLayouts, table.revision, &MetricsLayout::revision);
  if (layout != kMetricsLayouts.end()) read_by_layout(bytes, *layout, table);
  if (table.revision >= kFirstWithAttributes) read_attributes(bytes, table);
  return table;
}

}  // namespace ringside::devices
