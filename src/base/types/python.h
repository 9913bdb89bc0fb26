// What a process's Python has been through.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

#include "base/clock.h"
#include "base/types/collectives.h"

namespace ringside {

// Whether a file is of Python's library or of an installed package, rather than the user's own.
inline bool is_installed_code(std::string_view path) {
  const auto has = [&](const char* part) { return path.find(part) != std::string_view::npos; };
  // Code that a library generates has a name in angle brackets. So has that of `python -c`.
  return path.starts_with('<') ? path != "<string>" && path != "<stdin>"
                               : has("/site-packages/") || has("/dist-packages/") ||
                                     has("/lib/python3") || has("/lib64/python3");
}

// The exceptions of one type that were raised at one place. The text is that of the latest.
struct RaisedException {
  std::uint64_t serial = 0;
  Nanoseconds first = 0;
  Nanoseconds last = 0;
  std::uint64_t count = 0;
  // The place is the innermost in the user's own code, if there is any.
  std::int32_t line = 0;
  // It has ended the program's main thread.
  Flag is_uncaught = 0;
  std::array<char, 43> type{};
  std::array<char, 64> function{};
  std::array<char, 128> file{};
  std::array<char, 240> message{};

  bool is_alike(const RaisedException& other) const {
    return line == other.line && type == other.type && function == other.function;
  }
  std::uint64_t key() const { return serial; }
  bool operator==(const RaisedException&) const = default;
};
static_assert(sizeof(RaisedException) == 512);

enum class PauseCause : std::uint8_t { kGarbageCollection, kDataLoader, kCompilation };

constexpr const char* name_of(PauseCause cause) {
  return entry_for(std::array{"garbage-collection", "data-loader", "compilation"}, cause);
}

constexpr const char* describe(PauseCause cause) {
  return entry_for(std::array{"garbage collection", "waiting for the DataLoader", "recompilation"},
                   cause);
}

// A time in which the program was kept from its own work.
struct Pause {
  std::uint64_t serial = 0;
  Nanoseconds began = 0;
  Nanoseconds ended = 0;
  PauseCause cause = PauseCause::kGarbageCollection;
  std::array<std::uint8_t, 7> unused{};

  std::uint64_t key() const { return serial; }
  bool operator==(const Pause&) const = default;
};

}  // namespace ringside
