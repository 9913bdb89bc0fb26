#include "topology/input/xml.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <pugixml.hpp>

#include "base/files.h"
#include "base/text.h"

namespace ringside::topology {
namespace {

// Reading as a stream lets the file be a pipe, and the limit stops an endless one.
std::string read_bounded(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  std::array<char, 1 << 16> block{};
  while (file && bytes.size() <= kLargestXmlBytes) {
    file.read(block.data(), block.size());
    bytes.append(block.data(), file.gcount());
  }
  if (!file && !file.eof()) throw_errno("cannot read " + path);
  return bytes;
}

void check_depth(const XmlElement& element, int depth) {
  if (depth > kDeepestXml) element.fail(fmt::format("it is nested over {} deep", kDeepestXml));
  for (const XmlElement& child : element.children()) check_depth(child, depth + 1);
}

}  // namespace

XmlFile::XmlFile(const std::string& path, const std::string& root_name)
    : XmlFile(path, read_bounded(path), root_name) {}

XmlFile::XmlFile(std::string name, std::string bytes, const std::string& root_name)
    : path_(std::move(name)), bytes_(std::move(bytes)), document_(new pugi::xml_document) {
  if (bytes_.size() > kLargestXmlBytes) {
    throw std::runtime_error(
        fmt::format("{} is larger than the limit of {}", path_, describe_bytes(kLargestXmlBytes)));
  }
  const pugi::xml_parse_result result = document_->load_buffer(bytes_.data(), bytes_.size());
  if (result.encoding == pugi::encoding_utf16_le || result.encoding == pugi::encoding_utf16_be) {
    bytes_per_letter_ = 2;
  }
  if (result.status == pugi::status_no_document_element) fail_at(0, "it holds no XML");
  if (!result) {
    const bool is_at_end =
        bytes_.find('<', (result.offset + 1) * bytes_per_letter_) == std::string::npos;
    fail_at(result.offset,
            lower_case(result.description()) + (is_at_end ? "; is the file cut short?" : ""));
  }
  if (root().name() != root_name) {
    root().fail(fmt::format("the file should begin with <{}>", root_name));
  }
  if (const pugi::xml_node second = document_->document_element().next_sibling();
      second.type() == pugi::node_element) {
    fail_at(second.offset_debug(), "a second document begins here; give each as a file of its own");
  }
  check_depth(root(), 1);
}

XmlFile::~XmlFile() = default;

XmlElement XmlFile::root() const {
  return {*this, document_->document_element().internal_object()};
}

void XmlFile::fail_at(std::ptrdiff_t offset, const std::string& cause) const {
  const std::string_view before = std::string_view(bytes_).substr(0, offset * bytes_per_letter_);
  throw std::runtime_error(
      fmt::format("{}:{}: {}", path_, 1 + std::ranges::count(before, '\n'), cause));
}

std::string XmlElement::name() const { return lower_case(pugi::xml_node(node_).name()); }

std::vector<XmlElement> XmlElement::children() const {
  std::vector<XmlElement> elements;
  for (const pugi::xml_node child : pugi::xml_node(node_).children()) {
    if (child.type() == pugi::node_element) elements.emplace_back(*file_, child.internal_object());
  }
  return elements;
}

std::string XmlElement::find(const char* attribute) const {
  for (const pugi::xml_attribute candidate : pugi::xml_node(node_).attributes()) {
    if (lower_case(candidate.name()) == attribute) return std::string(trim(candidate.value()));
  }
  return "";
}

bool XmlElement::has(const char* attribute) const { return !find(attribute).empty(); }

std::string XmlElement::text(const char* attribute) const {
  if (!has(attribute)) fail(fmt::format("{} is missing", attribute));
  return find(attribute);
}

std::int64_t XmlElement::integer(const char* attribute, std::int64_t least,
                                 std::int64_t most) const {
  const std::string value = lower_case(text(attribute));
  const auto parsed = value.starts_with("0x") ? parse_integer<std::int64_t>(value.substr(2), 16)
                                              : parse_integer<std::int64_t>(value);
  if (!parsed || *parsed < least || *parsed > most) {
    fail(fmt::format("{}=\"{:.40}\" is not a whole number from {} to {}", attribute, value, least,
                     most));
  }
  return *parsed;
}

std::uint64_t XmlElement::hexadecimal(const char* attribute) const {
  const std::string value = lower_case(text(attribute));
  const auto parsed =
      parse_integer<std::uint64_t>(value.substr(value.starts_with("0x") ? 2 : 0), 16);
  if (!parsed) fail(fmt::format("{}=\"{:.40}\" is not a hexadecimal number", attribute, value));
  return *parsed;
}

double XmlElement::number(const char* attribute, double least, double most) const {
  const std::string value = text(attribute);
  const std::optional<double> parsed = parse_number(value);
  if (!parsed || !(*parsed >= least && *parsed <= most)) {
    fail(fmt::format("{}=\"{:.40}\" is not a number from {:g} to {:g}", attribute, value, least,
                     most));
  }
  return *parsed;
}

void XmlElement::fail(const std::string& cause) const {
  file_->fail_at(pugi::xml_node(node_).offset_debug(), fmt::format("<{:.40}>: {}", name(), cause));
}

}  // namespace ringside::topology
