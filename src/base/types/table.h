#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

namespace ringside {

// Rows in the order of their `key()`, one per key. Adding at the end is cheapest.
template <class Row>
class Table {
 public:
  Row* find(std::uint64_t key) { return const_cast<Row*>(std::as_const(*this).find(key)); }
  const Row* find(std::uint64_t key) const {
    const auto place = std::partition_point(begin(), end(), before(key));
    return place != end() && place->key() == key ? &*place : nullptr;
  }

  Row& put(Row row) {
    if (empty() || rows_.back().key() < row.key()) return rows_.emplace_back(std::move(row));
    const auto place = std::partition_point(begin(), end(), before(row.key()));
    if (place->key() != row.key()) return *rows_.insert(place, std::move(row));
    return *place = std::move(row);
  }

  void reserve(std::size_t rows) { rows_.reserve(rows); }

  // Visits the rows in order, once each.
  template <class Predicate>
  void erase_if(Predicate erased) {
    auto kept = begin();
    for (Row& row : rows_) {
      if (erased(std::as_const(row))) continue;
      if (&*kept != &row) *kept = std::move(row);
      ++kept;
    }
    rows_.erase(kept, end());
  }

  // Callers leave the keys alone.
  auto begin() { return rows_.begin(); }
  auto end() { return rows_.end(); }
  auto begin() const { return rows_.begin(); }
  auto end() const { return rows_.end(); }
  const Row& operator[](std::size_t index) const { return rows_[index]; }
  std::size_t size() const { return rows_.size(); }
  bool empty() const { return rows_.empty(); }

  bool operator==(const Table&) const = default;

 private:
  static auto before(std::uint64_t key) {
    return [key](const Row& row) { return row.key() < key; };
  }

  std::vector<Row> rows_;
};

}  // namespace ringside
