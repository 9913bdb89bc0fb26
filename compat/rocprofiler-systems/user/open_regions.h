// A thread's open regions. Ringside can only end the innermost one, but a pop may name any.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace ringside::rocprofsys {

// All zeros is its empty state, and its pages are touched only as it fills.
class OpenRegions {
 public:
  struct Region {
    // Null for a region that the program has pushed by name.
    const void* function;
    std::uint32_t name_offset;
    std::uint16_t name_size;
    // The region was passed on to Ringside.
    bool is_begun;
  };

  // Null if there is no memory for it.
  static OpenRegions* of_this_thread();

  // False if there is no room.
  bool push(const char* name, const void* function, bool is_wanted);
  // The innermost with this name, or of this function; or null.
  Region* find(const char* name);
  Region* find_function(const void* function);
  bool is_innermost(const Region& region) const { return &region == &regions_[size_ - 1]; }
  // True if an end belongs to a push that found no room.
  bool take_overflow();

  // Calls `before_end` while the region is Ringside's innermost. Regions within it are split there.
  void end(Region& region, auto before_end) {
    end_those_within(region);
    if (region.is_begun) before_end();
    remove(region);
  }

 private:
  void end_those_within(const Region& region);
  void remove(Region& region);
  std::string_view name_of(const Region& region) const {
    return {&names_[region.name_offset], region.name_size};
  }

  std::uint32_t size_;
  std::uint32_t names_size_;
  std::uint64_t overflow_;
  std::array<Region, 1 << 16> regions_;
  // Each is followed by a NUL.
  std::array<char, 1 << 22> names_;
};

}  // namespace ringside::rocprofsys
