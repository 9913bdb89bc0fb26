#include "agent/rings/links.h"

namespace ringside {
namespace {

constexpr std::size_t kMostLinks = 256;
constexpr Nanoseconds kLinkLifetime = 600 * kSecond;

// A size that only start-up used is replaced sooner than one that recurs.
bool is_out_of_use(const LinkRecord& link) {
  return link.passed_over >= (link.operations < 3 ? 8 : 256);
}

bool make_room(Table<LinkRecord>& links, const LinkRecord& wanted) {
  if (links.size() < kMostLinks) return true;
  // A rank with thousands of peers comes here all the time, so only one row is looked at.
  const LinkRecord& other = links[hash_pair(wanted.key(), wanted.latest) % links.size()];
  if (wanted.latest - other.latest < kLinkLifetime) return false;
  links.erase_if([key = other.key()](const LinkRecord& link) { return link.key() == key; });
  return true;
}

LinkRecord first_row_of(const ProxySlot& operation) {
  return {.origin = operation.origin,
          .communicator = operation.communicator,
          .peer = operation.peer,
          .channel = operation.channel,
          .is_send = operation.is_send,
          .bytes = operation.network_bytes,
          .call_bytes = operation.call_bytes,
          .function = operation.function,
          .latest = operation.moved};
}

LinkRecord* find_row(Table<LinkRecord>& links, const ProxySlot& operation, Flag is_second) {
  LinkRecord wanted = first_row_of(operation);
  wanted.is_second = is_second;
  return links.find(wanted.key());
}

bool is_on_link(const ProxySlot& operation, const LinkRecord& link) {
  return link.origin == operation.origin && link.communicator == operation.communicator &&
         link.peer == operation.peer && link.channel == operation.channel &&
         link.is_send == operation.is_send;
}

}  // namespace

inline const LinkTimer::Rows& LinkTimer::rows_of(const ProxySlot& operation) {
  const std::size_t place = std::size_t{operation.channel} * 2 + operation.is_send +
                            static_cast<std::size_t>(operation.peer) * 37 +
                            std::size_t{operation.communicator} * 101;
  Rows& rows = found_[place % found_.size()];
  if (rows.first == nullptr || !is_on_link(operation, *rows.first)) {
    rows = {find_row(links_, operation, 0), find_row(links_, operation, 1)};
  }
  return rows;
}

inline LinkRecord* LinkTimer::row_for(const ProxySlot& operation) {
  const Rows& rows = rows_of(operation);
  LinkRecord* same_size = nullptr;
  const auto offer = [&](LinkRecord* row) {
    if (row == nullptr) return;
    if (same_size == nullptr && row->has_size(operation.network_bytes)) {
      same_size = row;
    } else {
      row->passed_over += 1;
    }
  };
  offer(rows.first);
  offer(rows.second);
  return same_size != nullptr ? same_size : new_row_for(operation, rows.first, rows.second);
}

LinkRecord* LinkTimer::new_row_for(const ProxySlot& operation, LinkRecord* first,
                                   LinkRecord* second) {
  LinkRecord fresh = first_row_of(operation);
  if (first == nullptr || second == nullptr) {
    fresh.is_second = static_cast<Flag>(first != nullptr);
    if (!make_room(links_, fresh)) return nullptr;
    found_ = {};
    return &links_.put(fresh);
  }

  const auto [smaller, larger] =
      first->bytes < second->bytes ? std::pair(first, second) : std::pair(second, first);
  LinkRecord* replaced = is_out_of_use(*larger) && larger->operations >= 3 ? larger : smaller;
  if (fresh.bytes < replaced->bytes && !is_out_of_use(*replaced)) return nullptr;
  fresh.is_second = replaced->is_second;
  return &(*replaced = fresh);
}

void LinkTimer::add(const ProxySlot& operation) {
  if (operation.network_bytes == 0 || operation.network_bytes == UINT32_MAX ||
      operation.network_time <= 0 || operation.network_time > operation.moved - operation.began) {
    return;
  }
  LinkRecord* link = row_for(operation);
  if (link == nullptr) return;
  link->times[link->operations++ % link->times.size()] =
      link->bytes == operation.network_bytes
          ? operation.network_time
          : static_cast<Nanoseconds>(static_cast<double>(operation.network_time) * link->bytes /
                                     operation.network_bytes);
  link->passed_over = 0;
  link->latest = operation.moved;
}

}  // namespace ringside
