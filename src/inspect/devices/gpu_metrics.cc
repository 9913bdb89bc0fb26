// The offsets are those of the structures in ROCm SMI's rocm_smi_gpu_metrics.h, and the bits those
// of Linux's amdgpu_smu.h.
#include "inspect/devices/gpu_metrics.h"

#include <algorithm>
#include <cstring>

namespace ringside::devices {
namespace {

// Byte offsets in format 1; 0 where a revision lacks the field.
struct MetricsLayout {
  std::uint8_t revision = 0;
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

template <class Value>
std::optional<Value> value_at(std::string_view bytes, std::size_t offset) {
  if (offset == 0 || bytes.size() < offset + sizeof(Value)) return std::nullopt;
  Value value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

// The driver fills what it does not know with ones.
std::optional<double> sum_of_links(const std::array<std::uint64_t, 8>& links) {
  std::optional<double> sum;
  for (const std::uint64_t link : links) {
    if (link != UINT64_MAX) sum = sum.value_or(0) + static_cast<double>(link);
  }
  return sum;
}

}  // namespace

void GpuMetricsReader::add_throttling(const Residencies& now, Metrics& metrics) {
  // The counters wrap.
  const std::uint32_t cycles = before_ ? now.cycles - before_->cycles : 0;
  const Residencies before = std::exchange(before_, now).value_or(now);
  if (cycles == 0) return;
  const auto share = [&](std::uint32_t Residencies::*counter) {
    const std::uint32_t held = now.*counter - before.*counter;
    return std::min(100.0, 100.0 * held / cycles);
  };
  metrics.set(DeviceMeasure::kPowerThrottling, share(&Residencies::power));
  metrics.set(DeviceMeasure::kHeatThrottling,
              std::max({share(&Residencies::socket_heat), share(&Residencies::regulator_heat),
                        share(&Residencies::memory_heat)}));
  metrics.set(DeviceMeasure::kHardwareThrottling, share(&Residencies::processor_hot));
}

void GpuMetricsReader::operator()(Metrics& metrics) {
  constexpr std::uint64_t kPowerAndCurrentBits = 0x00ff'00ff;
  constexpr std::uint64_t kHeatBits = 0x3fffULL << 32;
  constexpr std::uint64_t kProcessorHotBits = 0x3ULL << 46;

  // The file begins with its size in two bytes, its format and its revision.
  const std::string bytes = read_text(file_);
  if (bytes.size() < 4 || bytes[2] != 1) return;
  const auto* layout = std::ranges::find(kMetricsLayouts, static_cast<std::uint8_t>(bytes[3]),
                                         &MetricsLayout::revision);
  if (layout == kMetricsLayouts.end()) return;

  if (const auto bits = value_at<std::uint64_t>(bytes, layout->throttle_bits);
      bits && bits != UINT64_MAX) {
    metrics.set(DeviceMeasure::kPowerThrottling, (*bits & kPowerAndCurrentBits) != 0, 100);
    metrics.set(DeviceMeasure::kHeatThrottling, (*bits & kHeatBits) != 0, 100);
    metrics.set(DeviceMeasure::kHardwareThrottling, (*bits & kProcessorHotBits) != 0, 100);
  }
  if (const auto residencies = value_at<Residencies>(bytes, layout->residencies)) {
    add_throttling(*residencies, metrics);
  }
  if (const auto links =
          value_at<std::array<std::array<std::uint64_t, 8>, 2>>(bytes, layout->links)) {
    metrics.set(DeviceMeasure::kLinksReceived, sum_of_links((*links)[0]), 1024);
    metrics.set(DeviceMeasure::kLinksSent, sum_of_links((*links)[1]), 1024);
  }
}

}  // namespace ringside::devices
