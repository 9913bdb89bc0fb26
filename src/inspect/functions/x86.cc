#include "inspect/functions/instructions.h"

#include <Zydis/Zydis.h>

#include <algorithm>
#include <cstring>
#include <set>

namespace ringside {
namespace {

const ZydisDecoder& decoder() {
  static const ZydisDecoder made = [] {
    ZydisDecoder own;
    ZydisDecoderInit(&own, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return own;
  }();
  return made;
}

bool is_relative_to_code(const ZydisDecodedOperand& operand) {
  return operand.type == ZYDIS_OPERAND_TYPE_MEMORY && operand.mem.base == ZYDIS_REGISTER_RIP;
}

struct Instruction {
  // False if the bytes are no instruction.
  bool read(const CodeFile& file, std::uint64_t at) {
    address = at;
    bytes = file.bytes_from(at);
    return ZYAN_SUCCESS(
        ZydisDecoderDecodeFull(&decoder(), bytes.data(), bytes.size(), &info, operands.data()));
  }

  std::uint64_t end() const { return address + info.length; }
  bool is_call() const { return info.mnemonic == ZYDIS_MNEMONIC_CALL; }
  bool is_direct() const { return info.raw.imm[0].is_relative != 0; }
  bool is_branch() const { return is_call() || is_direct() || info.mnemonic == ZYDIS_MNEMONIC_JMP; }
  bool is_padding() const {
    return info.mnemonic == ZYDIS_MNEMONIC_NOP || info.mnemonic == ZYDIS_MNEMONIC_INT3;
  }
  std::span<const ZydisDecodedOperand> visible() const {
    return {operands.data(), info.operand_count_visible};
  }
  // Where a branch leads, or the place that holds that; 0 if it depends on registers.
  std::uint64_t target() const {
    if (is_direct()) return end() + info.raw.imm[0].value.s;
    return is_relative_to_code(operands[0]) ? end() + operands[0].mem.disp.value : 0;
  }

  std::uint64_t address = 0;
  CodeFile::Bytes bytes;
  ZydisDecodedInstruction info{};
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands{};
};

bool lies_in(const Module::Symbol& function, std::uint64_t address) {
  return address - function.start < function.size;
}

// A table's length is not known, so it is read for as long as it leads into the function.
template <class Entry>
void read_jump_table(CodeFile::Bytes table, std::uint64_t base, const Module::Symbol& function,
                     std::vector<std::uint64_t>& labels) {
  // Cases may also lead to the function's cold part.
  constexpr int kMostStrays = 16;
  for (int strays = 0; table.size() >= sizeof(Entry) && strays < kMostStrays;
       table = table.subspan(sizeof(Entry))) {
    Entry entry = 0;
    std::memcpy(&entry, table.data(), sizeof entry);
    strays = lies_in(function, base + entry) ? 0 : strays + 1;
    if (strays == 0) labels.push_back(base + entry);
  }
}

class PatchWriter {
 public:
  explicit PatchWriter(std::uint64_t address) { patch_.address = address; }

  // False if it cannot run anywhere else.
  bool move(const Instruction& instruction) {
    const auto origin = static_cast<std::uint8_t>(instruction.address - patch_.address);
    if (!instruction.is_call()) {
      return instruction.is_direct()
                 ? add_branch(instruction.info.mnemonic, instruction.target(), origin)
                 : copy(instruction, instruction.bytes, origin);
    }
    // The callee must find the original return address, for which there are unwind tables.
    const ZydisDecodedOperand& callee = instruction.operands[0];
    if (instruction.end() < patch_.address + Patch::kJumpSize ||
        (callee.type == ZYDIS_OPERAND_TYPE_MEMORY && callee.mem.base == ZYDIS_REGISTER_RSP)) {
      return false;
    }
    std::array<std::uint8_t, 6> push = {0xff, 0x35};
    push[2] = static_cast<std::uint8_t>(Patch::kOffsetOfResumption - size_ - push.size());
    if (!add(push, origin)) return false;
    if (instruction.is_direct()) {
      return add_branch(ZYDIS_MNEMONIC_JMP, instruction.target(), origin | Patch::kHasPushed);
    }
    // An indirect call and jump differ only in three bits.
    std::vector jump(instruction.bytes.begin(),
                     instruction.bytes.begin() + instruction.info.length);
    jump[instruction.info.raw.modrm.offset] ^= (2 ^ 4) << 3;
    return copy(instruction, jump, origin | Patch::kHasPushed);
  }

  std::optional<Patch> finish(CodeFile::Bytes original) {
    patch_.moved_size = static_cast<std::uint8_t>(original.size());
    std::ranges::copy(original, patch_.original.begin());
    const bool fits =
        add_branch(ZYDIS_MNEMONIC_JMP, patch_.address + original.size(), patch_.moved_size);
    return fits ? std::optional(patch_) : std::nullopt;
  }

 private:
  bool add(CodeFile::Bytes bytes, std::uint8_t origin) {
    if (size_ + bytes.size() > patch_.code.size()) return false;
    std::ranges::copy(bytes, patch_.code.begin() + size_);
    patch_.origins[size_] = origin;
    size_ += bytes.size();
    return true;
  }

  void note_distance(std::size_t offset) {
    *std::ranges::find(patch_.distances, 0) = static_cast<std::uint8_t>(offset);
  }

  bool copy(const Instruction& instruction, CodeFile::Bytes bytes, std::uint8_t origin) {
    const std::size_t start = size_;
    if (!add(bytes.first(instruction.info.length), origin)) return false;
    if ((instruction.info.attributes & ZYDIS_ATTRIB_IS_RELATIVE) == 0) return true;
    if (std::ranges::none_of(instruction.visible(), is_relative_to_code)) return false;
    const auto distance = static_cast<std::uint32_t>(
        instruction.info.raw.disp.value + instruction.address - (patch_.address + start));
    const std::size_t offset = start + instruction.info.raw.disp.offset;
    std::memcpy(&patch_.code[offset], &distance, sizeof distance);
    note_distance(offset);
    return true;
  }

  // Those that have only a short form, such as jrcxz, fail.
  bool add_branch(ZydisMnemonic mnemonic, std::uint64_t target, std::uint8_t origin) {
    ZydisEncoderRequest request{};
    request.machine_mode = ZYDIS_MACHINE_MODE_LONG_64;
    request.mnemonic = mnemonic;
    request.branch_type = ZYDIS_BRANCH_TYPE_NEAR;
    request.branch_width = ZYDIS_BRANCH_WIDTH_32;
    request.operand_count = 1;
    request.operands[0].type = ZYDIS_OPERAND_TYPE_IMMEDIATE;
    request.operands[0].imm.u = target;
    std::array<std::uint8_t, ZYDIS_MAX_INSTRUCTION_LENGTH> bytes{};
    ZyanUSize size = bytes.size();
    if (!ZYAN_SUCCESS(ZydisEncoderEncodeInstructionAbsolute(&request, bytes.data(), &size,
                                                            patch_.address + size_)) ||
        !add({bytes.data(), size}, origin)) {
      return false;
    }
    note_distance(size_ - sizeof(std::uint32_t));
    return true;
  }

  Patch patch_;
  std::size_t size_ = 0;
};

}  // namespace

FunctionBody read_body(const CodeFile& file, const Module::Symbol& function) {
  FunctionBody body;
  std::set<std::uint64_t> used_words;
  std::set<std::uint64_t> tables;
  bool jumps_anywhere = false;
  Instruction instruction;
  for (std::uint64_t at = function.start; lies_in(function, at); at = instruction.end()) {
    body.is_decoded = instruction.read(file, at);
    if (!body.is_decoded) break;
    ++body.instructions;
    if (instruction.is_padding()) continue;
    if (instruction.is_branch()) {
      const std::uint64_t target = instruction.target();
      if (instruction.is_call()) {
        body.calls.push_back(target);
      } else if (lies_in(function, target)) {
        body.has_loop = body.has_loop || target <= at;
        body.labels.push_back(target);
      } else {
        body.jumps.push_back(target);
        jumps_anywhere = jumps_anywhere || target == 0;
      }
    }
    for (const ZydisDecodedOperand& operand : instruction.visible()) {
      if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY) continue;
      const auto offset = static_cast<std::uint64_t>(operand.mem.disp.value);
      const ZydisRegister base = operand.mem.base;
      if (base == ZYDIS_REGISTER_NONE) tables.insert(offset);
      if (base == ZYDIS_REGISTER_RIP) tables.insert(instruction.end() + offset);
      const bool may_be_return_address =
          operand.mem.type == ZYDIS_MEMOP_TYPE_MEM && operand.size == 64 &&
          operand.mem.index == ZYDIS_REGISTER_NONE &&
          (base == ZYDIS_REGISTER_RSP || (base == ZYDIS_REGISTER_RBP && offset == 8));
      const std::uint64_t word =
          offset +
          (base == ZYDIS_REGISTER_RSP ? FunctionBody::kStackPointer : FunctionBody::kFramePointer);
      if (may_be_return_address && used_words.insert(word).second) {
        body.stack_uses.emplace_back(at, word);
      }
    }
  }
  for (const std::uint64_t table : jumps_anywhere ? tables : std::set<std::uint64_t>()) {
    if (lies_in(function, table) && table != function.start) body.labels.push_back(table);
    std::vector<std::uint64_t> cases;
    read_jump_table<std::int32_t>(file.bytes_from(table), table, function, cases);
    read_jump_table<std::uint64_t>(file.bytes_from(table), 0, function, cases);
    // A table of functions may well hold this one.
    std::ranges::remove_copy(cases, std::back_inserter(body.labels), function.start);
  }
  return body;
}

std::vector<std::uint64_t> find_entry_points(CodeFile& file) {
  ZydisDecoder quick = decoder();
  ZydisDecoderEnableMode(&quick, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
  const std::vector<Module::Symbol>& symbols = file.module().functions();
  std::vector<std::uint64_t> points;
  points.reserve(symbols.size());
  for (const Module::Symbol& symbol : symbols) points.push_back(symbol.start);
  for (const CodeFile::Section& section : file.sections()) {
    auto next = std::ranges::upper_bound(symbols, section.address, {}, &Module::Symbol::start);
    for (std::size_t at = 0; section.is_code && at < section.bytes.size();) {
      ZydisDecodedInstruction info;
      const bool is_valid = ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(
          &quick, nullptr, &section.bytes[at], section.bytes.size() - at, &info));
      at += is_valid ? info.length : 1;
      if (is_valid && info.raw.imm[0].is_relative != 0) {
        points.push_back(section.address + at + info.raw.imm[0].value.s);
      }
      // Data among the code must not put the next function out of step.
      for (; next != symbols.end() && next->start <= section.address + at; ++next) {
        at = next->start - section.address;
      }
    }
  }
  std::ranges::sort(points);
  return points;
}

const char* name_of_target(CodeFile& file, std::uint64_t target) {
  const CodeFile::Section* section = file.section_at(target);
  if (section == nullptr || !section->is_code) return file.import_at(target);
  if (!section->holds_stubs) {
    const Module::Symbol* symbol = file.module().find_symbol(target);
    return symbol != nullptr ? symbol->name : nullptr;
  }
  constexpr std::uint64_t kStubSize = 16;
  Instruction instruction;
  for (std::uint64_t at = target; at < target + kStubSize && instruction.read(file, at);
       at = instruction.end()) {
    if (instruction.is_branch()) return file.import_at(instruction.target());
  }
  return nullptr;
}

std::variant<Patch, const char*> make_patch(const CodeFile& file, const Module::Symbol& function) {
  constexpr const char* kCannotMove = "its first instructions cannot be moved";
  Instruction instruction;
  // Indirect calls may have to land on this instruction.
  const bool is_marked =
      instruction.read(file, function.start) && instruction.info.mnemonic == ZYDIS_MNEMONIC_ENDBR64;
  const std::uint64_t start = is_marked ? instruction.end() : function.start;
  PatchWriter writer(start);
  std::uint64_t at = start;
  for (; at < start + Patch::kJumpSize; at = instruction.end()) {
    const bool is_read = instruction.read(file, at);
    if (!lies_in(function, at) && (!is_read || !instruction.is_padding())) {
      return "it is shorter than a jump";
    }
    if (!is_read || !writer.move(instruction)) return kCannotMove;
  }
  if (const auto patch = writer.finish(file.bytes_from(start).first(at - start))) return *patch;
  return kCannotMove;
}

}  // namespace ringside
