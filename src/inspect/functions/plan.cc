#include "inspect/functions/plan.h"

#include <algorithm>
#include <cstring>

#include "base/embedded_settings.h"
#include "base/environment.h"
#include "base/regex.h"
#include "base/settings_file.h"
#include "base/text.h"
#include "inspect/functions/instructions.h"

namespace ringside {
namespace {

// The tracer runs on these, or they walk and switch stacks.
constexpr const char* kRuntimeLibraries =
    "/(ld-[^/]*|ld|libc|libc-[0-9.]*|libdl|libpthread|librt|libgcc_s|libunwind[^/]*|lib[alt]san|"
    "libringside[^/]*|librocprof-sys-user)[.]so[^/]*$";
constexpr const char* kSystemFolders = "^(/usr)?/(s?bin|lib[^/]*)/";
// These are entered, or return, in ways of their own.
constexpr const char* kSpecialFunctions =
    "^(_+Unwind_|uw_|_*unw_|__libunwind|__x86_|__llvm_retpoline|__morestack|__fentry__|_*mcount$|"
    "__tls_get_addr|OUTLINED_FUNCTION_)";
// The loader looks at these functions' callers, to know where to search.
constexpr const char* kLoaderFunctions = "^dl(m?open|v?sym)(@|$)";

FunctionChoice embedded_choice(const std::string& settings) {
  const auto value_of = [&](const char* name) {
    return find_setting(settings, variable_for_setting(name)).value_or("");
  };
  FunctionChoice choice;
  FunctionChoice::patterns(choice, [&](const char* name, auto& field) { field = value_of(name); });
  FunctionChoice::sizes(choice, [&](const char* name, auto& field) {
    field = parse_integer<std::uint32_t>(value_of(name)).value_or(0);
  });
  return choice;
}

// A compiler moves some parts of a function into functions of their own: its bulk, its parallel
// regions and tasks, or a coroutine's body. Their calls are not the function's.
std::string traced_name(std::string_view symbol) {
  const std::string name = readable_name(symbol.data());
  for (const std::string_view part :
       {"._omp_", ".omp_", "._loopfn", ".actor", ".resume", ".destroy", ".cleanup", ".resolver"}) {
    // A C function's name has it already.
    if (const std::size_t at = symbol.find(part);
        at != std::string_view::npos && name.find(part) == std::string::npos) {
      return name + std::string(symbol.substr(at));
    }
  }
  return symbol.find(".part.") != std::string_view::npos ? name + ".part" : name;
}

class Planner {
 public:
  Planner(const std::shared_ptr<const ModuleFile>& file, const FunctionChoice& choice)
      : choice_(choice), path_(file->path), file_(file) {}

  PatchPlan plan(const std::stop_token& stop) {
    std::vector<PlannedFunction> planned;
    const std::vector<Module::Symbol>& symbols = file_.module().functions();
    for (std::size_t index = 0; index < symbols.size() && !stop.stop_requested(); ++index) {
      const Module::Symbol& symbol = symbols[index];
      if (std::string_view(symbol.name).find(".cold") != std::string_view::npos) continue;
      std::optional<PlannedFunction> function = choose(symbol);
      if (!function) continue;
      // Of aliases that are chosen, the last has the best name.
      if (!planned.empty() && planned.back().address == symbol.start) planned.pop_back();
      planned.push_back(std::move(*function));
    }
    const bool has_llvm = !planned.empty() && has_llvm_unwinder();
    return {std::move(planned), has_llvm};
  }

 private:
  // Its symbols may be hidden and stripped, but its messages stay.
  bool has_llvm_unwinder() const {
    constexpr std::string_view kMessage = "libunwind: %s - %s";
    return std::ranges::any_of(file_.sections(), [&](const CodeFile::Section& section) {
      return !section.is_code && memmem(section.bytes.data(), section.bytes.size(), kMessage.data(),
                                        kMessage.size()) != nullptr;
    });
  }

  // Decoding and debug information are dear, so each is asked for only if the rest cannot decide.
  std::optional<PlannedFunction> choose(const Module::Symbol& symbol) {
    PlannedFunction function{traced_name(symbol.name), symbol.start, symbol.size, 0, {}, {}, {}};
    if (skipped_names_.is_found_in(function.name)) return std::nullopt;
    std::optional<FunctionBody> known_body;
    const auto body = [&]() -> const FunctionBody& {
      return known_body ? *known_body : known_body.emplace(read_body(file_, symbol));
    };
    const auto is_in = [&](const Regex& modules) {
      if (modules.is_empty() || modules.is_found_in(path_)) return !modules.is_empty();
      return is_source_in(modules, symbol);
    };
    const auto has_instructions = [&](std::uint32_t least) {
      return least != 0 && symbol.size >= least && body().instructions >= least;
    };
    if (is_in(all_in_)) {
      function.chosen_by = "functions-in";
    } else if (is_of_system_ && modules_.is_empty()) {
      return std::nullopt;
    } else if (names_.is_found_in(function.name)) {
      function.chosen_by = "functions";
    } else if (has_instructions(choice_.least_instructions)) {
      function.chosen_by = "function-size";
    } else if (has_instructions(choice_.least_instructions_with_loop) && body().has_loop) {
      function.chosen_by = "loop-function-size";
    } else if (!callees_.is_empty() &&
               (leads_to_callee(body().calls) || leads_to_callee(body().jumps))) {
      function.chosen_by = "functions-calling";
    }
    if (function.chosen_by == nullptr || (!modules_.is_empty() && !is_in(modules_)) ||
        is_in(skipped_modules_)) {
      return std::nullopt;
    }
    function.instructions = body().instructions;
    function.obstacle = prepare(symbol, body(), function.patch);
    return function;
  }

  bool is_source_in(const Regex& modules, const Module::Symbol& symbol) {
    if (sources_.empty()) sources_ = file_.module().source_files();
    const char* source = sources_[&symbol - file_.module().functions().data()];
    return source != nullptr && modules.is_found_in(source);
  }

  bool leads_to_callee(const std::vector<std::uint64_t>& targets) {
    return std::ranges::any_of(targets, [&](std::uint64_t target) {
      const auto [known, is_new] = is_callee_.try_emplace(target);
      const char* name = is_new ? name_of_target(file_, target) : nullptr;
      if (name != nullptr) known->second = callees_.is_found_in(readable_name(name));
      return known->second;
    });
  }

  // Where the unwind tables put it at an instruction, given FunctionBody's pointers.
  std::optional<std::uint64_t> place_of_return_address(std::uint64_t address) {
    const UnwindRule* rule = file_.module().find_rule(address);
    if (rule == nullptr || rule->is_signal_frame()) return std::nullopt;
    Registers registers;
    registers[processor::kStackPointer] = FunctionBody::kStackPointer;
    registers[processor::kFramePointer] = FunctionBody::kFramePointer;
    return rule->apply(registers, address, [](std::uint64_t place) { return place; });
  }

  // A function that is reached by a jump has the same return address.
  bool depends_on_return_address(const FunctionBody& body) {
    const auto is_return_address = [&](const std::pair<std::uint64_t, std::uint64_t>& use) {
      return place_of_return_address(use.first) == use.second;
    };
    const auto depends = [&](std::uint64_t target) {
      if (const auto [known, is_new] = depends_.try_emplace(target); !is_new) return known->second;
      const char* name = name_of_target(file_, target);
      const Module::Symbol* next = file_.module().find_symbol(target);
      const bool does = (name != nullptr && loader_functions_.is_found_in(name)) ||
                        (next != nullptr && next->start == target &&
                         depends_on_return_address(read_body(file_, *next)));
      return depends_[target] = does;
    };
    return std::ranges::any_of(body.stack_uses, is_return_address) ||
           std::ranges::any_of(body.jumps, depends);
  }

  // Returns the obstacle, if there is one.
  const char* prepare(const Module::Symbol& symbol, const FunctionBody& body, Patch& patch) {
    if (is_go_) return "Go's runtime moves its stacks";
    if (!body.is_decoded) return "it holds bytes that are no instruction";
    if (file_.module().find_rule(symbol.start) == nullptr) return "it has no unwind table";
    if (special_functions_.is_found_in(symbol.name) ||
        place_of_return_address(symbol.start) != FunctionBody::kStackPointer) {
      return "it is not called like a function";
    }
    if (depends_on_return_address(body)) return "it depends on its return address";
    const std::variant<Patch, const char*> made = make_patch(file_, symbol);
    if (const auto* obstacle = std::get_if<const char*>(&made)) return *obstacle;
    patch = std::get<Patch>(made);
    if (!entry_points_) entry_points_ = find_entry_points(file_);
    const std::uint64_t end = patch.address + patch.moved_size;
    const auto next_entry = std::ranges::upper_bound(*entry_points_, symbol.start);
    // A loop that begins with the function would count as calls.
    if ((next_entry != entry_points_->end() && *next_entry < end) ||
        std::ranges::any_of(body.labels, [&](std::uint64_t label) { return label < end; })) {
      return "a jump leads into its first instructions";
    }
    return nullptr;
  }

  const FunctionChoice& choice_;
  const std::string& path_;
  CodeFile file_;
  const Regex names_{choice_.names};
  const Regex all_in_{choice_.all_in};
  const Regex callees_{choice_.callers_of};
  const Regex modules_{choice_.modules};
  const Regex skipped_names_{choice_.skipped_names};
  const Regex skipped_modules_{choice_.skipped_modules};
  const Regex special_functions_{kSpecialFunctions};
  const Regex loader_functions_{kLoaderFunctions};
  const bool is_of_system_ = Regex(kSystemFolders).is_found_in(path_);
  const bool is_go_ = file_.module().address_of(".go.buildinfo") != 0;
  std::optional<std::vector<std::uint64_t>> entry_points_;
  std::vector<const char*> sources_;
  // By the target of a call or jump.
  std::unordered_map<std::uint64_t, bool> is_callee_;
  std::unordered_map<std::uint64_t, bool> depends_;
};

}  // namespace

PatchPlan plan_patches(const std::shared_ptr<const ModuleFile>& file, const FunctionChoice& choice,
                       const std::stop_token& stop) {
  const std::string embedded =
      choice.follows_embedded ? read_embedded_settings(file->descriptor.get()) : "";
  FunctionChoice own = embedded.empty() ? choice : embedded_choice(embedded);
  own.follows_embedded = false;
  const bool is_left_out =
      own.modules.empty() && own.all_in.empty() && Regex(kSystemFolders).is_found_in(file->path);
  if (!own.has_native() || is_left_out || Regex(kRuntimeLibraries).is_found_in(file->path) ||
      Regex(own.skipped_modules).is_found_in(file->path)) {
    return {};
  }
  return Planner(file, own).plan(stop);
}

}  // namespace ringside
