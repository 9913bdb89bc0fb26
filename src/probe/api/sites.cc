#include "probe/api/sites.h"

#include <link.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <memory>

#include "base/machine.h"
#include "base/types/python.h"
#include "probe/hints.h"
#include "probe/paths.h"
#include "probe/python/own_frames.h"

namespace ringside::probe {
namespace {

using python::OwnMemory;

// Enough to get from torch.distributed's wrappers out to the user's code.
constexpr int kPythonFrames = 8;
// A framework's own calls, as those of FSDP, can be much deeper.
constexpr int kDeepestUsersFrame = 96;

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

Sites::Sites(ApiSlots& slots) : slots_(slots), python_(python::own_layout()) {}

std::uint16_t Sites::here(const void* return_address) {
  const std::uint64_t state = python_ != nullptr ? python::own_thread_state() : 0;
  const std::uint16_t site = state != 0 ? site_in_python(state) : 0;
  if (state != 0 && is_autograd_thread && (site == 0 || !shared::load(reaches_user_[site - 1]))) {
    if (const std::uint16_t backward = shared::load(backward_site_)) return backward;
  }
  return site != 0 ? site : native_site(return_address);
}

[[gnu::hot, gnu::noinline, gnu::flatten]] std::uint16_t Sites::site_in_python(std::uint64_t state) {
  std::array<python::Frame, kPythonFrames> frames;
  std::size_t count = 0;
  OwnMemory memory;
  python::Reader(memory, *python_)
      .for_innermost_frames(state, kPythonFrames,
                            [&](const python::Frame& frame) { frames[count++] = frame; });
  const std::uint16_t site = count > 0 ? python_site({frames.data(), count}) : 0;
  return site == 0 || usually(shared::load(reaches_user_[site - 1]))
             ? site
             : with_users_frame(state, frames[0], site);
}

// The frames in between are left out, since each way through them would take slots of its own.
[[gnu::noinline]] std::uint16_t Sites::with_users_frame(std::uint64_t state,
                                                        const python::Frame& innermost,
                                                        std::uint16_t site) {
  std::array<python::Frame, 2> frames = {innermost};
  OwnMemory memory;
  python::Reader reader(memory, *python_);
  reader.for_innermost_frames(state, kDeepestUsersFrame, [&](const python::Frame& frame) {
    if (frames[1].name != 0) return;
    const bool* known = is_users_file_.find(frame.file);
    std::array<char, 512> file;
    const bool is_users =
        known != nullptr ? *known : !is_installed_code(reader.text(frame.file, file));
    if (known == nullptr) is_users_file_.put(frame.file, is_users);
    if (is_users) frames[1] = frame;
  });
  return frames[1].name != 0 ? python_site(frames) : site;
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
  const std::uint16_t id = add(key, site);
  if (id == 0) return 0;
  const bool caller_reaches_user = site.caller != 0 && shared::load(reaches_user_[site.caller - 1]);
  shared::store(reaches_user_[id - 1],
                caller_reaches_user || !is_installed_code(text_of(site.path)));
  return id;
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
