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
  const Area* next;
  const Patch* patches;
  std::size_t count;

  const Trampoline* trampolines() const { return reinterpret_cast<const Trampoline*>(this + 1); }
};

const Area* areas = nullptr;

// Every 32-bit distance between the module and the memory must fit. Memory below the module comes
// first, since the heap grows into what lies above a program.
void* map_near(const probe::Module& module, std::size_t size) {
  constexpr std::uintptr_t kReach = INT32_MAX;
  constexpr std::uintptr_t kStep = 1 << 18;
  std::uintptr_t low = UINTPTR_MAX;
  std::uintptr_t high = 0;
  for (const probe::Module::Segment& segment : module.segments()) {
    if (segment.p_type != PT_LOAD) continue;
    low = std::min(low, module.base() + segment.p_vaddr);
    high = std::max(high, module.base() + segment.p_vaddr + segment.p_memsz);
  }
  const auto map_at = [&](std::uintptr_t hint) -> void* {
    void* memory = mmap(reinterpret_cast<void*>(hint / kStep * kStep), size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return nullptr;
    const auto begin = reinterpret_cast<std::uintptr_t>(memory);
    if (std::max(high, begin + size) - std::min(low, begin) < kReach) return memory;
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

std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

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

void restore_registers(buffer::Sample& sample) {
  if (is_in_stubs(sample.program_counter)) return restore_registers_in_stub(sample);
  for (const Area* area = shared::load(areas); area != nullptr; area = area->next) {
    const std::uintptr_t distance = sample.program_counter - address_of(area->trampolines());
    const std::size_t index = distance / sizeof(Trampoline);
    if (index >= area->count) continue;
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

void apply_patches(const probe::Module& module, std::span<const Patch> patches, const char* names,
                   std::span<PatchResult> results) {
  const std::size_t size = sizeof(Area) + patches.size() * sizeof(Trampoline);
  auto* area = static_cast<Area*>(map_near(module, size));
  if (area == nullptr) return void(std::ranges::fill(results, PatchResult::kNoMemory));
  *area = {ringside_enter, areas, patches.data(), patches.size()};
  auto* trampolines = reinterpret_cast<Trampoline*>(area + 1);
  const auto function_of = [&](std::size_t index) {
    return reinterpret_cast<std::uint8_t*>(module.base() + patches[index].address);
  };
  for (std::size_t index = 0; index < patches.size(); ++index) {
    const Patch& patch = patches[index];
    const probe::Module::Segment* segment = module.segment_at(function_of(index));
    results[index] = PatchResult::kCodeDiffers;
    if (segment == nullptr || (segment->p_flags & PF_X) == 0 ||
        std::memcmp(function_of(index), patch.original.data(), patch.moved_size) != 0) {
      continue;
    }
    fill(trampolines[index], patch, address_of(function_of(index)), *area);
    trampolines[index].name = recorder.define(buffer::kFunctionNesting, names + patch.name);
    results[index] = trampolines[index].name != 0 ? PatchResult::kForbidden : PatchResult::kTooMany;
  }
  if (mprotect(area, size, PROT_READ | PROT_EXEC) != 0) return;
  shared::store(areas, area);
  for (const probe::Module::Segment& segment : module.segments()) {
    // The code stays executable, since SELinux may refuse to make it so again once it has changed.
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0 ||
        !protect(module, segment, PROT_WRITE)) {
      continue;
    }
    for (std::size_t index = 0; index < patches.size(); ++index) {
      if (trampolines[index].name == 0 || module.segment_at(function_of(index)) != &segment) {
        continue;
      }
      write_jump(function_of(index), trampolines[index]);
      results[index] = PatchResult::kDone;
    }
    protect(module, segment, 0);
  }
}

}  // namespace ringside::functions
