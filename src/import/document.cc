#include "import/document.h"

#include <bit>
#include <cmath>

#include "base/text.h"

namespace ringside::importer {

namespace {

using Type = Document::Type;

[[noreturn]] void refuse_as_too_large() {
  throw std::runtime_error("it has more than " + counted(Document::kMostValues, "value") + ", or " +
                           describe_bytes(Document::kMostBytes) + " of text");
}

}  // namespace

Document::Id Document::add(const Node& node) {
  if (nodes_.size() >= kMostValues) refuse_as_too_large();
  nodes_.push_back(node);
  return static_cast<Id>(nodes_.size() - 1);
}

Document::Id Document::add_real(double value) {
  return add({Type::kReal, 0, 0, std::bit_cast<std::int64_t>(std::isfinite(value) ? value : 0)});
}

Document::Id Document::add_text(std::string_view text) {
  if (bytes_.size() + text.size() > kMostBytes) refuse_as_too_large();
  bytes_ += text;
  return add_part_of_bytes(bytes().substr(bytes_.size() - text.size()));
}

Document::Id Document::add_part_of_bytes(std::string_view part) {
  return add(
      {Type::kText, static_cast<std::uint32_t>(part.size()), 0, part.data() - bytes_.data()});
}

void Document::append(Id container, const Id* items, std::size_t count) {
  Node& node = nodes_[container];
  if (node.type != Type::kList && (node.type != Type::kMap || count % 2 != 0)) {
    throw std::runtime_error("it is damaged");
  }
  if (node.size + count > node.capacity) {
    const std::size_t first = items_.size();
    const std::size_t capacity = std::size_t{2} * node.size + count;
    if (first + capacity > 4 * kMostValues) refuse_as_too_large();
    items_.resize(first + capacity);
    std::copy_n(items_.data() + node.content, node.size, items_.data() + first);
    node.content = static_cast<std::int64_t>(first);
    node.capacity = static_cast<std::uint32_t>(capacity);
  }
  std::copy_n(items, count, items_.data() + node.content + node.size);
  node.size += static_cast<std::uint32_t>(count);
}

void Document::rewind(const Mark& mark) {
  bytes_.resize(mark.bytes);
  nodes_.resize(mark.nodes);
  items_.resize(mark.items);
  steps_ = 0;
}

// A pickle can name one large value over and over, which would make a small file endless to read.
void Document::charge(std::size_t steps) const {
  constexpr std::size_t kStepsPerByte = 256;
  steps_ += steps;
  if (steps_ > kStepsPerByte * (bytes_.size() + items_.size() + kDeepestNesting)) {
    throw std::runtime_error("it repeats its own values too often");
  }
}

std::int64_t Value::integer() const { return node().type == Type::kInteger ? node().content : 0; }

double Value::number() const {
  return node().type == Type::kReal ? std::bit_cast<double>(node().content)
                                    : static_cast<double>(integer());
}

std::string_view Value::text() const {
  if (node().type != Type::kText) return "";
  document_->charge(node().size / 16);
  return document_->bytes().substr(node().content, node().size);
}

std::size_t Value::size() const {
  if (node().type == Type::kMap) return node().size / 2;
  return node().type == Type::kList ? node().size : 0;
}

Value Value::item(std::size_t index) const {
  return document_->value(document_->items_[node().content + index]);
}

Value Value::at(std::size_t index) const {
  document_->charge(1);
  if (index >= size()) return document_->value(Document::kNone);
  return item(node().type == Type::kMap ? 2 * index + 1 : index);
}

std::string_view Value::key_at(std::size_t index) const {
  return node().type == Type::kMap && index < size() ? item(2 * index).text() : "";
}

Value Value::operator[](std::string_view key) const {
  const std::size_t count = node().type == Type::kMap ? node().size : 0;
  document_->charge(count / 2);
  for (std::size_t index = 0; index < count; index += 2) {
    if (item(index).node().size == key.size() && item(index).text() == key) return item(index + 1);
  }
  return document_->value(Document::kNone);
}

}  // namespace ringside::importer
