// rocsys, which hands its arguments to one of the other tools.
#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "command_line.h"
#include "tools.h"

namespace ringside::rocprofsys {
namespace {

constexpr std::string_view kRocsysHelp = R"([SUBCOMMAND] [FLAGS] -- COMMAND [ARGUMENTS...]

Ringside's stand-in for the tool of that name. Each subcommand takes --help.

  profile      rocprof-sys-run; the default
  avail        rocprof-sys-avail
  attach       rocprof-sys-attach
  causal       rocprof-sys-causal
  instrument   rocprof-sys-instrument
  rewrite      rocprof-sys-instrument -o
  python       rocprof-sys-python
)";

}  // namespace

int run_subcommand(const Words& arguments) {
  const std::string first = arguments.empty() ? "--help" : arguments[0];
  if (answer_help(parse_flags({first}), "rocsys", kRocsysHelp)) return 0;
  const bool is_named = !first.starts_with('-');
  const std::string verb = is_named ? first : "profile";
  const Words verbs = {"profile", "avail", "attach", "causal", "instrument", "rewrite", "python"};
  if (!contains(verbs, verb)) {
    throw std::runtime_error(fmt::format("unknown subcommand '{}'; a command follows --{}", verb,
                                         suggestion_for(verb, verbs)));
  }
  const std::string tool = verb == "profile" ? "run" : verb == "rewrite" ? "instrument" : verb;
  Words command(arguments.begin() + (is_named ? 1 : 0), arguments.end());
  const auto end_of_flags = std::ranges::find(command, "--");
  if (verb == "rewrite" &&
      find_flag(parse_flags({command.begin(), end_of_flags}), "-o --output") == nullptr) {
    command.insert(end_of_flags, "-o");
  }
  command.insert(command.begin(), own_program().replace_filename("rocprof-sys-" + tool));
  return become(command);
}

}  // namespace ringside::rocprofsys
