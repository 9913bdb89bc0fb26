// Names Ringside's tool to Kokkos, by answering when Kokkos asks for its variable.
//
// Setting the variable would harm the job. It has had two names: before 3.7 Kokkos knows only the
// old one, and later it warns of that. And Kokkos aborts if the job names a tool of its own in the
// other variable or, before 3.7, on its command line.
#include <fcntl.h>

#include <algorithm>

#include "base/environment.h"
#include "probe/hooks/module.h"
#include "probe/host/host.h"
#include "probe/host/next.h"
#include "probe/paths.h"

namespace ringside::host {
namespace {

constexpr std::string_view kKokkosVariable = "KOKKOS_TOOLS_LIBS";
constexpr std::string_view kFormerKokkosVariable = "KOKKOS_PROFILE_LIBRARY";

// An allocator reads its variables as it starts, when dlsym could not allocate.
char* (*real_getenv)(const char*) = secure_getenv;

[[gnu::constructor]] void find_getenv() {
  if (const auto found = next<getenv>("getenv")) shared::store(real_getenv, found);
}

// Whether the text is among the module's constants. Kokkos is often linked statically.
bool has_constant(const probe::Module& module, std::string_view text) {
  return std::ranges::any_of(module.segments(), [&](const probe::Module::Segment& segment) {
    return segment.p_type == PT_LOAD && (segment.p_flags & (PF_R | PF_W)) == PF_R &&
           memmem(reinterpret_cast<const void*>(module.base() + segment.p_vaddr), segment.p_filesz,
                  text.data(), text.size()) != nullptr;
  });
}

bool command_names_kokkos_tool() {
  constexpr std::string_view kFlag = "--kokkos-tools-lib";
  const Descriptor file(open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC));
  std::array<char, 1024> piece;
  // The pieces overlap, so that none cuts the flag in two.
  for (off_t offset = 0;; offset += piece.size() - kFlag.size()) {
    const ssize_t size = pread(file.get(), piece.data(), piece.size(), offset);
    if (size > 0 && memmem(piece.data(), size, kFlag.data(), kFlag.size()) != nullptr) return true;
    if (size < std::ssize(piece)) return false;
  }
}

char* choose_kokkos_tool(std::string_view asked, const void* caller) {
  const SyscallGuard guard;
  if (!settings().traces || !settings().categories.has(Category::kKokkos) ||
      real_getenv(kKokkosVariable.data()) != nullptr ||
      real_getenv(kFormerKokkosVariable.data()) != nullptr || command_names_kokkos_tool()) {
    return nullptr;
  }
  // Only Kokkos itself gets an answer: a script or a launcher would pass it on.
  const probe::Module asker = probe::Module::containing(caller);
  if (!has_constant(asker, "Unable to load KokkosP library") ||
      (asked == kFormerKokkosVariable && has_constant(asker, kKokkosVariable))) {
    return nullptr;
  }
  const std::string_view own = variable(kHostProbeVariable);
  static probe::PathBuffer path;
  path = probe::make_path("%.*slibringside-kokkos.so", static_cast<int>(own.rfind('/') + 1),
                          own.data());
  return access(path.data(), R_OK) == 0 ? path.data() : nullptr;
}

}  // namespace
}  // namespace ringside::host

extern "C" [[gnu::visibility("default")]] char* getenv(const char* name) noexcept {
  namespace host = ringside::host;
  char* value = ringside::shared::load(host::real_getenv)(name);
  return value == nullptr && name[0] == 'K' &&
                 (name == host::kKokkosVariable || name == host::kFormerKokkosVariable)
             ? host::choose_kokkos_tool(name, __builtin_return_address(0))
             : value;
}
