#pragma once

#include <cstdint>
#include <string>

namespace ringside {

// Which functions are traced. The texts are regular expressions, or empty. A function's module is
// the path of its program or library, or of its source file.
struct FunctionChoice {
  // Each of these chooses native functions.
  std::string names;
  std::string all_in;
  std::string callers_of;
  // 0 if size chooses none.
  std::uint32_t least_instructions = 0;
  std::uint32_t least_instructions_with_loop = 0;

  std::string python_names;

  // These narrow what the others choose.
  std::string modules;
  std::string skipped_names;
  std::string skipped_modules;

  // A file that has embedded settings is traced as those say.
  bool follows_embedded = false;

  bool has_native() const {
    return !names.empty() || !all_in.empty() || !callers_of.empty() || least_instructions != 0 ||
           least_instructions_with_loop != 0 || follows_embedded;
  }

  void drop_native() {
    names = all_in = callers_of = "";
    least_instructions = least_instructions_with_loop = 0;
    follows_embedded = false;
  }

  // By the names of their settings.
  static void patterns(auto& choice, auto&& each) {
    each("functions", choice.names);
    each("functions-in", choice.all_in);
    each("functions-calling", choice.callers_of);
    each("python-functions", choice.python_names);
    each("modules", choice.modules);
    each("skip-functions", choice.skipped_names);
    each("skip-modules", choice.skipped_modules);
  }
  static void sizes(auto& choice, auto&& each) {
    each("function-size", choice.least_instructions);
    each("loop-function-size", choice.least_instructions_with_loop);
  }
};

}  // namespace ringside
