#include "storage/changes.h"

#include <fmt/format.h>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include <cstring>
#include <memory_resource>

#include "storage/columns.h"

namespace ringside {
namespace {

// Protobuf field numbers. The changes are a sequence of blocks, one per table that changed.
constexpr protozero::pbf_tag_type kBlock = 1;
enum BlockField : protozero::pbf_tag_type { kTable = 1, kProcess, kRemovedKeys, kColumn };

// Stands for a table in the block that drops a process.
constexpr std::uint32_t kProcessRemoved = 0;
constexpr std::size_t kMostRowsReserved = 4096;
constexpr std::size_t kMostRemovedKeys = std::size_t{1} << 22;
constexpr std::size_t kUsualBytesOfRows = std::size_t{32} * 1024;
constexpr std::size_t kMostColumns = 1024;

struct BlockChanges {
  std::vector<std::uint64_t> removed_keys;
  ColumnWriter rows;
  bool any = false;

  template <class Row>
  void put(const Row& row) {
    ringside::columns(row, rows);
    any = true;
  }

  void remove(std::uint64_t key) {
    removed_keys.push_back(key);
    any = true;
  }
};

template <class Row>
bool is_same_row(const Row& before, const Row& after) {
  return before == after;
}

// Calls are most of all rows, and memcmp is quicker than comparing their many fields.
bool is_same_row(const CallRecord& before, const CallRecord& after) {
  static_assert(std::has_unique_object_representations_v<CallSlot>);
  const CallSlot& old_slot = before;
  const CallSlot& new_slot = after;
  return std::memcmp(&old_slot, &new_slot, sizeof(CallSlot)) == 0 &&
         before.overwritten == after.overwritten;
}

template <class Row>
void compare(const Row& before, const Row& after, BlockChanges& changes) {
  if (before != after) changes.put(after);
}

template <class Row>
void compare(const Table<Row>& before, const Table<Row>& after, BlockChanges& changes) {
  auto old = before.begin();
  for (const Row& row : after) {
    for (; old != before.end() && old->key() < row.key(); ++old) changes.remove(old->key());
    const bool existed = old != before.end() && old->key() == row.key();
    if (!existed || !is_same_row(*old, row)) changes.put(row);
    if (existed) ++old;
  }
  for (; old != before.end(); ++old) changes.remove(old->key());
}

template <class Row>
void compare(const std::vector<Row>& /*none*/, const std::vector<Row>& rows,
             BlockChanges& changes) {
  for (const Row& row : rows) changes.put(row);
}

// Leaves `changes` empty, for the next block.
void write_block(protozero::pbf_writer& out, std::uint32_t table, std::uint64_t process,
                 BlockChanges& changes) {
  protozero::pbf_writer block(out, kBlock);
  block.add_uint32(kTable, table);
  block.add_fixed64(kProcess, process);
  block.add_packed_uint64(kRemovedKeys, changes.removed_keys.begin(), changes.removed_keys.end());
  changes.rows.for_each_column(
      [&](const std::string& column) { block.add_bytes(kColumn, column); });
  changes.removed_keys.clear();
  changes.rows.clear();
  changes.any = false;
}

template <class Log>
void write_tables(protozero::pbf_writer& out, std::uint64_t process, const Log& before,
                  const Log& after, BlockChanges& changes) {
  Log::tables(
      [&](std::uint32_t table, const auto& old_rows, const auto& new_rows) {
        compare(old_rows, new_rows, changes);
        if (changes.any) write_block(out, table, process, changes);
      },
      before, after);
}

// One Block is reused for all blocks of a segment, and keeps its memory.
struct Block {
  std::uint32_t table = kProcessRemoved;
  std::uint64_t process = 0;
  std::vector<std::uint64_t> removed_keys;
  ColumnReader rows;
};

void read_block(protozero::pbf_reader message, Block& block) {
  using protozero::pbf_wire_type;
  using protozero::tag_and_type;
  block.table = kProcessRemoved;
  block.process = 0;
  block.removed_keys.clear();
  block.rows.clear();
  for (std::size_t columns = 0; message.next();) {
    switch (message.tag_and_type()) {
      case tag_and_type(kTable, pbf_wire_type::varint): block.table = message.get_uint32(); break;
      case tag_and_type(kProcess, pbf_wire_type::fixed64):
        block.process = message.get_fixed64();
        break;
      case tag_and_type(kRemovedKeys, pbf_wire_type::length_delimited):
        for (const std::uint64_t key : message.get_packed_uint64()) {
          if (block.removed_keys.size() == kMostRemovedKeys) {
            throw DamagedData("a table has too many rows removed");
          }
          block.removed_keys.push_back(key);
        }
        break;
      case tag_and_type(kColumn, pbf_wire_type::length_delimited): {
        if (++columns > kMostColumns) throw DamagedData("a table has too many columns");
        const protozero::data_view column = message.get_view();
        block.rows.add_column({column.data(), column.size()});
        break;
      }
      default: message.skip();
    }
  }
}

template <class Row>
void apply_block(const Block& block, Row& row, Allowance& /*allowance*/) {
  block.rows.read(std::span(&row, 1));
}

template <class Row, class Allocator>
void apply_block(const Block& block, std::vector<Row, Allocator>& rows, Allowance& allowance) {
  const Row blank{};
  const std::size_t count = block.rows.count_rows(blank);
  allowance.spend(count * sizeof(Row));
  rows.resize(rows.size() + count, blank);
  block.rows.read(std::span(rows).last(count));
}

template <class Row>
void apply_block(const Block& block, Table<Row>& table, Allowance& allowance) {
  if (!block.removed_keys.empty()) {
    // The removed keys and the table are both sorted by key.
    auto removed = block.removed_keys.begin();
    table.erase_if([&, end = block.removed_keys.end()](const Row& row) {
      while (removed != end && *removed < row.key()) ++removed;
      return removed != end && *removed == row.key();
    });
  }
  std::array<std::byte, kUsualBytesOfRows> on_stack;
  std::pmr::monotonic_buffer_resource memory(on_stack.data(), on_stack.size());
  std::pmr::vector<Row> rows(&memory);
  apply_block(block, rows, allowance);
  // A window's size stays about the same, so room for twice as many would be wasted.
  if (table.size() < kMostRowsReserved) {
    const auto is_beyond = [&](const Row& row) {
      return table.empty() || row.key() > table[table.size() - 1].key();
    };
    table.reserve(table.size() + (rows.end() - std::ranges::find_if(rows, is_beyond)));
  }
  std::uint64_t highest = 0;
  for (Row& row : rows) {
    // No agent writes rows out of order, and inserting such a row may move the whole table.
    if (row.key() < highest) allowance.spend(table.size() * sizeof(Row));
    highest = std::max(highest, row.key());
    table.put(std::move(row));
  }
}

template <class Log>
void apply_to_log(const Block& block, Log& log, Allowance& allowance) {
  Log::tables(
      [&](std::uint32_t table, auto& rows) {
        if (table == block.table) apply_block(block, rows, allowance);
      },
      log);
}

template <class Visit>
void for_each_block(std::string_view content, Allowance& allowance, Visit visit) try {
  // Pays for the strings that the rows will hold.
  allowance.spend(content.size());
  protozero::pbf_reader message(content.data(), content.size());
  Block block;
  while (message.next(kBlock, protozero::pbf_wire_type::length_delimited)) {
    read_block(message.get_message(), block);
    visit(block);
  }
} catch (const protozero::exception& error) {
  throw DamagedData(error.what());
}

}  // namespace

std::string encode_changes(const AgentLog& before, const AgentLog& after) {
  static const ProcessLog empty;
  std::string bytes;
  protozero::pbf_writer out(bytes);
  BlockChanges changes;
  write_tables(out, 0, before, after, changes);
  for (const auto& [id, process] : before.processes) {
    if (!after.processes.contains(id)) write_block(out, kProcessRemoved, id, changes);
  }
  for (const auto& [id, process] : after.processes) {
    const auto old = before.processes.find(id);
    write_tables(out, id, old != before.processes.end() ? old->second : empty, process, changes);
  }
  return bytes;
}

void Allowance::spend(std::size_t bytes) {
  if (bytes > left_) {
    throw DamagedData(fmt::format("it expands to more than {} MiB plus {} times its size",
                                  kForAnyFile / kMebibyte, kPerByteStored));
  }
  left_ -= bytes;
}

void apply_changes(std::string_view changes, AgentLog& log, Allowance& allowance) {
  for_each_block(changes, allowance, [&](const Block& block) {
    if (block.process == 0) {
      apply_to_log(block, log, allowance);
    } else if (block.table == kProcessRemoved) {
      log.processes.erase(block.process);
    } else {
      const auto [process, is_new] = log.processes.try_emplace(block.process);
      if (is_new) allowance.spend(sizeof(ProcessLog));
      apply_to_log(block, process->second, allowance);
    }
  });
}

void apply_changes(std::string_view changes, AgentLog& log) {
  Allowance allowance(changes.size());
  apply_changes(changes, log, allowance);
}

std::string encode_batch(const ProfileBatch& batch) {
  std::string bytes;
  protozero::pbf_writer out(bytes);
  BlockChanges changes;
  write_tables(out, 0, ProfileBatch(), batch, changes);
  return bytes;
}

ProfileBatch decode_batch(std::string_view content, Allowance& allowance) {
  ProfileBatch batch;
  for_each_block(content, allowance,
                 [&](const Block& block) { apply_to_log(block, batch, allowance); });
  return batch;
}

}  // namespace ringside
