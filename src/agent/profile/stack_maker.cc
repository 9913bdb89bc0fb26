#include "agent/profile/stack_maker.h"

#include <algorithm>

namespace ringside {
namespace {

CodePlace named_place(Language language, std::string_view function, std::string_view file = "",
                      int line = 0) {
  return {0, language, std::string(function), std::string(file), line, "", "", 0};
}

}  // namespace

void StackMaker::add_python_place(std::uint64_t key, std::string_view function,
                                  std::string_view file, int line) {
  python_places_[key | 1] = {named_place(Language::kPython, function, file, line), {}};
}

std::uint32_t StackMaker::python_place(std::uint64_t key) {
  auto& known = python_places_[key | 1];
  return out_.cached(known.second, [&] { return out_.place(known.first); });
}

std::uint32_t StackMaker::make(const NativeStack& native,
                               const std::vector<std::uint64_t>& python_keys, AddressSpace& space) {
  const Module* interpreter =
      python_keys.empty() ? nullptr : space.find(python_loop_).value_or(CodeAddress()).module;
  const auto is_interpreters = [&](const CodeAddress& code) {
    return interpreter != nullptr && code.module == interpreter;
  };
  const auto is_loop = [&](const CodeAddress& code) {
    const Module::Symbol* symbol = is_interpreters(code) ? code.symbol() : nullptr;
    return symbol != nullptr &&
           std::string_view(symbol->name).starts_with("_PyEval_EvalFrameDefault");
  };
  auto loops = std::ranges::count_if(native.frames, is_loop);
  const auto is_entry = [](std::uint64_t key) { return (key & 1) != 0; };

  // Innermost first.
  std::vector<std::uint32_t> places;
  auto key = python_keys.begin();
  for (const CodeAddress& code : native.frames) {
    const bool runs_python = is_loop(code);
    // A loop that is being entered or left has no frames, and the outermost takes all that remain.
    if (runs_python && loops-- <= std::count_if(key, python_keys.end(), is_entry)) {
      while (key != python_keys.end()) {
        places.push_back(python_place(*key));
        if (is_entry(*key++) && loops > 0) break;
      }
    } else if (!is_interpreters(code) || (key == python_keys.begin() && !runs_python)) {
      places.push_back(out_.place(code));
    }
  }
  for (; key != python_keys.end(); ++key) places.push_back(python_place(*key));
  if (!native.is_whole) {
    places.push_back(out_.place(named_place(Language::kNative, "[incomplete]")));
  }

  std::uint32_t stack = 0;
  for (auto place = places.rbegin(); place != places.rend(); ++place) {
    stack = out_.stack(stack, *place);
  }
  return stack;
}

}  // namespace ringside
