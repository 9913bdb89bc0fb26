#include <istream>
#include <nlohmann/json.hpp>

#include "import/document.h"

namespace ringside::importer {
namespace {

class InputBuffer : public std::streambuf {
 public:
  explicit InputBuffer(Input& input) : input_(input) {}

 private:
  int_type underflow() override {
    const std::size_t count = input_.read(bytes_.data(), bytes_.size());
    setg(bytes_.data(), bytes_.data(), bytes_.data() + count);
    return count > 0 ? traits_type::to_int_type(bytes_[0]) : traits_type::eof();
  }

  Input& input_;
  std::array<char, 32768> bytes_{};
};

// The methods are those of nlohmann::json_sax.
class DocumentFiller {
 public:
  DocumentFiller(Document& document, std::string_view streamed,
                 const std::function<void(Value)>& take)
      : document_(document), streamed_(streamed), take_(take) {}

  bool null() { return add(Document::kNone); }
  bool boolean(bool value) { return number_integer(value ? 1 : 0); }
  bool number_integer(std::int64_t value) { return add(document_.add_integer(value)); }
  bool number_unsigned(std::uint64_t value) {
    return number_integer(static_cast<std::int64_t>(value));
  }
  bool number_float(double value, const std::string& /*text*/) {
    return add(document_.add_real(value));
  }
  bool string(const std::string& text) { return add(document_.add_text(text)); }
  static bool binary(const nlohmann::json::binary_t& /*bytes*/) { return false; }

  bool key(const std::string& text) {
    string(text);
    if (starts_.size() == 1) {
      is_streaming_ = take_ && text == streamed_;
      before_item_ = document_.mark();
    }
    return true;
  }

  bool start_object(std::size_t /*size*/) { return open(); }
  bool start_array(std::size_t /*size*/) { return open(); }
  bool end_object() { return close(Document::Type::kMap); }
  bool end_array() { return close(Document::Type::kList); }

  static bool parse_error(std::size_t position, const std::string& /*token*/,
                          const nlohmann::json::exception& error) {
    const bool is_cut = std::string_view(error.what()).find("end of input") != std::string::npos;
    throw std::runtime_error(is_cut ? "it is cut short"
                                    : "its JSON is damaged at byte " + std::to_string(position));
  }

 private:
  bool open() {
    if (starts_.size() >= Document::kDeepestNesting) {
      throw std::runtime_error("it is nested too deeply");
    }
    starts_.push_back(stack_.size());
    return true;
  }

  bool close(Document::Type type) {
    const Document::Id container = document_.add_container(type);
    document_.append(container, stack_.data() + starts_.back(), stack_.size() - starts_.back());
    stack_.resize(starts_.back());
    starts_.pop_back();
    return add(container);
  }

  bool add(Document::Id id) {
    if (starts_.empty()) {
      document_.set_root(id);
    } else if (is_streaming_ && starts_.size() == 2) {
      take_(document_.value(id));
      document_.rewind(before_item_);
    } else if (stack_.size() < Document::kMostValues) {
      stack_.push_back(id);
    } else {
      throw std::runtime_error("it has too many values");
    }
    return true;
  }

  Document& document_;
  std::string_view streamed_;
  const std::function<void(Value)>& take_;
  bool is_streaming_ = false;
  Document::Mark before_item_;
  std::vector<Document::Id> stack_;
  // Where the items of each open container begin in `stack_`.
  std::vector<std::size_t> starts_;
};

}  // namespace

Document read_json(Input& input, std::string_view streamed,
                   const std::function<void(Value)>& take) {
  Document document;
  DocumentFiller filler(document, streamed, take);
  InputBuffer buffer(input);
  std::istream stream(&buffer);
  nlohmann::json::sax_parse(stream, &filler);
  return document;
}

Document read_json(std::string_view text) {
  Document document;
  const std::function<void(Value)> keeps_all;
  DocumentFiller filler(document, "", keeps_all);
  nlohmann::json::sax_parse(text, &filler);
  return document;
}

}  // namespace ringside::importer
