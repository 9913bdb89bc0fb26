#include "storage/segment.h"

#include <zstd.h>

#include <bit>
#include <cstring>
#include <memory>

#include "base/machine.h"
#include "storage/errors.h"

namespace ringside {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::uint32_t kSegmentMagic = 0x47455352;  // "RSEG"
constexpr std::uint64_t kLargestContent = 256 * kMebibyte;
constexpr std::size_t kSmallContent = std::size_t{96} * 1024;

struct SegmentHeader {
  std::uint32_t magic = kSegmentMagic;
  std::uint16_t version = kFormatVersion;
  // Tells a newer version from a damaged one.
  std::uint16_t version_inverted = static_cast<std::uint16_t>(~kFormatVersion);
  std::uint32_t frame_size = 0;
};
static_assert(sizeof(SegmentHeader) == 12);

}  // namespace

std::string make_segment(std::string_view content) {
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  // Columns of differences have few long repeats, so a higher level is worth it only if they are
  // small.
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel,
                         content.size() <= kSmallContent ? 3 : 1);
  SegmentHeader header;
  std::string segment(sizeof header + ZSTD_compressBound(content.size()), '\0');
  const std::size_t size =
      ZSTD_compress2(context.get(), segment.data() + sizeof header, segment.size() - sizeof header,
                     content.data(), content.size());
  if (ZSTD_isError(size) != 0) throw std::runtime_error(ZSTD_getErrorName(size));
  header.frame_size = static_cast<std::uint32_t>(size);
  std::memcpy(segment.data(), &header, sizeof header);
  segment.resize(sizeof header + size);
  return segment;
}

std::optional<std::string> take_segment(std::string_view& bytes) {
  SegmentHeader header;
  if (bytes.size() < sizeof header) return std::nullopt;
  std::memcpy(&header, bytes.data(), sizeof header);
  if (header.magic != kSegmentMagic || (header.version ^ header.version_inverted) != 0xffff) {
    throw DamagedData("a segment's header is damaged");
  }
  if (header.version > kFormatVersion) throw NewerFormat(header.version);
  if (bytes.size() - sizeof header < header.frame_size) return std::nullopt;

  const std::string_view frame = bytes.substr(sizeof header, header.frame_size);
  // zstd's two error values are larger than any size.
  const std::uint64_t content_size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (content_size > kLargestContent) throw DamagedData("a segment's size is damaged");
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  std::string content(content_size, '\0');
  const std::size_t size = ZSTD_decompressDCtx(context.get(), content.data(), content.size(),
                                               frame.data(), frame.size());
  if (ZSTD_isError(size) != 0) {
    throw DamagedData(std::string("a segment is damaged (") + ZSTD_getErrorName(size) + ")");
  }
  bytes.remove_prefix(sizeof header + frame.size());
  return content;
}

}  // namespace ringside
