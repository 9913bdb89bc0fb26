#include "inspect/symbols/address_space.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include <algorithm>

#include "base/files.h"
#include "base/text.h"

namespace ringside {
namespace {

constexpr std::string_view kKernelLibrary = "[vdso]";

// All processes have the same vDSO, so ours is copied. Its section headers come last.
Descriptor copy_kernel_library() {
  const auto* header = reinterpret_cast<const ElfW(Ehdr)*>(getauxval(AT_SYSINFO_EHDR));
  Descriptor copy(memfd_create("vdso", MFD_CLOEXEC));
  if (header != nullptr) {
    write_all(copy.get(), {reinterpret_cast<const char*>(header),
                           header->e_shoff + header->e_shnum * header->e_shentsize});
  }
  return copy;
}

Descriptor open_mapped_file(pid_t pid, const std::string& path) {
  if (path == kKernelLibrary) return copy_kernel_library();
  // A process in a container sees other files than we do under the same names. A program that has
  // been deleted can still be had through its process.
  const std::string program = fmt::format("/proc/{}/exe", pid);
  std::error_code has_ended;
  const bool is_program = std::filesystem::read_symlink(program, has_ended) == path;
  for (const std::string& name :
       {is_program ? program : fmt::format("/proc/{}/root{}", pid, path), path}) {
    // Opening a device could disturb it.
    if (!std::filesystem::is_regular_file(name, has_ended)) continue;
    if (Descriptor file{open(name.c_str(), O_RDONLY | O_CLOEXEC)}) return file;
  }
  return {};
}

}  // namespace

Module& ModuleCache::open(pid_t pid, const std::string& path, const std::string& inode) {
  const auto known = modules_.find({path, inode});
  if (known != modules_.end()) return known->second;
  const auto file =
      std::make_shared<const ModuleFile>(ModuleFile{path, open_mapped_file(pid, path)});
  return modules_.try_emplace({path, inode}, file).first->second;
}

AddressSpace::AddressSpace(pid_t pid, std::string_view map, ModuleCache& modules)
    : pid_(pid), modules_(&modules) {
  const auto number = [](std::string_view text) {
    return parse_integer<std::uint64_t>(text, 16).value_or(0);
  };
  for (const std::string_view line : split(map, '\n')) {
    // begin-end permissions offset device inode path
    const std::size_t space = line.find(' ');
    if (space == std::string_view::npos || line.size() < space + 4 || line[space + 3] != 'x') {
      continue;
    }
    const std::vector<std::string_view> fields = split(line, ' ');
    if (fields.size() < 5) continue;
    const std::size_t dash = line.find('-');
    const std::string_view path =
        fields.size() > 5 ? line.substr(fields[5].data() - line.data()) : "";
    mappings_.push_back({number(line.substr(0, dash)),
                         number(fields[0].substr(std::min(dash + 1, space))), number(fields[2]),
                         std::string(fields[4]),
                         std::string(path.starts_with('/') || path == kKernelLibrary ? path : "")});
  }
}

std::optional<CodeAddress> AddressSpace::find(std::uint64_t address) {
  const auto mapping = std::ranges::upper_bound(mappings_, address, {}, &Mapping::end);
  if (mapping == mappings_.end() || address < mapping->begin) return std::nullopt;
  if (mapping->path.empty()) return CodeAddress{nullptr, address};
  if (mapping->module == nullptr) {
    mapping->module = &modules_->open(pid_, mapping->path, mapping->inode);
  }
  return CodeAddress{mapping->module,
                     mapping->module->address_at(address - mapping->begin + mapping->file_offset)};
}

std::optional<std::uint64_t> AddressSpace::address_in_process(const CodeAddress& code) const {
  for (const Mapping& mapping : mappings_) {
    if (code.module == nullptr || mapping.module != code.module) continue;
    // Its first and last pages may also hold parts of other segments.
    const std::uint64_t half = (mapping.end - mapping.begin) / 2;
    const std::uint64_t address =
        mapping.begin + half + code.address - code.module->address_at(mapping.file_offset + half);
    if (address >= mapping.begin && address < mapping.end) return address;
  }
  return std::nullopt;
}

std::uint64_t AddressSpace::address_of(std::string_view name,
                                       const std::function<bool(const std::string&)>& is_wanted) {
  for (const Mapping& mapping : mappings_) {
    if (mapping.path.empty() || !is_wanted(mapping.path)) continue;
    // Its first and last pages may also hold parts of other segments.
    const std::uint64_t middle = mapping.begin + (mapping.end - mapping.begin) / 2;
    const std::optional<CodeAddress> code = find(middle);
    const std::uint64_t linked = code && code->module ? code->module->address_of(name) : 0;
    if (linked != 0) return linked + middle - code->address;
  }
  return 0;
}

}  // namespace ringside
