// A callback mostly finds the processor's branch history gone, so every jump is mispredicted. These
// hints lay the usual case out as a straight line.
#pragma once

namespace ringside::probe {

[[gnu::always_inline]] constexpr bool usually(bool condition) {
  return __builtin_expect(static_cast<long>(condition), 1) != 0;
}

[[gnu::always_inline]] constexpr bool rarely(bool condition) {
  return __builtin_expect(static_cast<long>(condition), 0) != 0;
}

}  // namespace ringside::probe
