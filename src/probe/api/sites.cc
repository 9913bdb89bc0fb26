#include "probe/api/sites.h"

#include <link.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <memory>

#include "base/machine.h"
#include "probe/paths.h"

// Null unless the program is, or is linked with, CPython.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
[[gnu::weak, gnu::visibility("default")]] const char* Py_GetVersion();
[[gnu::weak, gnu::visibility("default")]] int Py_IsInitialized();
[[gnu::weak, gnu::visibility("default")]] void* PyGILState_GetThisThreadState();
}
// NOLINTEND(readability-identifier-naming)

namespace ringside::probe {
namespace {

// Enough to get from torch.distributed's wrappers out to the user's code.
constexpr int kPythonFrames = 8;

// A thread's own frames hold still while it is in a native call, with or without the GIL.
struct OwnMemory {
  static bool read(std::uint64_t address, void* destination, std::size_t size) {
    std::memcpy(destination, reinterpret_cast<const void*>(address), size);
    return true;
  }
};

// A path that is too long keeps its end, which says most.
void assign_path(SiteSlot& site, std::string_view path) {
  path.remove_prefix(path.size() - std::min(path.size(), site.path.size() - 1));
  assign_text(site.path, path);
}

int find_module(dl_phdr_info* module, std::size_t /*size*/, void* found) {
  auto& site = *static_cast<SiteSlot*>(found);
  for (const ElfW(Phdr) & segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
    if (segment.p_type != PT_LOAD ||
        site.address - module->dlpi_addr - segment.p_vaddr >= segment.p_memsz) {
      continue;
    }
    site.address -= module->dlpi_addr;
    const char* name = module->dlpi_name[0] != '\0' ? module->dlpi_name : "/proc/self/exe";
    // The caller may be a coroutine, with little stack to spare.
    const auto path = std::make_unique<PathBuffer>();
    const bool is_resolved = module->dlpi_name[0] == '\0'
                                 ? readlink(name, path->data(), path->size() - 1) > 0
                                 : name[0] != '/' && realpath(name, path->data()) != nullptr;
    assign_path(site, is_resolved ? path->data() : name);
    return 1;
  }
  return 0;
}

}  // namespace

Sites::Sites(ApiSlots& slots)
    : slots_(slots),
      python_(Py_GetVersion != nullptr ? python::layout_of(Py_GetVersion()) : nullptr) {}

std::uint16_t Sites::here(const void* return_address) {
  // An interpreter that is shutting down frees the frames of its other threads.
  const void* state =
      python_ != nullptr && Py_IsInitialized() != 0 ? PyGILState_GetThisThreadState() : nullptr;
  const std::uint16_t site = state != nullptr ? site_in_python(state) : 0;
  return site != 0 ? site : native_site(return_address);
}

[[gnu::hot, gnu::noinline, gnu::flatten]] std::uint16_t Sites::site_in_python(const void* state) {
  std::array<python::Frame, kPythonFrames> frames;
  std::size_t count = 0;
  OwnMemory memory;
  python::Reader(memory, *python_)
      .for_innermost_frames(reinterpret_cast<std::uintptr_t>(state), kPythonFrames,
                            [&](const python::Frame& frame) { frames[count++] = frame; });
  return count > 0 ? python_site({frames.data(), count}) : 0;
}

std::uint16_t Sites::python_site(std::span<const python::Frame> frames) {
  std::uint64_t key = 0;
  for (const python::Frame& frame : frames) {
    // Each frame's hash is independent of the others, so the processor computes them in parallel.
    key = std::rotl(key, 7) + hash_pair(frame.name + (frame.line_table << 8),
                                        static_cast<std::uint32_t>(frame.instruction));
  }
  if (const std::uint16_t* id = ids_.find(key)) return *id;
  return is_full() ? 0 : add_python_site(key, frames);
}

[[gnu::cold, gnu::noinline]] std::uint16_t Sites::add_python_site(
    std::uint64_t key, std::span<const python::Frame> frames) {
  SiteSlot site;
  site.language = Language::kPython;
  if (frames.size() > 1) site.caller = python_site(frames.subspan(1));
  OwnMemory memory;
  python::Reader reader(memory, *python_);
  std::array<char, 1024> text{};
  assign_text(site.function, reader.text(frames[0].name, text));
  assign_path(site, reader.text(frames[0].file, text));
  site.line = reader.line(frames[0]);
  return add(key, site);
}

std::uint16_t Sites::native_site(const void* return_address) {
  const auto key = reinterpret_cast<std::uintptr_t>(return_address);
  if (const std::uint16_t* id = ids_.find(key)) return *id;
  return key == 0 || is_full() ? 0 : add_native_site(key);
}

[[gnu::cold, gnu::noinline]] std::uint16_t Sites::add_native_site(std::uint64_t key) {
  SiteSlot site;
  site.address = key - 1;
  const int saved_errno = errno;
  dl_iterate_phdr(find_module, &site);
  errno = saved_errno;
  return add(key, site);
}

std::uint16_t Sites::add(std::uint64_t key, SiteSlot site) {
  site.serial = shared::claim(slots_.sites_taken);
  if (site.serial > ApiSlots::kSites) return 0;
  shared::publish(slots_.sites[site.serial - 1], site);
  const auto id = static_cast<std::uint16_t>(site.serial);
  ids_.put(key, id);
  return id;
}

}  // namespace ringside::probe
