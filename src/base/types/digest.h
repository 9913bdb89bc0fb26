// A fixed-size summary of a sequence of calls, however long. Two ranks made the same calls exactly
// when their digests are equal; if they differ in one call, the digests say which, and how.
#pragma once

#include <cstdint>
#include <optional>

#include "base/hash.h"
#include "base/types/collectives.h"

namespace ringside {

// What the ranks of one call must agree on.
struct Signature {
  Function function = Function::kUnknown;
  DataType datatype = DataType::kUnknown;
  Reduction reduction = Reduction::kUnknown;
  std::int32_t root = 0;
  std::uint64_t count = 0;

  // A send and its receive have the same one.
  static constexpr Signature of(Function function, DataType datatype, Reduction reduction,
                                std::int32_t peer, std::uint64_t count) {
    // An unknown function, such as an all-to-all with counts per peer, may differ in all else.
    if (function == Function::kUnknown) [[unlikely]] {
      return {};
    }
    // As a word, since a byte that is set aside and read back as one would stall the processor.
    const unsigned operation = reduces(function) ? static_cast<unsigned>(reduction) & 7 : 0;
    return {is_point_to_point(function) ? Function::kSend : function, datatype,
            static_cast<Reduction>(operation), has_root(function) ? peer : 0, count};
  }

  auto operator<=>(const Signature&) const = default;
};

__extension__ using Uint128 = unsigned __int128;

// A sum modulo 2^128, with the alignment of its halves.
struct WideSum {
  std::uint64_t low = 0;
  std::uint64_t high = 0;

  constexpr Uint128 value() const { return Uint128{high} << 64 | low; }
  constexpr void add(Uint128 term) {
    const Uint128 sum = value() + term;
    low = static_cast<std::uint64_t>(sum);
    high = static_cast<std::uint64_t>(sum >> 64);
  }
  auto operator<=>(const WideSum&) const = default;
};

// A signature as one 63-bit number, so that a difference of two squares fits in 128 bits.
struct SignatureCode {
  static constexpr int kCountBits = 34;
  static constexpr int kRootBits = 18;
  static constexpr int kKindShift = kCountBits + kRootBits;

  // Four bits hold the first functions. The last of their codes says that the function is in the
  // top byte of the count. No recording has it otherwise, since a probe's signature is that of a
  // send.
  static constexpr std::uint64_t kLaterFunction = static_cast<std::uint64_t>(Function::kProbe);
  static constexpr int kShortCountBits = kCountBits - 8;

  static constexpr std::uint64_t pack(const Signature& call) {
    const auto function = static_cast<std::uint64_t>(call.function);
    const std::uint64_t count =
        function < kLaterFunction
            ? low_bits(call.count, kCountBits)
            : function << kShortCountBits | low_bits(call.count, kShortCountBits);
    const std::uint64_t kind = std::min(function, kLaterFunction) << 7 |
                               (static_cast<std::uint64_t>(call.datatype) & 15) << 3 |
                               (static_cast<std::uint64_t>(call.reduction) & 7);
    return kind << kKindShift | low_bits(call.root, kRootBits) << kCountBits | count;
  }

  static constexpr Signature unpack(std::uint64_t code) {
    const std::uint64_t kind = code >> kKindShift;
    const bool is_later = kind >> 7 == kLaterFunction;
    return {static_cast<Function>(is_later ? code >> kShortCountBits & 255 : kind >> 7),
            static_cast<DataType>(kind >> 3 & 15), static_cast<Reduction>(kind & 7),
            static_cast<std::int32_t>(low_bits(code >> kCountBits, kRootBits)),
            low_bits(code, is_later ? kShortCountBits : kCountBits)};
  }

 private:
  static constexpr std::uint64_t low_bits(std::uint64_t value, int bits) {
    return value & ((std::uint64_t{1} << bits) - 1);
  }
};

// Every field is a sum over the calls, so a digest can be moved back as well as forward to meet
// another rank's at the same call.
struct Digest {
  std::uint64_t calls = 0;
  // Of a hash of each call and its sequence number.
  std::uint64_t hashes = 0;
  // Of each call's code, its square, and its product with its sequence number.
  WideSum codes;
  WideSum squares;
  WideSum moments;

  constexpr void push(const Signature& call) { accumulate(++calls, call, 1); }
  constexpr void pop(const Signature& call) { accumulate(calls--, call, ~Uint128{0}); }

  auto operator<=>(const Digest&) const = default;

  static constexpr std::uint64_t hash_at(std::uint64_t sequence, const Signature& call) {
    return hash_pair(hash_pair(sequence, SignatureCode::pack(call)), call.count);
  }

 private:
  constexpr void accumulate(std::uint64_t sequence, const Signature& call, Uint128 sign) {
    const Uint128 code = SignatureCode::pack(call);
    hashes += static_cast<std::uint64_t>(sign) * hash_at(sequence, call);
    codes.add(sign * code);
    squares.add(sign * code * code);
    moments.add(sign * code * sequence);
  }
};

struct Difference {
  std::uint64_t sequence = 0;
  Signature left;
  Signature right;
};

// For digests of equally many calls: the one call in which they differ. Nothing if there are none
// or several.
std::optional<Difference> sole_difference(const Digest& left, const Digest& right);

// An uneven call's balance is the bytes that it sends, less those that it receives, each times the
// weight of its pair of ranks. The members' balances add up to 0 if every pair agrees on its size.
constexpr std::uint64_t weight_of_pair(std::int32_t sender, std::int32_t receiver) {
  return hash_pair(static_cast<std::uint32_t>(sender), static_cast<std::uint32_t>(receiver)) | 1;
}

// All calls that a process has made in one series.
struct CallSeries {
  SeriesKey id;
  std::uint64_t calls = 0;
  // The digest may cover fewer calls than `calls`.
  Digest digest;

  std::uint64_t key() const { return id.packed(); }
  bool operator==(const CallSeries&) const = default;
};

}  // namespace ringside
