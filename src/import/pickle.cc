// Reads the part of Python's pickle format that describes plain data, in protocols 2 to 5. The
// opcodes are those of CPython's Lib/pickletools.py. Those that name or call code are refused.
#include <fmt/format.h>

#include <bit>

#include "import/document.h"

namespace ringside::importer {
namespace {

enum Opcode : std::uint8_t {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kBinFloat = 'G',
  kBinInt = 'J',
  kBinInt1 = 'K',
  kBinInt2 = 'M',
  kNoneValue = 'N',
  kBinUnicode = 'X',
  kEmptyList = ']',
  kAppend = 'a',
  kAppends = 'e',
  kBinGet = 'h',
  kLongBinGet = 'j',
  kBinPut = 'q',
  kLongBinPut = 'r',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProto = 0x80,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kNewTrue = 0x88,
  kNewFalse = 0x89,
  kLong1 = 0x8a,
  kShortBinUnicode = 0x8c,
  kMemoize = 0x94,
  kFrame = 0x95,
};

class Unpickler {
 public:
  explicit Unpickler(Document& document) : document_(document), rest_(document.bytes()) {}

  void run() {
    for (std::uint8_t opcode = 0; (opcode = take(1)[0]) != kStop;) step(opcode);
    document_.set_root(top());
  }

 private:
  using Id = Document::Id;
  using Type = Document::Type;

  [[noreturn]] static void refuse_as_damaged() { throw std::runtime_error("it is damaged"); }

  std::string_view take(std::size_t count) {
    if (count > rest_.size()) throw std::runtime_error("it is cut short");
    const std::string_view taken(rest_.data(), count);
    rest_.remove_prefix(count);
    return taken;
  }

  // Little-endian. Of a longer number, the low 64 bits.
  std::uint64_t take_unsigned(std::size_t size) {
    const std::string_view bytes = take(size);
    std::uint64_t value = 0;
    for (std::size_t index = std::min<std::size_t>(size, 8); index-- > 0;) {
      value = value << 8 | static_cast<std::uint8_t>(bytes[index]);
    }
    return value;
  }

  std::int64_t take_signed(std::size_t size) {
    const int unused = size > 0 && size < 8 ? 64 - 8 * static_cast<int>(size) : 0;
    return static_cast<std::int64_t>(take_unsigned(size) << unused) >> unused;
  }

  void push(Id id) {
    if (stack_.size() >= Document::kMostValues) refuse_as_damaged();
    stack_.push_back(id);
  }

  Id top() const {
    if (stack_.empty()) refuse_as_damaged();
    return stack_.back();
  }

  std::size_t count_since_mark() {
    if (marks_.empty() || marks_.back() > stack_.size()) refuse_as_damaged();
    const std::size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  void move_into(Id container, std::size_t count) {
    if (count > stack_.size()) refuse_as_damaged();
    document_.append(container, stack_.data() + stack_.size() - count, count);
    stack_.resize(stack_.size() - count);
  }

  void extend(std::size_t count) {
    if (count >= stack_.size()) refuse_as_damaged();
    move_into(stack_[stack_.size() - count - 1], count);
  }

  void make_tuple(std::size_t count) {
    const Id tuple = document_.add_container(Type::kList);
    move_into(tuple, count);
    push(tuple);
  }

  void remember(std::size_t index) {
    if (index > document_.bytes().size() || index > Document::kMostValues) refuse_as_damaged();
    if (index >= memo_.size()) memo_.resize(index + 1);
    memo_[index] = top();
  }

  void recall(std::size_t index) {
    if (index >= memo_.size()) refuse_as_damaged();
    push(memo_[index]);
  }

  void push_integer(std::int64_t value) { push(document_.add_integer(value)); }
  void push_text(std::size_t size) { push(document_.add_part_of_bytes(take(size))); }

  void step(std::uint8_t opcode) {
    switch (opcode) {
      case kProto: take(1); return;
      case kFrame: take(8); return;
      case kMark:
        if (marks_.size() >= Document::kDeepestNesting) {
          throw std::runtime_error("it is nested too deeply");
        }
        return marks_.push_back(stack_.size());
      case kNoneValue: return push(Document::kNone);
      case kNewTrue: return push_integer(1);
      case kNewFalse: return push_integer(0);
      case kBinInt: return push_integer(take_signed(4));
      case kBinInt1: return push_integer(static_cast<std::int64_t>(take_unsigned(1)));
      case kBinInt2: return push_integer(static_cast<std::int64_t>(take_unsigned(2)));
      case kLong1: return push_integer(take_signed(take_unsigned(1)));
      case kBinFloat:
        return push(document_.add_real(std::bit_cast<double>(__builtin_bswap64(take_unsigned(8)))));
      case kBinUnicode: return push_text(take_unsigned(4));
      case kShortBinUnicode: return push_text(take_unsigned(1));
      case kEmptyDict: return push(document_.add_container(Type::kMap));
      case kEmptyList:
      case kEmptyTuple: return make_tuple(0);
      case kTuple1:
      case kTuple2:
      case kTuple3: return make_tuple(opcode - kTuple1 + 1);
      case kTuple: return make_tuple(count_since_mark());
      case kAppend: return extend(1);
      case kSetItem: return extend(2);
      case kAppends:
      case kSetItems: return extend(count_since_mark());
      case kBinPut: return remember(take_unsigned(1));
      case kLongBinPut: return remember(take_unsigned(4));
      case kMemoize: return remember(memo_.size());
      case kBinGet: return recall(take_unsigned(1));
      case kLongBinGet: return recall(take_unsigned(4));
      default:
        throw std::runtime_error(
            fmt::format("it is a pickle of more than plain data (opcode {:#04x})", opcode));
    }
  }

  Document& document_;
  std::string_view rest_;
  std::vector<Id> stack_;
  std::vector<std::size_t> marks_;
  std::vector<Id> memo_;
};

}  // namespace

Document read_pickle(Input& input) {
  Document document(input.read_all(Document::kMostBytes));
  Unpickler(document).run();
  return document;
}

}  // namespace ringside::importer
