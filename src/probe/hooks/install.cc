#include <cstdio>
#include <vector>

#include "abi/probe_settings.h"
#include "base/environment.h"
#include "probe/hooks/hook.h"
#include "probe/hooks/libraries.h"

namespace ringside::probe {

namespace {

std::array<char, 256> joined_name(const char* prefix, const char* name) {
  std::array<char, 256> joined{};
  std::snprintf(joined.data(), joined.size(), "%s%s", prefix, name);
  return joined;
}

}  // namespace

void HookEntry::install(const Module& library, const char* prefix) const {
  redirect_symbol(library, joined_name(prefix, name).data(), *real, hook);
}

bool HookEntry::is_defined_by(const Module& library, const char* prefix) const {
  return library.defines(joined_name(prefix, name).data());
}

extern "C" void ringside_internal_install_hooks() {
  const std::string_view settings = variable(kHostProbeSettingsVariable);
  const Categories wanted =
      settings.empty() ? Categories::all() : ProbeSettings::parse(settings.data()).categories;
  // Without collectives, the hooks would take the missing plugin's place.
  const bool wants_api = wanted.has(Category::kApi) && wanted.has(Category::kCollectives);
  std::vector<Module> modules;
  Module::for_each([&](const Module& module) { modules.push_back(module); });
  for (const Module& module : modules) {
    const auto hook_once = [&](const char* sign, void (*hook)(const Module&)) {
      if (is_redirected(module, sign)) return;
      hook(module);
      if (is_redirected(module, sign)) rebind_references(module);
    };
    if (wants_api && is_nccl(module)) hook_once("ncclGroupEnd", hook_nccl);
    if (wants_api && is_cuda_driver(module)) hook_once("cuGraphLaunch", hook_cuda_driver);
    if (wants_api && is_hip(module)) hook_once("hipGraphLaunch", hook_hip);
    if (wanted.has(Category::kMpi) && is_mpi(module)) hook_once("PMPI_Init", hook_mpi);
    if (wants_api && wanted.has(Category::kTorch) && is_torch(module)) hook_torch(module);
  }
}

}  // namespace ringside::probe
