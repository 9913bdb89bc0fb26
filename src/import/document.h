// The values of a pickle or a JSON text. Dumps have millions, so they lie in a few flat lists.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "import/input.h"

namespace ringside::importer {

class Value;

class Document {
 public:
  using Id = std::uint32_t;
  enum class Type : std::uint8_t { kNone, kInteger, kReal, kText, kList, kMap };
  static constexpr Id kNone = 0;
  static constexpr std::size_t kDeepestNesting = 64;
  static constexpr std::size_t kMostValues = std::size_t{1} << 25;
  static constexpr std::size_t kMostBytes = std::size_t{1} << 30;

  // Its texts may be parts of `bytes`.
  explicit Document(std::string bytes = "") : bytes_(std::move(bytes)), nodes_(1) {}

  std::string_view bytes() const { return bytes_; }
  Value value(Id id) const;
  Value root() const;
  void set_root(Id id) { root_ = id; }

  // These throw std::runtime_error beyond the limits.
  Id add_integer(std::int64_t value) { return add({Type::kInteger, 0, 0, value}); }
  Id add_real(double value);
  Id add_text(std::string_view text);
  Id add_part_of_bytes(std::string_view part);
  Id add_container(Type type) { return add({type}); }
  // A map's items are its keys and values in turn.
  void append(Id container, const Id* items, std::size_t count);

  // rewind() drops all that was added since mark().
  struct Mark {
    std::size_t bytes = 0;
    std::size_t nodes = 0;
    std::size_t items = 0;
  };
  Mark mark() const { return {bytes_.size(), nodes_.size(), items_.size()}; }
  void rewind(const Mark& mark);

 private:
  friend class Value;

  struct Node {
    Type type = Type::kNone;
    std::uint32_t size = 0;
    std::uint32_t capacity = 0;
    // The number; or where the text begins in `bytes_`, or the items in `items_`.
    std::int64_t content = 0;
  };

  Id add(const Node& node);
  void charge(std::size_t steps) const;

  std::string bytes_;
  std::vector<Node> nodes_;
  std::vector<Id> items_;
  Id root_ = kNone;
  mutable std::size_t steps_ = 0;
};

// What is missing, or of another type, reads as empty or 0.
class Value {
 public:
  Value(const Document& document, Document::Id id) : document_(&document), id_(id) {}

  explicit operator bool() const { return node().type != Document::Type::kNone; }
  // Values that a pickle shares have one id.
  Document::Id id() const { return id_; }
  // A truth value is 0 or 1.
  std::int64_t integer() const;
  double number() const;
  std::string_view text() const;

  // Of a list, or of a map's values.
  std::size_t size() const;
  Value at(std::size_t index) const;
  std::string_view key_at(std::size_t index) const;
  Value operator[](std::string_view key) const;

 private:
  const Document::Node& node() const { return document_->nodes_[id_]; }
  Value item(std::size_t index) const;

  const Document* document_;
  Document::Id id_;
};

inline Value Document::value(Id id) const { return {*this, id}; }
inline Value Document::root() const { return value(root_); }

// These throw std::runtime_error with what is wrong.
Document read_pickle(Input& input);
// The items of the top-level list `streamed` are handed to `take` one by one, and not kept.
Document read_json(Input& input, std::string_view streamed = "",
                   const std::function<void(Value)>& take = {});
Document read_json(std::string_view text);

}  // namespace ringside::importer
