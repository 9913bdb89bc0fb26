// Rows to columns and back. A column of integers holds each one's difference from the one above, as
// a zigzag varint; a column of text holds lengths and bytes. Like values end up adjacent, which is
// what makes a segment compress.
#pragma once

#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/machine.h"
#include "storage/errors.h"
#include "storage/shared_rows.h"

namespace ringside {

template <class Field>
inline constexpr std::size_t kColumnsOf = 1;
template <std::size_t Size>
inline constexpr std::size_t kColumnsOf<std::array<std::int64_t, Size>> = Size;

// Pass to Row::columns for each row in turn. Until clear(), the rows are of one type.
class ColumnWriter {
 public:
  template <class... Fields>
  void operator()(const Fields&... fields) {
    used_ = (kColumnsOf<Fields> + ...);
    if (columns_.size() < used_) columns_.resize(used_);
    Column* next = columns_.data();
    (write(next, fields), ...);
  }

  template <class Visit>
  void for_each_column(Visit visit) {
    for (Column& column : std::span(columns_).first(used_)) {
      column.bytes.resize(column.size);
      visit(std::as_const(column.bytes));
    }
  }

  // Keeps the memory.
  void clear() {
    for (Column& column : std::span(columns_).first(std::exchange(used_, 0))) {
      column.bytes.clear();
      column.size = column.previous = 0;
    }
  }

 private:
  // `size` may be above or below bytes.size(). The bytes between the two count as zeros.
  struct Column {
    std::string bytes;
    std::size_t size = 0;
    std::uint64_t previous = 0;

    [[gnu::noinline]] void add_varint(std::uint64_t value) {
      constexpr std::size_t kLeastRoom = 256;
      if (size + protozero::max_varint_length > bytes.size()) bytes.resize(2 * size + kLeastRoom);
      size += protozero::add_varint_to_buffer(bytes.data() + size, value);
    }

    void add_text(std::string_view text) {
      add_varint(text.size());
      bytes.resize(size);
      bytes += text;
      size = bytes.size();
    }
  };

  static void write(Column*& next, const std::string& text) { (next++)->add_text(text); }
  template <std::size_t Size>
  static void write(Column*& next, const std::array<char, Size>& text) {
    (next++)->add_text(text_of(text));
  }
  template <std::size_t Size>
  static void write(Column*& next, const std::array<std::int64_t, Size>& values) {
    for (const std::int64_t value : values) write(next, value);
  }
  template <class Integer>
  [[gnu::always_inline]] static void write(Column*& next, Integer field) {
    Column& column = *next++;
    const auto value = static_cast<std::uint64_t>(field);
    // Most values equal the one above, and their zero byte need not be written.
    if (value == column.previous) {
      ++column.size;
      return;
    }
    const auto difference = static_cast<std::int64_t>(value - column.previous);
    column.previous = value;
    column.add_varint(protozero::encode_zigzag64(difference));
  }

  std::vector<Column> columns_;
  std::size_t used_ = 0;
};

// Reads one column after the other, which is several times quicker than row by row.
class ColumnReader {
 public:
  void add_column(std::string_view bytes) { columns_.push_back(bytes); }
  void clear() { columns_.clear(); }

  template <class Row>
  std::size_t count_rows(const Row& example) const {
    std::size_t rows = 0;
    if (columns_.empty()) return rows;
    ringside::columns(example, [&](const auto& first, const auto&... /*others*/) {
      for (Cursor column(columns_.front()); !column.is_at_end(); ++rows) column.skip(first);
    });
    return rows;
  }

  // Leaves the fields alone whose columns were added after the recording was made. Throws if a
  // column runs out.
  template <class Row>
  void read(std::span<Row> rows) const {
    if (rows.empty()) return;
    Unread unread = columns_;
    ringside::columns(rows.front(), [&](auto&... fields) {
      (read_field(unread, Fields(fields, rows.size(), sizeof(Row))), ...);
    });
  }

 private:
  using Unread = std::span<const std::string_view>;

  // One field of every row.
  template <class Field>
  struct Fields {
    Fields(Field& of_first, std::size_t rows, std::size_t row_size)
        : first(reinterpret_cast<char*>(&of_first)), count(rows), stride(row_size) {}
    Field& operator[](std::size_t row) const {
      return *reinterpret_cast<Field*>(first + row * stride);
    }

    char* first;
    std::size_t count;
    std::size_t stride;
  };

  class Cursor {
   public:
    explicit Cursor(std::string_view bytes) : next_(bytes.data()), end_(next_ + bytes.size()) {}

    bool is_at_end() const { return next_ == end_; }
    // Whether exactly `values` values are left, and each repeats the one above.
    bool only_repeats(std::size_t values) const {
      return static_cast<std::size_t>(end_ - next_) == values &&
             (values == 0 || (*next_ == 0 && std::memcmp(next_, next_ + 1, values - 1) == 0));
    }

    std::uint64_t take_varint() {
      if (next_ != end_ && static_cast<unsigned char>(*next_) < 0x80) {
        return static_cast<unsigned char>(*next_++);
      }
      // A copy, so that the cursor can stay in registers.
      const char* position = next_;
      const std::uint64_t value = protozero::decode_varint(&position, end_);
      next_ = position;
      return value;
    }

    std::string_view take_text() {
      const std::uint64_t size = take_varint();
      if (size > static_cast<std::size_t>(end_ - next_)) {
        throw DamagedData("text runs past its column");
      }
      return {std::exchange(next_, next_ + size), size};
    }

    void skip(const std::string& /*like*/) { take_text(); }
    template <class Integer>
    void skip(Integer /*like*/) {
      static_assert(std::is_scalar_v<Integer>);
      take_varint();
    }

   private:
    const char* next_;
    const char* end_;
  };

  static Cursor take_column(Unread& unread) {
    return Cursor(std::exchange(unread, unread.subspan(1)).front());
  }

  static void read_field(Unread& unread, Fields<std::string> texts) {
    if (unread.empty()) return;
    Cursor column = take_column(unread);
    for (std::size_t row = 0; row < texts.count; ++row) texts[row] = column.take_text();
  }
  template <std::size_t Size>
  static void read_field(Unread& unread, Fields<std::array<char, Size>> texts) {
    if (unread.empty()) return;
    Cursor column = take_column(unread);
    for (std::size_t row = 0; row < texts.count; ++row) assign_text(texts[row], column.take_text());
  }
  template <std::size_t Size>
  static void read_field(Unread& unread, Fields<std::array<std::int64_t, Size>> arrays) {
    for (std::int64_t& value : arrays[0]) {
      read_field(unread, Fields(value, arrays.count, arrays.stride));
    }
  }
  template <class Integer>
  [[gnu::flatten]] static void read_field(Unread& unread, Fields<Integer> integers) {
    if (unread.empty()) return;
    Cursor column = take_column(unread);
    std::uint64_t value = protozero::decode_zigzag64(column.take_varint());
    // Most columns have one value throughout.
    if (column.only_repeats(integers.count - 1)) {
#pragma GCC unroll 4
      for (std::size_t row = 0; row < integers.count; ++row) {
        integers[row] = static_cast<Integer>(value);
      }
      return;
    }
    integers[0] = static_cast<Integer>(value);
    for (std::size_t row = 1; row < integers.count; ++row) {
      value += protozero::decode_zigzag64(column.take_varint());
      integers[row] = static_cast<Integer>(value);
    }
  }

  std::vector<std::string_view> columns_;
};

}  // namespace ringside
