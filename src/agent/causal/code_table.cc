#include "agent/causal/code_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "abi/shared_memory.h"

namespace ringside {

CodeTableWriter::CodeTableWriter(CausalPlaces& places, causal::CodeTable& table, pid_t pid)
    : places_(places), table_(table) {
  std::error_code has_ended;
  program_ = std::filesystem::read_symlink(fmt::format("/proc/{}/exe", pid), has_ended);
}

const causal::CodeRange* CodeTableWriter::find(std::uint64_t address) const {
  const auto after = std::ranges::upper_bound(ranges_, address, {}, &causal::CodeRange::begin);
  return after != ranges_.begin() && address - (after - 1)->begin < (after - 1)->size
             ? &*(after - 1)
             : nullptr;
}

void CodeTableWriter::add(causal::CodeRange range) {
  if (ranges_.size() == table_.ranges.size() || find(range.begin) != nullptr) return;
  const auto after = std::ranges::upper_bound(ranges_, range.begin, {}, &causal::CodeRange::begin);
  if (after != ranges_.end()) {
    range.size = std::min<std::uint64_t>(range.size, after->begin - range.begin);
  }
  unchanged_ = std::min<std::size_t>(unchanged_, after - ranges_.begin());
  ranges_.insert(after, range);
}

const causal::CodeRange* CodeTableWriter::learn(const CodeAddress& code, std::uint64_t address) {
  const std::uint64_t shift = address - code.address;
  std::uint64_t begin = 0;
  std::uint64_t end = UINT64_MAX;
  for (const auto& stretch : places_.divide(code, code.module->file()->path == program_)) {
    if (stretch.place != 0) {
      add({stretch.begin + shift,
           static_cast<std::uint32_t>(stretch.end - stretch.begin),
           stretch.place,
           {}});
    } else if (stretch.begin <= code.address && code.address < stretch.end) {
      begin = stretch.begin;
      end = stretch.end;
    }
  }
  const UnwindRule* rule =
      find(address) == nullptr ? code.module->find_rule(code.address) : nullptr;
  if (const auto layout = rule != nullptr ? rule->layout() : std::nullopt) {
    begin = std::max(begin, code.address - rule->bytes_before());
    end = std::min(end, code.address + rule->bytes_from());
    // A range that begins within another is left out.
    if (find(begin + shift) != nullptr) begin = code.address;
    add({begin + shift, static_cast<std::uint32_t>(end - begin), 0, *layout});
  }
  // From the end, so that what the job searches meanwhile stays in order.
  for (std::size_t index = ranges_.size(); index-- > unchanged_;) {
    table_.ranges[index] = ranges_[index];
  }
  unchanged_ = ranges_.size();
  shared::store(table_.size, ranges_.size());
  return find(address);
}

std::uint32_t CodeTableWriter::place_of(const NativeStack& stack, const AddressSpace& space) {
  for (const CodeAddress& code : stack.frames) {
    const std::optional<std::uint64_t> address = space.address_in_process(code);
    const causal::CodeRange* range = address ? find(*address) : nullptr;
    if (address && range == nullptr) range = learn(code, *address);
    // The job cannot get past this frame either.
    if (range == nullptr) return 0;
    if (range->place != 0) return range->place;
  }
  return 0;
}

void CodeTableWriter::forget_all() {
  ranges_.clear();
  shared::store(table_.size, unchanged_ = 0);
}

}  // namespace ringside
