// How to get from a frame to its caller's. libdw decodes the tables, which is slow, so each rule is
// kept in this form and applied by us.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "base/processor.h"

struct Dwarf_CFI_s;

namespace ringside {

// In DWARF's numbering.
using Registers = std::array<std::optional<std::uint64_t>, processor::kRegisterCount>;
using ReadWord = std::function<std::optional<std::uint64_t>(std::uint64_t address)>;

class UnwindRule {
 public:
  // Nothing if the tables do not cover the address.
  static std::optional<UnwindRule> find(Dwarf_CFI_s* tables, std::uint64_t address);
  // For code without tables, such as a JIT compiler's.
  static const UnwindRule& by_frame_pointer();

  // The tables mark a thread's first function by leaving its return address undefined.
  bool is_outermost() const { return return_address_.empty(); }
  // The next frame up was interrupted by a signal, and has made no call.
  bool is_signal_frame() const { return is_signal_frame_; }

  // The rule holds for so much code around the address that it was found for.
  std::uint64_t bytes_before() const { return bytes_before_; }
  std::uint64_t bytes_from() const { return bytes_from_; }
  // Nothing unless it is that simple.
  std::optional<processor::FrameLayout> layout() const;

  // Makes the registers the caller's, and returns the return address.
  std::optional<std::uint64_t> apply(Registers& registers, std::uint64_t program_counter,
                                     const ReadWord& read) const;

  struct Operation {
    std::uint8_t code = 0;
    std::uint64_t first = 0;
    std::uint64_t second = 0;
  };
  // An expression computes a value, never a location.
  using Expression = std::vector<Operation>;

 private:
  Expression frame_address_;
  Expression return_address_;
  std::vector<std::pair<int, Expression>> saved_registers_;
  bool is_signal_frame_ = false;
  std::uint64_t bytes_before_ = 0;
  std::uint64_t bytes_from_ = 1;
};

}  // namespace ringside
