#include "probe/rocprofiler/kernel_names.h"

#include <cstdlib>
#include <string_view>

#include "abi/shared_memory.h"

namespace ringside::rocprofiler {
namespace {

// The SDK counts kernels from 1.
constexpr std::size_t kNamesPerPage = 4096;
using NamePage = std::array<char*, kNamesPerPage>;
std::array<NamePage*, 1024> name_pages;

}  // namespace

void remember_kernel(std::uint64_t id, const char* symbol) {
  constexpr std::string_view kDescriptorSuffix = ".kd";
  if (symbol == nullptr || id / kNamesPerPage >= name_pages.size()) return;
  NamePage*& place = name_pages[id / kNamesPerPage];
  if (shared::load(place) == nullptr) {
    auto* fresh = static_cast<NamePage*>(std::calloc(1, sizeof(NamePage)));
    if (!shared::replace<NamePage*>(place, nullptr, fresh)) std::free(fresh);
  }
  NamePage* page = shared::load(place);
  if (page == nullptr) return;
  std::string_view name = symbol;
  if (name.ends_with(kDescriptorSuffix)) name.remove_suffix(kDescriptorSuffix.size());
  shared::store((*page)[id % kNamesPerPage], strndup(name.data(), name.size()));
}

const char* name_of_kernel(std::uint64_t id) {
  const NamePage* page = id / kNamesPerPage < name_pages.size()
                             ? shared::load(name_pages[id / kNamesPerPage])
                             : nullptr;
  const char* name = page != nullptr ? shared::load((*page)[id % kNamesPerPage]) : nullptr;
  return name != nullptr ? name : "unknown kernel";
}

}  // namespace ringside::rocprofiler
