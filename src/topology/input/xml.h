// XML whose errors name their file and line. Names are compared in lower case.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace pugi {
class xml_document;  // NOLINT(readability-identifier-naming): pugixml's name.
struct xml_node_struct;
}  // namespace pugi

namespace ringside::topology {

inline constexpr std::size_t kLargestXmlBytes = 8 << 20;
inline constexpr int kDeepestXml = 64;

class XmlFile;

// The getters throw if the attribute is missing, malformed or out of range.
class XmlElement {
 public:
  XmlElement(const XmlFile& file, pugi::xml_node_struct* node) : file_(&file), node_(node) {}

  std::string name() const;
  std::vector<XmlElement> children() const;
  // Whether the attribute is there and not blank.
  bool has(const char* attribute) const;
  std::string text(const char* attribute) const;
  std::int64_t integer(const char* attribute, std::int64_t least, std::int64_t most) const;
  std::uint64_t hexadecimal(const char* attribute) const;
  double number(const char* attribute, double least, double most) const;

  [[noreturn]] void fail(const std::string& cause) const;

 private:
  std::string find(const char* attribute) const;

  const XmlFile* file_;
  pugi::xml_node_struct* node_;
};

class XmlFile {
 public:
  // Throws unless the file is well formed, within the limits, and has that root.
  XmlFile(const std::string& path, const std::string& root_name);
  XmlFile(std::string name, std::string bytes, const std::string& root_name);
  ~XmlFile();

  XmlElement root() const;
  [[noreturn]] void fail_at(std::ptrdiff_t offset, const std::string& cause) const;

 private:
  std::string path_;
  std::string bytes_;
  int bytes_per_letter_ = 1;
  std::unique_ptr<pugi::xml_document> document_;
};

}  // namespace ringside::topology
