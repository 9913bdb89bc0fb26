#include "open_regions.h"

#include <pthread.h>
#include <sys/mman.h>

#include <cerrno>
#include <cstring>

#include "ringside/ringside.h"

namespace ringside::rocprofsys {
namespace {

// Ringside cuts names to this length.
constexpr std::size_t kLongestName = 1000;

[[gnu::tls_model("initial-exec")]] constinit thread_local OpenRegions* own_regions = nullptr;
pthread_key_t release_key;

void release_regions(void* regions) {
  own_regions = nullptr;
  munmap(regions, sizeof(OpenRegions));
}

std::string_view kept_part(const char* name) {
  return name != nullptr ? std::string_view(name, strnlen(name, kLongestName)) : "";
}

}  // namespace

OpenRegions* OpenRegions::of_this_thread() {
  if (own_regions != nullptr) return own_regions;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] { pthread_key_create(&release_key, release_regions); });
  // Not malloc, which may itself be marked with regions.
  const int programs_errno = errno;
  void* memory = mmap(nullptr, sizeof(OpenRegions), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory != MAP_FAILED) {
    madvise(memory, sizeof(OpenRegions), MADV_NOHUGEPAGE);
    own_regions = static_cast<OpenRegions*>(memory);
    pthread_setspecific(release_key, memory);
  }
  errno = programs_errno;
  return own_regions;
}

bool OpenRegions::push(const char* name, const void* function, bool is_wanted) {
  const std::string_view text = kept_part(name);
  if (overflow_ > 0 || size_ == regions_.size() || names_size_ + text.size() >= names_.size()) {
    ++overflow_;
    return false;
  }
  regions_[size_++] = {function, names_size_, static_cast<std::uint16_t>(text.size()), is_wanted};
  names_size_ += text.copy(&names_[names_size_], text.size());
  names_[names_size_++] = '\0';
  if (is_wanted) ringside_region_begin(name);
  return true;
}

OpenRegions::Region* OpenRegions::find(const char* name) {
  const std::string_view text = kept_part(name);
  for (std::uint32_t index = size_; index-- > 0;) {
    Region& region = regions_[index];
    if (region.function == nullptr && name_of(region) == text) return &region;
  }
  return nullptr;
}

OpenRegions::Region* OpenRegions::find_function(const void* function) {
  for (std::uint32_t index = size_; index-- > 0;) {
    if (regions_[index].function == function) return &regions_[index];
  }
  return nullptr;
}

bool OpenRegions::take_overflow() {
  if (overflow_ == 0) return false;
  --overflow_;
  return true;
}

void OpenRegions::end_those_within(const Region& region) {
  for (const Region* inner = &regions_[size_ - 1]; inner != &region; --inner) {
    if (inner->is_begun) ringside_region_end();
  }
}

void OpenRegions::remove(Region& region) {
  const Region ended = region;
  const Region* const last = &regions_[size_ - 1];
  if (ended.is_begun) ringside_region_end();
  size_ = &region - regions_.data();
  names_size_ = ended.name_offset;
  for (const Region* next = &region + 1; next <= last; ++next) {
    Region inner = *next;
    // A function within one that returns was left by longjmp.
    if (ended.function != nullptr && inner.function != nullptr) continue;
    std::memmove(&names_[names_size_], &names_[inner.name_offset], inner.name_size + 1);
    inner.name_offset = names_size_;
    names_size_ += inner.name_size + 1;
    regions_[size_++] = inner;
    if (inner.is_begun) ringside_region_begin(&names_[inner.name_offset]);
  }
}

}  // namespace ringside::rocprofsys
