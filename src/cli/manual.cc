#include <fmt/format.h>

#include "base/text.h"
#include "cli/shell_help.h"

namespace ringside {
namespace {

// Escapes text as one line that roff cannot take for a request.
std::string roff(std::string_view text) {
  std::string line = "\\&";
  for (const char letter : text) {
    switch (letter) {
      case '\\': line += "\\e"; break;
      case '-': line += "\\-"; break;
      case '\n': line += ' '; break;
      default: line += letter;
    }
  }
  return line;
}

std::string entry(std::string_view term, std::string_view value, std::string_view meaning) {
  return fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n", roff(term), roff(value), roff(meaning));
}

// CLI11 gives "FILE", or "TEXT:{a,b}" for a choice.
std::string value_of(const CLI::Option& option) {
  if (option.get_items_expected() == 0) return "";
  const std::string type = option.get_type_name();
  return type.starts_with("TEXT:") ? type.substr(type.find(':') + 1) : type;
}

std::string entries_of(const CLI::App& command) {
  std::string text;
  for (const CLI::Option* option : command.get_options()) {
    if (option == command.get_help_ptr()) continue;
    std::string meaning = option->get_description();
    if (!option->get_default_str().empty()) meaning += ". Default: " + option->get_default_str();
    const std::string names = option->get_positional() ? "" : option->get_name(false, true);
    text += entry(CLI::detail::find_and_replace(names, ",", ", "), value_of(*option), meaning);
  }
  return text;
}

std::string usage_of(const CLI::App& command) {
  std::string usage = "ringside " + command.get_name();
  if (command.get_options().size() > 1) usage += " [OPTIONS]";
  for (const CLI::Option* option : command.get_options()) {
    if (!option->get_positional()) continue;
    usage += option->get_required() ? " " + value_of(*option) : " [" + value_of(*option) + "...]";
  }
  return command.get_name() == "run" ? usage + " -- COMMAND..." : usage;
}

// Indented lines are examples.
std::string paragraphs_of(std::string_view footer) {
  std::string text = footer.empty() ? "" : ".PP\n";
  for (const std::string_view line : split(footer, '\n')) {
    text += line.starts_with(' ') ? ".IP\n" + roff(trim(line)) + "\n.PP\n" : roff(line) + "\n";
  }
  return text;
}

}  // namespace

std::string manual_page(const CLI::App& app) {
  const std::vector<const CLI::App*> commands = app.get_subcommands({});
  std::string page = ".TH RINGSIDE 1 \"\" \"ringside " RINGSIDE_VERSION
                     "\" \"User Commands\"\n.nh\n.ad l\n"
                     ".SH NAME\nringside \\- say why a multi-GPU job is hung or slow\n"
                     ".SH SYNOPSIS\n.nf\n";
  for (const CLI::App* command : commands) page += roff(usage_of(*command)) + "\n";
  page += ".fi\n.SH DESCRIPTION\n" + roff(app.get_description()) + "\n" + entries_of(app);
  page += ".SH COMMANDS\n";
  for (const CLI::App* command : commands) {
    page +=
        fmt::format(".SS {}\n{}.\n{}{}", roff(usage_of(*command)), roff(command->get_description()),
                    entries_of(*command), paragraphs_of(command->get_footer()));
  }
  page += ".SH EXIT STATUS\n" +
          roff(
              "run ends as its job did. The other commands exit 2 on an error. why exits 1 if it "
              "has a finding, and doctor if nothing can be recorded.") +
          "\n.SH FILES\n";
  page += entry("~/.config/ringside/config", "", "The settings of run, one NAME = VALUE a line");
  page += entry("PREFIX/share/doc/ringside", "", "The manual, and examples");
  page += entry("PREFIX/lib/ringside/compat", "",
                "A prefix with stand-ins for rocprofiler-systems and RCCL's topo_expl");
  return page;
}

}  // namespace ringside
