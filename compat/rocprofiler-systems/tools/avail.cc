// rocprof-sys-avail
#include "base/text.h"
#include "categories.h"
#include "command_line.h"
#include "config_files.h"
#include "pattern.h"
#include "table.h"
#include "tools.h"

namespace ringside::rocprofsys {
namespace {

constexpr std::string_view kAvailHelp = R"([FLAGS] [REGEX]

Ringside's stand-in for the tool of that name. It lists what rocprof-sys-run supports here.

  -S, --settings               The settings and their values; the default
  -C, --components             What a profile measures
  -H, --hw-counters            The counters; `ringside doctor` says if they work here
  -a, --all                    All three, with descriptions
      --advanced               Also the settings that have no equivalent
      --list-categories        What ROCPROFSYS_ENABLE_CATEGORIES takes
      --list-domains           What ROCPROFSYS_ROCM_DOMAINS takes
      --list-operations DOMAIN The same, for one; a domain is recorded whole
      --list-keys              What paths may have
      --expand-keys            With their values
  -r, --filter REGEX...        Only rows that match; after ~, that do not
  -i, --ignore-case
  -d, --description
  -b, --brief                  No values
      --alphabetical           Sort the rows
  -M, --markdown
      --csv
      --csv-separator TEXT
  -O, --output FILE            In place of standard output
  -G, --generate-config [FILE] Write the settings, for ROCPROFSYS_CONFIG_FILE
  -F, --config-format txt|json|xml...
      --force                  Even if the file exists
)";

// These flags ask for what is always the case or for a layout, so they are accepted and ignored.
constexpr std::string_view kFulfilledFlags =
    "-A --available -v --value --monochrome -s --string -f --filename -p --hl --highlight -w "
    "--column-width -W --max-total-width -c --categories";
// Their values are no filters.
constexpr std::string_view kValuedFlags =
    "-G --generate-config -F --config-format -O --output --csv-separator --list-operations -w "
    "--column-width -W --max-total-width -c --categories";

using Table = std::vector<Words>;

class Avail {
 public:
  explicit Avail(std::vector<Flag> flags) : flags_(std::move(flags)) {
    Words known = split_at_any(kAvailHelp, " ,;\n");
    std::erase_if(known, [](const std::string& word) { return !word.starts_with('-'); });
    for (Flag& flag : flags_) {
      if (!flag.name.empty() && !contains(known, flag.name) && !flag.is(kFulfilledFlags)) {
        warn_of_unknown_flag(flag, known);
      } else if (flag.name.empty() || flag.is("-r --filter") ||
                 (!flag.is(kValuedFlags) && !flag.values.empty() &&
                  !parse_switch(flag.values[0]))) {
        filters_.insert(filters_.end(), flag.values.begin(), flag.values.end());
        flag.values.clear();
      }
    }
    complete_settings(settings_, command_);
  }

  void run() const {
    if (find("-G --generate-config") != nullptr) return generate_configs();
    const bool all = is_on("-a --all");
    std::string text;
    const auto add = [&](Table table, const Words& hidden_columns = {}) {
      text += (text.empty() ? "" : "\n") + render(std::move(table), hidden_columns);
    };
    if (is_on("--list-categories")) add(equivalents("CATEGORY", category_equivalents()));
    if (is_on("--list-domains")) add(equivalents("DOMAIN", domain_equivalents()));
    if (const Flag* flag = find("--list-operations")) add(operations(flag->expect(1, 1)[0]));
    if (is_on("--list-keys")) add(keys(), {is_on("--expand-keys") ? "" : "VALUE"});
    if (all || is_on("-C --components")) add(components());
    if (all || is_on("-H --hw-counters")) add(equivalents("COUNTER", counter_equivalents()));
    if (all || text.empty() || is_on("-S --settings")) {
      add(settings(), {describes() ? "" : "DESCRIPTION", is_on("-b --brief") ? "VALUE" : ""});
    }
    const Flag* output = find("-O --output");
    output != nullptr ? write_file(output->expect(1, 1)[0], text) : print(text);
  }

 private:
  const Flag* find(std::string_view names) const { return find_flag(flags_, names); }
  bool is_on(std::string_view names) const {
    return find(names) != nullptr && find(names)->is_on();
  }
  bool describes() const { return is_on("-d --description") || is_on("-a --all"); }

  Table settings() const {
    Table table = {{"ENVIRONMENT VARIABLE", "VALUE", "DESCRIPTION"}};
    for (const Setting& setting : all_settings()) {
      if (!setting.is_supported && !is_on("--advanced")) continue;
      table.push_back(
          {std::string(kSettingPrefix) + setting.name,
           setting.is_supported ? printable(settings_.text(setting.name)) : "(no equivalent)",
           setting.description});
    }
    return table;
  }

  static Table components() {
    Table table = {{"COMPONENT", "DESCRIPTION"}};
    for (const Component& each : kComponents) table.push_back({each.name, each.title});
    return table;
  }

  static Table equivalents(const std::string& heading, std::span<const Equivalent> entries) {
    Table table = {{heading, "RECORDED AS"}};
    for (const auto& [theirs, ours] : entries) {
      table.push_back({std::string(theirs), std::string(ours)});
    }
    return table;
  }

  static Table operations(const std::string& domain) {
    return {{"DOMAIN", "OPERATIONS"},
            {printable(domain), "cannot be chosen: a domain is recorded whole, or not at all"}};
  }

  Table keys() const {
    Table table = {{"KEY", "VALUE", "DESCRIPTION"}};
    for (const OutputKey& key : output_keys({settings_, command_})) {
      table.push_back({key.name, printable(key.value), key.description});
    }
    table.push_back(
        {"%m", "", "%argt_hash%; each key of the command has such a form, its MD5 sum"});
    table.push_back({"%env{NAME}%", "", "A variable; also $env{NAME}"});
    table.push_back({"%cfg{NAME}%", "", "A setting; also $cfg{NAME}"});
    return table;
  }

  // A filter also looks at the hidden columns.
  std::string render(Table table, const Words& hidden_columns) const {
    const auto is_hidden = [&](const Words& row) {
      std::optional<bool> is_wanted;
      for (const std::string& filter : filters_) {
        const bool excludes = filter.starts_with('~');
        const bool found = std::ranges::any_of(row, [&](const std::string& cell) {
          return matches(filter.substr(excludes ? 1 : 0), cell, is_on("-i --ignore-case"));
        });
        if (excludes && found) return true;
        if (!excludes) is_wanted = is_wanted.value_or(false) || found;
      }
      return !is_wanted.value_or(true);
    };
    table.erase(std::remove_if(table.begin() + 1, table.end(), is_hidden), table.end());
    for (std::size_t column = table[0].size(); column-- > 0;) {
      if (!contains(hidden_columns, table[0][column])) continue;
      for (Words& row : table) row.erase(row.begin() + static_cast<std::ptrdiff_t>(column));
    }
    if (is_on("--alphabetical")) std::sort(table.begin() + 1, table.end());
    if (is_on("--csv")) {
      const Flag* separator = find("--csv-separator");
      return table_as_csv(table, separator != nullptr ? separator->expect(1, 1)[0] : ",");
    }
    const std::string text = table_text(table);
    // Markdown has no line above and below.
    const std::size_t border = text.find('\n') + 1;
    return is_on("-M --markdown") ? text.substr(border, text.size() - 2 * border) : text;
  }

  void generate_configs() const {
    const Words& named = find("-G --generate-config")->expect(0, 1);
    const Path path =
        fill_in_keys(named.empty() ? "rocprof-sys-config" : named[0], {settings_, command_});
    const std::map<std::string, std::string> formats = {
        {".cfg", "txt"}, {".txt", "txt"}, {".json", "json"}, {".xml", "xml"}};
    const auto own = formats.find(path.extension());
    const std::string stem = own != formats.end() ? Path(path).replace_extension() : path;
    std::map<std::string, Path> files;
    if (own != formats.end()) files[own->second] = path;
    const Flag* chosen = find("-F --config-format");
    for (const std::string& format :
         chosen != nullptr ? chosen->expect(1, 3) : Words(files.empty() ? 1 : 0, "txt")) {
      if (chosen != nullptr && !contains({"txt", "json", "xml"}, format)) {
        throw std::runtime_error(
            fmt::format("{}: {} is not txt, json or xml", chosen->name, format));
      }
      files.emplace(format, fmt::format("{}.{}", stem, format == "txt" ? "cfg" : format));
    }
    for (const auto& [format, file] : files) {
      if (access(file.c_str(), F_OK) == 0 && !is_on("--force")) {
        throw std::runtime_error(file.string() + " exists; --force writes over it");
      }
    }
    // Unsupported settings are left out of the files.
    settings_.warn_of_unsupported();
    for (const auto& [format, file] : files) {
      write_file(file, config_text(settings_, format, describes()));
      tell_user("wrote " + file.string());
    }
  }

  std::vector<Flag> flags_;
  Words filters_;
  Words command_ = {"rocprof-sys-avail"};
  Settings settings_;
};

}  // namespace

int list_available(const Words& arguments) {
  std::vector<Flag> flags = parse_flags(arguments);
  if (!answer_help(flags, "rocprof-sys-avail", kAvailHelp)) Avail(std::move(flags)).run();
  return 0;
}

}  // namespace ringside::rocprofsys
