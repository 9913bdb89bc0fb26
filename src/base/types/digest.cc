#include "base/types/digest.h"

namespace ringside {

// If code x stands in place of y at position p, the sums differ by x - y, (x - y)(x + y) and
// (x - y)p. The hash then confirms the solution, or shows that there was more than one difference.
std::optional<Difference> sole_difference(const Digest& left, const Digest& right) {
  Uint128 gap = left.codes.value() - right.codes.value();
  if (gap == 0 || left.calls != right.calls) return std::nullopt;
  const bool left_is_larger = gap >> 127 == 0;
  const Digest& larger = left_is_larger ? left : right;
  const Digest& smaller = left_is_larger ? right : left;
  if (!left_is_larger) gap = -gap;

  const Uint128 total = (larger.squares.value() - smaller.squares.value()) / gap;
  const auto sequence =
      static_cast<std::uint64_t>((larger.moments.value() - smaller.moments.value()) / gap);
  if (sequence == 0 || sequence > left.calls) return std::nullopt;
  const Signature high = SignatureCode::unpack(static_cast<std::uint64_t>((total + gap) / 2));
  const Signature low = SignatureCode::unpack(static_cast<std::uint64_t>((total - gap) / 2));
  if (Digest::hash_at(sequence, high) - Digest::hash_at(sequence, low) !=
      larger.hashes - smaller.hashes) {
    return std::nullopt;
  }
  return left_is_larger ? Difference{sequence, high, low} : Difference{sequence, low, high};
}

}  // namespace ringside
