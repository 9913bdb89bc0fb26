#include "probe/functions/trampolines.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "abi/shared_memory.h"

namespace ringside::functions {
namespace {

// One module's trampolines follow this. They stay when it is unloaded.
struct alignas(Trampoline) Area {
  void (*enter)();
  Area* next;
  std::span<const Patch> patches;
  FileVersion file;

  static std::size_t size_for(std::size_t count) {
    return sizeof(Area) + count * sizeof(Trampoline);
  }
  std::size_t size() const { return size_for(patches.size()); }
  Trampoline* trampolines() { return reinterpret_cast<Trampoline*>(this + 1); }
};

Area* areas = nullptr;

// Every 32-bit distance between a module and its trampolines must fit.
constexpr std::uintptr_t kReach = INT32_MAX;

std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

struct Extent {
  explicit Extent(const probe::Module& module) {
    for (const probe::Module::Segment& segment : module.segments()) {
      if (segment.p_type != PT_LOAD) continue;
      low = std::min(low, module.base() + segment.p_vaddr);
      high = std::max(high, module.base() + segment.p_vaddr + segment.p_memsz);
    }
  }
  bool reaches(const void* memory, std::size_t size) const {
    return std::max(high, address_of(memory) + size) - std::min(low, address_of(memory)) < kReach;
  }

  std::uintptr_t low = UINTPTR_MAX;
  std::uintptr_t high = 0;
};

// Memory below the module comes first, since the heap grows into what lies above a program.
void* map_near(const probe::Module& module, std::size_t size) {
  constexpr std::uintptr_t kStep = 1 << 18;
  const Extent extent(module);
  const auto [low, high] = extent;
  const auto map_at = [&](std::uintptr_t hint) -> void* {
    void* memory = mmap(reinterpret_cast<void*>(hint / kStep * kStep), size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return nullptr;
    if (extent.reaches(memory, size)) return memory;
    munmap(memory, size);
    return nullptr;
  };
  for (std::uintptr_t gap = size; gap + kStep < low && high - low + gap < kReach; gap += kStep) {
    if (void* memory = map_at(low - gap)) return memory;
  }
  for (std::uintptr_t span = kReach - 1; span > high - low + size + kStep; span -= kStep) {
    if (void* memory = map_at(low + span - size)) return memory;
  }
  return nullptr;
}

void add_to_distance(std::uint8_t* field, std::uintptr_t amount) {
  std::uint32_t distance = 0;
  std::memcpy(&distance, field, sizeof distance);
  distance += static_cast<std::uint32_t>(amount);
  std::memcpy(field, &distance, sizeof distance);
}

void fill(Trampoline& trampoline, const Patch& patch, std::uintptr_t function, const Area& area) {
  trampoline.call = {0xff, 0x15};
  add_to_distance(&trampoline.call[2], address_of(&area.enter) - address_of(&trampoline.jump));
  trampoline.jump = {0xff, 0x64, 0x24, static_cast<std::uint8_t>(-kTargetBelowStack)};
  trampoline.code = patch.code;
  for (const std::uint8_t offset : patch.distances) {
    if (offset == 0) break;
    add_to_distance(&trampoline.code[offset], function - address_of(&trampoline.code));
  }
  trampoline.resumption = function + patch.moved_size;
}

void write_jump(std::uint8_t* function, const Trampoline& trampoline) {
  std::array<std::uint8_t, Patch::kJumpSize> jump = {0xe9};
  add_to_distance(&jump[1], address_of(&trampoline) - address_of(function + jump.size()));
  std::ranges::copy(jump, function);
}

bool protect(const probe::Module& module, const probe::Module::Segment& segment, int added) {
  const std::uintptr_t begin = module.base() + segment.p_vaddr;
  const std::uintptr_t page = begin & ~static_cast<std::uintptr_t>(getpagesize() - 1);
  return mprotect(reinterpret_cast<void*>(page), begin + segment.p_memsz - page,
                  PROT_READ | PROT_EXEC | ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : added)) ==
         0;
}

std::uint8_t* function_of(const probe::Module& module, const Patch& patch) {
  return reinterpret_cast<std::uint8_t*>(module.base() + patch.address);
}

bool has_planned_code(const probe::Module& module, const Patch& patch) {
  const probe::Module::Segment* segment = module.segment_at(function_of(module, patch));
  return segment != nullptr && (segment->p_flags & PF_X) != 0 &&
         std::memcmp(function_of(module, patch), patch.original.data(), patch.moved_size) == 0;
}

// Fills the area, which must be writable, and patches each function whose trampoline has a name.
void install(const probe::Module& module, Area& area, auto on_done) {
  for (std::size_t index = 0; index < area.patches.size(); ++index) {
    const Patch& patch = area.patches[index];
    fill(area.trampolines()[index], patch, address_of(function_of(module, patch)), area);
  }
  if (mprotect(&area, area.size(), PROT_READ | PROT_EXEC) != 0) return;
  for (const probe::Module::Segment& segment : module.segments()) {
    // The code stays executable, since SELinux may refuse to make it so again once it has changed.
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0 ||
        !protect(module, segment, PROT_WRITE)) {
      continue;
    }
    for (std::size_t index = 0; index < area.patches.size(); ++index) {
      const Trampoline& trampoline = area.trampolines()[index];
      std::uint8_t* function = function_of(module, area.patches[index]);
      if (trampoline.name == 0 || module.segment_at(function) != &segment) continue;
      write_jump(function, trampoline);
      on_done(index);
    }
    protect(module, segment, 0);
  }
}

void restore_registers(buffer::Sample& sample) {
  if (is_in_stubs(sample.program_counter)) return restore_registers_in_stub(sample);
  for (Area* area = shared::load(areas); area != nullptr; area = area->next) {
    const std::uintptr_t distance = sample.program_counter - address_of(area->trampolines());
    const std::size_t index = distance / sizeof(Trampoline);
    if (index >= area->patches.size()) continue;
    const Patch& patch = area->patches[index];
    const std::size_t offset = distance % sizeof(Trampoline);
    std::uint64_t& stack = sample.registers[processor::kStackPointer];
    sample.program_counter = area->trampolines()[index].resumption - patch.moved_size;
    if (offset >= offsetof(Trampoline, code)) {
      const std::uint8_t origin = patch.origins[offset - offsetof(Trampoline, code)];
      sample.program_counter += origin & ~Patch::kHasPushed;
      if ((origin & Patch::kHasPushed) != 0) stack += 8;
    } else if (offset == offsetof(Trampoline, jump) &&
               is_in_stubs(*reinterpret_cast<const std::uintptr_t*>(stack - kTargetBelowStack))) {
      stack -= 8;
    }
    return;
  }
}

}  // namespace

const probe::SampleRestorer* sample_restorer() {
  static constexpr probe::SampleRestorer kRestorer = {restore_registers, restore_return_addresses};
  return &kRestorer;
}

void apply_patches(const probe::Module& module, const FileVersion& file,
                   std::span<const Patch> patches, const char* names,
                   std::span<PatchResult> results) {
  auto* area = static_cast<Area*>(map_near(module, Area::size_for(patches.size())));
  if (area == nullptr) return void(std::ranges::fill(results, PatchResult::kNoMemory));
  *area = {ringside_enter, areas, patches, file};
  for (std::size_t index = 0; index < patches.size(); ++index) {
    results[index] = PatchResult::kCodeDiffers;
    if (!has_planned_code(module, patches[index])) continue;
    const std::uint32_t name =
        recorder.define(buffer::kFunctionNesting, names + patches[index].name);
    area->trampolines()[index].name = name;
    results[index] = name != 0 ? PatchResult::kForbidden : PatchResult::kTooMany;
  }
  shared::store(areas, area);
  install(module, *area, [&](std::size_t index) { results[index] = PatchResult::kDone; });
}

bool apply_patches_again(const probe::Module& module, const FileVersion& file) {
  Area* area = areas;
  while (area != nullptr && (area->file != file || !Extent(module).reaches(area, area->size()))) {
    area = area->next;
  }
  if (area == nullptr) return false;
  // The loader maps a file once, so no thread runs in the area unless this module is patched
  // already.
  for (std::size_t index = 0; index < area->patches.size(); ++index) {
    if (area->trampolines()[index].name != 0 && !has_planned_code(module, area->patches[index])) {
      return false;
    }
  }
  if (mprotect(area, area->size(), PROT_READ | PROT_WRITE) != 0) return false;
  install(module, *area, [](std::size_t /*index*/) {});
  return true;
}

}  // namespace ringside::functions
