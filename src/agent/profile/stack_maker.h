#pragma once

#include "agent/profile/builder.h"
#include "inspect/symbols/unwinder.h"

namespace ringside {

// Makes one program's native and Python frames into the recording's stacks.
class StackMaker {
 public:
  // `python_loop` is the address of the interpreter's loop, or 0.
  StackMaker(ProfileBuilder& out, std::uint64_t python_loop)
      : out_(out), python_loop_(python_loop) {}

  // Keys are those of python::Frame.
  bool knows_python_place(std::uint64_t key) const { return python_places_.contains(key | 1); }
  void add_python_place(std::uint64_t key, std::string_view function, std::string_view file,
                        int line);

  // Python's frames, innermost first, take the place of the interpreter's own that run them.
  std::uint32_t make(const NativeStack& native, const std::vector<std::uint64_t>& python_keys,
                     AddressSpace& space);

 private:
  std::uint32_t python_place(std::uint64_t key);

  ProfileBuilder& out_;
  std::uint64_t python_loop_;
  std::unordered_map<std::uint64_t, std::pair<CodePlace, CachedId>> python_places_;
};

}  // namespace ringside
