#include "agent/profile/site_labels.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/files.h"
#include "base/text.h"
#include "base/types/frames.h"

namespace ringside {
namespace {

std::string label_of_code(const CodeAddress& code) {
  constexpr std::size_t kLongestName = 1000;
  if (code.module == nullptr) return "[unknown]";
  const std::vector<SourceLocation> sources = code.module->describe(code.address);
  // Locks and parallel regions are often within templates, inlined into the code that matters.
  const auto users = std::ranges::find_if(sources, [](const SourceLocation& each) {
    return !is_system_header(each.file) && each.file.find("/Kokkos_") == std::string::npos;
  });
  const SourceLocation& source = users != sources.end() ? *users : sources.back();
  const std::string place =
      source.line != 0
          ? fmt::format("{}:{}", Path(source.file).filename().string(), source.line)
          : fmt::format("{}+{:#x}", Path(source.module).filename().string(), source.offset);
  // Compilers make a function of each OpenMP region, and Clang's did not always name its origin.
  std::string function = source.function;
  for (const char* suffix : {".omp_outlined", "._omp_fn", ".omp_task_entry"}) {
    function.resize(std::min(function.find(suffix), function.size()));
  }
  return function.empty() ? place
                          : fmt::format("{} in {}", place, ellipsized(function, kLongestName));
}

}  // namespace

const std::string& SiteLabels::label(std::uint64_t return_address, std::uint64_t ticks) {
  const CodeAddress code = code_.find_at(ticks, return_address - 1).value_or(CodeAddress());
  const auto [entry, is_new] =
      labels_.try_emplace({code.module, code.module != nullptr ? code.address : 0});
  if (is_new) entry->second = label_of_code(code);
  return entry->second;
}

}  // namespace ringside
