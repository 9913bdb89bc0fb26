#include "inspect/symbols/unwinder.h"

#include "base/types/patch.h"

namespace ringside {
namespace {

bool patches_library(const CodeAddress& code) {
  const Module::Symbol* symbol = code.module->find_symbol(code.address);
  return symbol != nullptr && std::string_view(symbol->name) == kPatchingFunction;
}

constexpr std::size_t kMostFrames = 4096;
constexpr std::size_t kWord = sizeof(std::uint64_t);

// A walk up the stack, which can be taken up again where it stopped.
struct Walk {
  ThreadState frame;
  // If false, `frame` has made a call, and its program counter is the return address.
  bool is_running = true;
  NativeStack stack;

  void go_on(AddressSpace& space, const ReadWord& read) {
    while (stack.frames.size() < kMostFrames) {
      const std::optional<CodeAddress> code =
          space.find(frame.program_counter - (is_running ? 0 : 1));
      stack.left_known_code = !code;
      if (!code) return;
      // A traced function returns by way of a stub, which is no part of the program's stack.
      const bool is_stub = !is_running && code->module != nullptr &&
                           code->module->file()->path.ends_with(kFunctionTracerName) &&
                           !stack.frames.empty() && stack.frames.back().module != code->module &&
                           !patches_library(*code);
      if (!is_stub) stack.frames.push_back(*code);
      const UnwindRule* listed =
          code->module != nullptr ? code->module->find_rule(code->address) : nullptr;
      const UnwindRule& rule = listed != nullptr ? *listed : UnwindRule::by_frame_pointer();
      const std::optional<std::uint64_t> below = frame.registers[processor::kStackPointer];
      Registers caller = frame.registers;
      const std::optional<std::uint64_t> address = rule.apply(caller, frame.program_counter, read);
      stack.is_whole = rule.is_outermost() || (listed != nullptr && address == 0);
      // Only a signal's frame leads to another stack.
      if (stack.is_whole || !address ||
          (caller[processor::kStackPointer] < below && !rule.is_signal_frame())) {
        return;
      }
      frame = {processor::plain_return_address(*address), caller};
      is_running = rule.is_signal_frame();
    }
  }
};

enum class Calls : std::uint8_t { kNo, kPerhaps, kYes };

Calls calls(std::uint64_t return_address, const CodeAddress& callee, AddressSpace& space,
            const ReadWord& read) {
  const auto target =
      processor::direct_call_target(return_address, read(return_address - kWord).value_or(0));
  const std::optional<CodeAddress> called = target ? space.find(*target) : std::nullopt;
  const Module::Symbol* function = called ? called->symbol() : nullptr;
  // A call through a pointer or a linkage stub could go anywhere.
  if (function == nullptr || function->start != called->address) return Calls::kPerhaps;
  return function == callee.symbol() ? Calls::kYes : Calls::kNo;
}

// For a function that needs a frame pointer that we lack. That points at a saved pointer and a
// return address, so take the nearest such pair from which the walk reaches the thread's start.
// Earlier calls leave stale pairs on the stack, so one that surely calls the function is preferred.
std::optional<NativeStack> guess_frame_pointer(const Walk& stopped, AddressSpace& space,
                                               const ReadWord& read) {
  constexpr int kMostGuesses = 64;
  constexpr std::uint64_t kLargestFrame = std::uint64_t{128} * 1024;
  const std::uint64_t top = stopped.frame.registers[processor::kStackPointer].value_or(0);
  int guesses = 0;
  std::optional<NativeStack> possible;
  for (std::uint64_t pointer = top; pointer - top < kLargestFrame && guesses < kMostGuesses;
       pointer += kWord) {
    const std::optional<std::uint64_t> word = read(pointer + kWord);
    if (!word) break;
    const std::uint64_t return_address = processor::plain_return_address(*word);
    if (!space.find(return_address)) continue;
    const Calls link = calls(return_address, stopped.stack.frames.back(), space, read);
    if (link == Calls::kNo || (link == Calls::kPerhaps && possible)) continue;
    ++guesses;
    Walk guess = stopped;
    guess.stack.frames.pop_back();
    guess.frame.registers[processor::kFramePointer] = pointer;
    guess.go_on(space, read);
    if (!guess.stack.is_whole) continue;
    if (link == Calls::kYes) return guess.stack;
    possible = std::move(guess.stack);
  }
  return possible;
}

}  // namespace

NativeStack unwind(const ThreadState& thread, AddressSpace& space, const ReadWord& read) {
  Walk walk{thread, true, {}};
  walk.go_on(space, read);
  if (walk.stack.is_whole || walk.stack.left_known_code ||
      walk.frame.registers[processor::kFramePointer]) {
    return std::move(walk.stack);
  }
  return guess_frame_pointer(walk, space, read).value_or(walk.stack);
}

}  // namespace ringside
