#include "models.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "base/text.h"

namespace ringside::topo_expl {
namespace {

// The numbering, and what each number stands for, are AMD's: projects/rccl/tools/topo_expl in
// ROCm/rocm-systems, as of 2026. Its gfx910 is gfx90a.
constexpr auto kModels = std::to_array<Model>({
    {"4p1h", 4, 906, "1H2XGMI", 1, "1Intel", 'A'},
    {"4p1h_1", 4, 906, "1H2XGMI", 2, "2Intel", 'A'},
    {"8p_rome", 8, 906, "2H2XGMI", 1, "2AMD", 'A'},
    {"8p_rome_n2", 8, 906, "2H2XGMI", 1, "4AMD", 'A'},
    {"8p_rome_n4", 8, 906, "2H2XGMI", 1, "7AMD", 'A'},
    {"4p2h", 8, 906, "2H2XGMI", 1, "1Intel", 'A'},
    {"4p2h_1", 8, 906, "2H2XGMI", 1, "1Intel", 'B'},
    {"4p2h_2nic", 8, 906, "2H2XGMI", 2, "1Intel", 'A'},
    {"8p_rome_n2_1", 8, 906, "2H2XGMI", 2, "4AMD", 'A'},
    {"8p_rome_n2_2", 8, 906, "2H2XGMI", 2, "4AMD", 'B'},
    {"8p_ts1", 8, 906, "2H2XGMI", 2, "4AMD", 'C'},
    {"8p_ts1_1", 8, 906, "2H2XGMI", 2, "4AMD", 'D'},
    {"8p_ts1_n4", 8, 906, "2H2XGMI", 2, "8AMD", 'A'},
    {"8p_ts1_n4_1", 8, 906, "2H2XGMI", 2, "8AMD", 'B'},
    {"8p_ts1_n4_2", 8, 906, "2H2XGMI", 3, "8AMD", 'C'},
    {"8p_pcie", 8, 906, "PCIe", 1, "1Intel", 'A'},
    {"8p_pcie_1", 8, 906, "PCIe", 1, "1Intel", 'B'},
    {"8p_pcie_2nic", 8, 906, "PCIe", 2, "1Intel", 'A'},
    {"8p_rome_pcie", 8, 906, "PCIe", 2, "2AMD2", 'A'},
    {"4p3l", 4, 908, "1H3XGMI", 2, "1Intel", 'A'},
    {"8p6l", 8, 908, "1H6XGMI", 1, "2AMD", 'A'},
    {"8p6l_1nic", 8, 908, "1H6XGMI", 1, "2AMD", 'B'},
    {"8p6l_2nic", 8, 908, "1H6XGMI", 2, "2AMD", 'A'},
    {"8p6l_3nic", 8, 908, "1H6XGMI", 3, "2AMD", 'A'},
    {"8p6l_4nic", 8, 908, "1H6XGMI", 4, "2AMD", 'A'},
    {"8p6l_5nic", 8, 908, "1H6XGMI", 5, "2AMD", 'A'},
    {"8p6l_6nic", 8, 908, "1H6XGMI", 6, "2AMD", 'A'},
    {"4p3l_ia", 8, 908, "2H3XGMI", 1, "1Intel", 'A'},
    {"4p3l_2h", 8, 908, "2H3XGMI", 1, "4AMD", 'A'},
    {"4p3l_n2", 8, 908, "2H3XGMI", 1, "4AMD", 'B'},
    {"4p3l_n2_1", 8, 908, "2H3XGMI", 1, "4AMD", 'C'},
    {"collnet_n1", 8, 908, "2H3XGMI", 1, "4AMD", 'D'},
    {"8p_rome_vm1", 8, 908, "2H3XGMI", 1, "4AMD", 'E'},
    {"4p3l_n4", 8, 908, "2H3XGMI", 1, "7AMD", 'A'},
    {"8p_rome_n4_1", 8, 908, "2H3XGMI", 1, "7AMD", 'B'},
    {"8p_rome_4nics", 8, 908, "2H3XGMI", 4, "4AMD", 'A'},
    {"collnet_n4", 8, 908, "2H3XGMI", 4, "4AMD", 'B'},
    {"8p_rome_4n_1", 8, 908, "2H3XGMI", 4, "4AMD", 'C'},
    {"8p_rome_4n_2", 8, 908, "2H3XGMI", 4, "4AMD", 'D'},
    {"8p_4nics", 8, 908, "2H3XGMI", 4, "4AMD", 'E'},
    {"4p4h", 16, 908, "2H3XGMI", 16, "1AMD", 'A'},
    {"3p_pcie", 3, 910, "PCIe", 1, "2AMD", 'A'},
    {"3p_pcie_1", 3, 910, "PCIe", 1, "2AMD", 'B'},
    {"8p_90a", 8, 910, "2H3XGMI", 1, "1AMD", 'A'},
    {"8p_90a_1", 8, 910, "2H3XGMI", 1, "3AMD", 'A'},
    {"8p1h_2", 8, 910, "2H3XGMI", 2, "4AMD", 'A'},
    {"8p1h", 8, 910, "2H3XGMI", 4, "2AMD", 'A'},
    {"8p1h_n1", 8, 910, "2H3XGMI", 4, "2AMD", 'B'},
    {"8p1h_1", 8, 910, "2H3XGMI", 4, "2AMD", 'C'},
    {"8p1h_3", 8, 910, "2H3XGMI", 4, "4AMD", 'A', "mi250x"},
    {"8p1h_4", 8, 910, "2H3XGMI", 8, "2AMD", 'A'},
    {"8p1h_5", 8, 910, "2H3XGMI", 8, "2AMD", 'B'},
    {"16p1h", 16, 910, "2H3XGMI", 8, "4AMD", 'A'},
    {"16p1h_vm", 16, 910, "2H3XGMI", 8, "4AMD", 'B'},
    {"4p_942", 4, 942, "1H3XGMI", 4, "4AMD2", 'A', "mi300a"},
    {"8p_942", 8, 942, "1H7XGMI", 8, "2Intel", 'A', "mi300x"},
    {"8p_942vm", 8, 942, "1H7XGMI", 8, "2Intel", 'B'},
    {"16p_gio-1s-1rp-cascade", 16, 942, "2H7XGMI", 1, "2AMD", 'A'},
    {"16p_gio-3s-1rp-split-flat", 16, 942, "2H7XGMI", 1, "2AMD", 'B'},
    {"8p_950", 8, 950, "1H7XGMI", 8, "2AMD", 'A', "mi350x"},
    {"8p_950_pcie", 8, 950, "PCIe", 0, "2AMD", 'A'},
    {"1p_1170", 1, 1170, "PCIe", 1, "1AMD", 'A'},
    {"1p_1170_ainic", 1, 1170, "PCIe", 1, "1AMD", 'B'},
});

// "942" and "GFX942" are gfx942.
std::string architecture_named(std::string_view text) {
  const std::string name = lower_case(text);
  const std::string full = name.starts_with("gfx") ? name : "gfx" + name;
  return full == "gfx90a" ? "gfx910" : full;
}

void print_rule(const char* left, const char* joint, const char* right) {
  fmt::print("{0}{3:─<6}{1}{3:─<37}{1}{3:─<44}{2}\n", left, joint, right, "");
}

}  // namespace

std::string Model::file_name() const { return fmt::format("topo_{}.xml", stem); }

std::string Model::architecture() const { return fmt::format("gfx{}", gfx); }

std::string Model::description() const {
  return fmt::format("{:16} {:2}NIC {:6} {}",
                     fmt::format("{:2}{} {}", gpus, architecture(), fabric), nics, cpus, variant);
}

std::span<const Model> models() { return kModels; }

void list_models(std::string_view architecture) {
  const std::string wanted = architecture.empty() ? "" : architecture_named(architecture);
  std::vector<std::string> known;
  known.reserve(std::size(kModels));
  for (const Model& model : kModels) known.push_back(model.architecture());
  known.erase(std::unique(known.begin(), known.end()), known.end());
  if (!wanted.empty() && std::ranges::count(known, wanted) == 0) {
    fmt::print("No model has {}; there are {}\n", printable(wanted), fmt::join(known, ", "));
    return;
  }
  print_rule("┌", "┬", "┐");
  fmt::print("│  ID  │ {:35} │ {:42} │\n", "Model Description", "Filename");
  print_rule("├", "┼", "┤");
  for (std::size_t number = 0; number < kModels.size(); ++number) {
    const Model& model = kModels[number];
    if (!wanted.empty() && model.architecture() != wanted) continue;
    fmt::print("│ {:4} │ {:35} │ {:42} │\n", number, model.description(), model.file_name());
  }
  print_rule("└", "┴", "┘");
}

std::vector<std::string> Source::arguments() const {
  if (file.empty()) return {"--machine", std::string(machine)};
  return {file};
}

ModelFinder::ModelFinder(const Path& folder, const Path& started_as) {
  namespace fs = std::filesystem;
  if (!folder.empty()) {
    if (std::error_code ignored; !fs::is_directory(folder, ignored)) {
      throw std::invalid_argument(
          fmt::format("{} is not a folder; {} and {} name a folder of models", folder.string(),
                      kModelsFlag, kModelsVariable));
    }
    folders_ = {fs::absolute(folder)};
    return;
  }
  for (const Path& parent :
       {fs::read_symlink("/proc/self/exe").parent_path(), started_as.parent_path(), Path()}) {
    const Path place = fs::absolute(parent / "models").lexically_normal();
    if (std::ranges::count(folders_, place) == 0) folders_.push_back(place);
  }
}

std::optional<Source> ModelFinder::find(const Model& model) const {
  for (const Path& folder : folders_) {
    const Path file = folder / model.file_name();
    if (std::error_code ignored; std::filesystem::exists(file, ignored)) return Source{file, {}};
  }
  if (model.machine.empty()) return std::nullopt;
  return Source{{}, model.machine};
}

std::string ModelFinder::advice() const {
  const std::vector<std::string> names(folders_.begin(), folders_.end());
  return fmt::format("looked in {}; point {} or {} to tools/topo_expl/models of RCCL's sources",
                     fmt::join(names, " and "), kModelsFlag, kModelsVariable);
}

}  // namespace ringside::topo_expl
