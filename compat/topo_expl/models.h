// The machines that topo_expl has numbers for, and where to find each.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace ringside::topo_expl {

inline constexpr const char* kModelsFlag = "--models-dir";
inline constexpr const char* kModelsVariable = "TOPO_EXPL_MODELS_DIR";

struct Model {
  std::string_view stem;
  int gpus;
  int gfx;
  std::string_view fabric;  // "2H3XGMI" is two hives with three links to a GPU.
  int nics;
  std::string_view cpus;
  char variant;
  std::string_view machine = {};  // The equivalent in Ringside's catalogue, if there is one.

  std::string file_name() const;
  std::string architecture() const;
  // As topo_expl labels it.
  std::string description() const;
};

// By number.
std::span<const Model> models();

// Lists all models if `architecture` is empty.
void list_models(std::string_view architecture);

// A topology file, or else a machine of the catalogue.
struct Source {
  Path file;
  std::string_view machine;

  // The arguments that name it to `ringside topo`.
  std::vector<std::string> arguments() const;
};

class ModelFinder {
 public:
  // Without a `folder` it looks beside the program, as topo_expl does, and in the working
  // directory. `started_as` may be a link to the program.
  ModelFinder(const Path& folder, const Path& started_as);

  std::optional<Source> find(const Model& model) const;
  // Where a model was looked for, and how to point to it.
  std::string advice() const;

 private:
  std::vector<Path> folders_;
};

}  // namespace ringside::topo_expl
