// Has each of the process's modules patched, before its constructors run.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>

#include "abi/patch_message.h"
#include "abi/shared_memory.h"
#include "base/descriptor.h"
#include "base/environment.h"
#include "probe/functions/trampolines.h"
#include "probe/host/host.h"
#include "probe/host_probe.h"

namespace ringside::functions {
namespace {

using probe::Module;

// The agent decodes a module once, and the largest take it some tens of seconds.
constexpr int kLongestWaitInSeconds = 120;

sockaddr_un agent_address{};
bool has_agent = false;

// Exceptions are thrown by the first unwinder that was loaded, or by a module's own.
void choose_unwinder(bool has_own_of_llvm) {
  static bool has_seen_llvm = false;
  has_seen_llvm = has_seen_llvm || has_own_of_llvm;
  std::optional<bool> is_first_nongnu;
  Module::for_each([&](const Module& module) {
    if (!module.defines("_Unwind_RaiseException")) return;
    if (!is_first_nongnu) is_first_nongnu = module.defines("_ULx86_64_step");
    has_seen_llvm = has_seen_llvm || module.defines("unw_step");
  });
  const Unwinder other = has_seen_llvm ? Unwinder::kLlvm : Unwinder::kGcc;
  shared::store(unwinder, is_first_nongnu.value_or(false) ? Unwinder::kNongnu : other);
}

Descriptor open_file_of(const Module& module) {
  const char* path = module.path()[0] != '\0' ? module.path() : "/proc/self/exe";
  // The kernel's library has a name, but no file.
  return Descriptor(std::strchr(path, '/') != nullptr ? open(path, O_RDONLY | O_CLOEXEC) : -1);
}

Descriptor ask_for_plan(const Descriptor& file) {
  Descriptor agent(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  set_socket_timeout(agent.get(), kLongestWaitInSeconds);
  CounterMessage message(1);
  message.descriptors()[0] = file.get();
  const bool is_sent = connect(agent.get(), reinterpret_cast<const sockaddr*>(&agent_address),
                               sizeof agent_address) == 0 &&
                       sendmsg(agent.get(), &message.header, MSG_NOSIGNAL) > 0;
  return is_sent ? std::move(agent) : Descriptor();
}

void patch(const Module& module) {
  const Descriptor file = has_agent ? open_file_of(module) : Descriptor();
  if (!file) return;
  const FileVersion version = version_of(file.get());
  if (apply_patches_again(module, version)) return;
  const Descriptor agent = ask_for_plan(file);
  PlanSize size;
  if (!agent) return;
  has_agent = receive_all(agent.get(), &size, sizeof size);
  choose_unwinder(size.has_llvm_unwinder != 0);
  if (!has_agent || size.patches == 0) return;
  const std::size_t bytes = size.patches * sizeof(Patch) + size.bytes_of_names;
  // The job's malloc may not be ready, or may be what is being patched.
  void* memory = mmap(nullptr, bytes + size.patches, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED || !receive_all(agent.get(), memory, bytes)) return;
  const std::span patches(static_cast<const Patch*>(memory), size.patches);
  const std::span results(static_cast<PatchResult*>(memory) + bytes, size.patches);
  std::ranges::fill(results, PatchResult::kForbidden);
  if (can_patch()) {
    recorder.restore_samples_with(sample_restorer());
    apply_patches(module, version, patches,
                  reinterpret_cast<const char*>(patches.data() + patches.size()), results);
  }
  send_all(agent.get(), results.data(), results.size());
}

// Returns how many modules the process began with. Those are never unloaded, so they stay first.
std::size_t patch_first_modules() {
  const auto* found = probe::find_table<probe::CallRecorder>(probe::kCallRecorderSymbol);
  has_agent = found != nullptr;
  if (has_agent) recorder = *found;
  agent_address = patch_address(variable(kRingDirectoryVariable).data());
  std::size_t count = 0;
  Module::for_each([&](const Module& module) {
    ++count;
    patch(module);
  });
  return count;
}

// The loader's lock, or the lack of other threads, lets only one thread come here at a time. Only
// the module that is starting is patched, since threads may be running in any other.
void note_start(const void* inside) {
  static std::size_t first_modules = 0;
  // Before the C library has started there is no environment.
  if (first_modules == 0 && variable(kRingDirectoryVariable).empty()) return;
  const host::SyscallGuard guard;
  if (first_modules == 0) first_modules = patch_first_modules();
  std::size_t place = 0;
  std::optional<Module> starting;
  Module::for_each([&](const Module& module) {
    if (++place > first_modules && module.contains(inside)) starting = module;
  });
  if (starting) patch(*starting);
}

[[gnu::constructor]] void start_tracer() { note_start(nullptr); }

}  // namespace
}  // namespace ringside::functions

// Each library's start-up code calls this, as hooks/preload.cc explains. That library comes next.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] void __gmon_start__() {
  ringside::functions::note_start(__builtin_return_address(0));
  static void (*next)() = nullptr;
  static bool has_looked = false;
  if (!std::exchange(has_looked, true)) {
    next = reinterpret_cast<void (*)()>(dlsym(RTLD_NEXT, "__gmon_start__"));
    dlerror();
  }
  if (next != nullptr) next();
}
