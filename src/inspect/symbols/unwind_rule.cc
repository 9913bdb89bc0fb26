#include "inspect/symbols/unwind_rule.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <algorithm>
#include <utility>

#include "inspect/symbols/allocated.h"

namespace ringside {
namespace {

using Expression = UnwindRule::Expression;

Expression copy_expression(const Dwarf_Op* operations, std::size_t count) {
  Expression expression;
  for (const Dwarf_Op* each = operations; each != operations + count; ++each) {
    if (each->atom >= DW_OP_breg0 && each->atom <= DW_OP_breg31) {
      expression.push_back(
          {DW_OP_bregx, static_cast<std::uint64_t>(each->atom - DW_OP_breg0), each->number});
    } else if (each->atom >= DW_OP_lit0 && each->atom <= DW_OP_lit31) {
      expression.push_back({DW_OP_constu, static_cast<std::uint64_t>(each->atom - DW_OP_lit0)});
    } else if (each->atom >= DW_OP_const1u && each->atom <= DW_OP_consts) {
      expression.push_back({DW_OP_constu, each->number});
    } else {
      expression.push_back({each->atom, each->number, each->number2});
    }
  }
  return expression;
}

// Empty if the register is undefined.
Expression value_in_caller(Dwarf_Frame* frame, int number) {
  std::array<Dwarf_Op, 3> storage{};
  Dwarf_Op* operations = nullptr;
  std::size_t count = 0;
  if (dwarf_frame_register(frame, number, storage.data(), &operations, &count) != 0) return {};
  if (operations == nullptr) return {{DW_OP_bregx, static_cast<std::uint64_t>(number)}};
  Expression expression = copy_expression(operations, count);
  if (expression.empty()) return expression;
  if (expression.back().code == DW_OP_regx) return {{DW_OP_bregx, expression.back().first}};
  if (expression.back().code == DW_OP_stack_value) {
    expression.pop_back();
  } else {
    expression.push_back({DW_OP_deref});
  }
  return expression;
}

std::optional<std::uint64_t> combine(std::uint8_t code, std::uint64_t left, std::uint64_t right) {
  switch (code) {
    case DW_OP_plus: return left + right;
    case DW_OP_minus: return left - right;
    case DW_OP_mul: return left * right;
    case DW_OP_and: return left & right;
    case DW_OP_shl: return left << right % 64;
    case DW_OP_ge: return static_cast<std::int64_t>(left) >= static_cast<std::int64_t>(right);
    default: return std::nullopt;
  }
}

// Supports only the operations that compilers and the C library use in unwind tables.
std::optional<std::uint64_t> evaluate(const Expression& expression, const Registers& registers,
                                      std::uint64_t program_counter, std::uint64_t frame_address,
                                      const ReadWord& read) {
  std::array<std::uint64_t, 8> stack{};
  std::size_t size = 0;
  for (const auto& [code, first, second] : expression) {
    std::optional<std::uint64_t> value;
    if (code == DW_OP_call_frame_cfa) {
      value = frame_address;
    } else if (code == DW_OP_constu) {
      value = first;
    } else if (code == DW_OP_bregx) {
      // On x86-64, the number after the last register's is the program counter's.
      if (first == registers.size()) value = program_counter;
      if (first < registers.size()) value = registers[first];
      if (value) *value += second;
    } else if (code == DW_OP_plus_uconst && size > 0) {
      value = stack[--size] + first;
    } else if (code == DW_OP_deref && size > 0) {
      value = read(stack[--size]);
    } else if (size > 1) {
      size -= 2;
      value = code == DW_OP_drop ? stack[size] : combine(code, stack[size], stack[size + 1]);
    }
    if (!value || size == stack.size()) return std::nullopt;
    stack[size++] = *value;
  }
  return size > 0 ? std::optional(stack[size - 1]) : std::nullopt;
}

// Where a register is saved, from the frame's address; 0 if it is in a register.
std::optional<std::int16_t> offset_of_saved(const Expression& value) {
  if (value.size() == 1 && value[0].code == DW_OP_bregx && value[0].second == 0) return 0;
  if (value.size() != 3 || value[0].code != DW_OP_call_frame_cfa ||
      value[1].code != DW_OP_plus_uconst || value[2].code != DW_OP_deref) {
    return std::nullopt;
  }
  const auto offset = static_cast<std::int64_t>(value[1].first);
  return std::in_range<std::int16_t>(offset) ? std::optional<std::int16_t>(offset) : std::nullopt;
}

}  // namespace

std::optional<UnwindRule> UnwindRule::find(Dwarf_CFI* tables, std::uint64_t address) {
  Dwarf_Frame* found = nullptr;
  if (tables == nullptr || dwarf_cfi_addrframe(tables, address, &found) != 0) return std::nullopt;
  const Allocated<Dwarf_Frame> frame(found, std::free);
  UnwindRule rule;
  Dwarf_Addr begin = 0;
  Dwarf_Addr end = 0;
  const int return_register = dwarf_frame_info(found, &begin, &end, &rule.is_signal_frame_);
  rule.bytes_before_ = address - begin;
  rule.bytes_from_ = end - address;
  Dwarf_Op* operations = nullptr;
  std::size_t count = 0;
  if (dwarf_frame_cfa(found, &operations, &count) != 0) return std::nullopt;
  rule.frame_address_ = copy_expression(operations, count);
  rule.return_address_ = value_in_caller(found, return_register);
  const auto& preserved = processor::kPreservedRegisters;
  for (int number = 0; number < processor::kRegisterCount; ++number) {
    if (!rule.is_signal_frame_ && number != processor::kStackPointer &&
        std::count(preserved.begin(), preserved.end(), number) == 0) {
      continue;
    }
    // libdw's defaults call some preserved registers undefined, so those too are left as they are.
    Expression saved = value_in_caller(found, number);
    const bool is_unchanged = saved.size() == 1 && saved[0].code == DW_OP_bregx &&
                              saved[0].second == 0 &&
                              saved[0].first == static_cast<std::uint64_t>(number);
    const bool is_usual_stack_pointer = number == processor::kStackPointer && saved.size() == 1 &&
                                        saved[0].code == DW_OP_call_frame_cfa;
    if (!saved.empty() && !is_unchanged && !is_usual_stack_pointer) {
      rule.saved_registers_.emplace_back(number, std::move(saved));
    }
  }
  return rule;
}

std::optional<processor::FrameLayout> UnwindRule::layout() const {
  const auto saved = std::ranges::find(saved_registers_, processor::kFramePointer,
                                       &std::pair<int, Expression>::first);
  const std::optional<std::int16_t> frame_pointer =
      saved != saved_registers_.end() ? offset_of_saved(saved->second) : 0;
  const std::optional<std::int16_t> return_address = offset_of_saved(return_address_);
  if (!frame_pointer || !return_address || frame_address_.size() != 1) return std::nullopt;
  const auto& [code, base, size] = frame_address_[0];
  if (code != DW_OP_bregx ||
      (base != processor::kStackPointer && base != processor::kFramePointer)) {
    return std::nullopt;
  }
  return {{static_cast<std::int32_t>(size), *return_address, *frame_pointer,
           base == processor::kFramePointer}};
}

const UnwindRule& UnwindRule::by_frame_pointer() {
  static const UnwindRule rule = [] {
    UnwindRule made;
    made.frame_address_ = {{DW_OP_bregx, processor::kFramePointer, 16}};
    made.return_address_ = {{DW_OP_bregx, processor::kFramePointer, 8}, {DW_OP_deref}};
    made.saved_registers_ = {
        {processor::kFramePointer, {{DW_OP_bregx, processor::kFramePointer}, {DW_OP_deref}}}};
    return made;
  }();
  return rule;
}

std::optional<std::uint64_t> UnwindRule::apply(Registers& registers, std::uint64_t program_counter,
                                               const ReadWord& read) const {
  const auto frame_address = evaluate(frame_address_, registers, program_counter, 0, read);
  if (!frame_address) return std::nullopt;
  const Registers callee = registers;
  registers[processor::kStackPointer] = frame_address;
  for (const auto& [number, expression] : saved_registers_) {
    registers[number] = evaluate(expression, callee, program_counter, *frame_address, read);
  }
  return evaluate(return_address_, callee, program_counter, *frame_address, read);
}

}  // namespace ringside
