// Reduces finished proxy operations to a bounded table of the network's recent times.
#pragma once

#include "storage/log.h"

namespace ringside {

// Nothing else may change the table while this exists.
class LinkTimer {
 public:
  explicit LinkTimer(Table<LinkRecord>& links) : links_(links) {}

  // Operations are to be given in the order in which they finished. Some may be left out.
  void add(const ProxySlot& operation);

 private:
  struct Rows {
    LinkRecord* first = nullptr;
    LinkRecord* second = nullptr;
  };

  const Rows& rows_of(const ProxySlot& operation);
  LinkRecord* row_for(const ProxySlot& operation);
  LinkRecord* new_row_for(const ProxySlot& operation, LinkRecord* first, LinkRecord* second);

  Table<LinkRecord>& links_;
  // A cache, since thousands of operations use the same few links.
  std::array<Rows, 256> found_{};
};

}  // namespace ringside
