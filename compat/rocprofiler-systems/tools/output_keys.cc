#include "output_keys.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/environment.h"
#include "base/files.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "pattern.h"

namespace ringside::rocprofsys {
namespace {

// A word of the command as a part of a file's name.
std::string flattened(std::string_view word) {
  std::string text(trim(word));
  std::ranges::replace(text, '/', '_');
  text.erase(0, text.find_first_not_of('.'));
  return text.erase(0, text.find_first_not_of('_'));
}

std::string md5_of(const std::string& text) {
  const auto result =
      run_command({.arguments = {"md5sum"}, .input = text, .timeout = 60 * kSecond});
  if (!result || result->wait_status != 0) throw std::runtime_error("a key's hash needs md5sum");
  return result->output.substr(0, result->output.find(' '));
}

std::size_t sibling_count() {
  const auto children = read_file(fmt::format("/proc/{0}/task/{0}/children", getppid()));
  return std::max<std::size_t>(split_at_any(children.value_or(""), " \n").size(), 1);
}

struct Replacement {
  std::size_t length;
  std::string value;
  bool differs_by_rank = false;
};

std::optional<Replacement> replace_lookup(std::string_view text, const Settings& settings) {
  const std::string opening = lower_case(text.substr(1, 4));
  const std::string_view closing = text[0] == '%' ? "}%" : "}";
  const std::size_t end = text.find(closing);
  if ((opening != "env{" && opening != "cfg{") || end == std::string_view::npos) return {};
  std::string name(text.substr(5, end - 5));
  if (opening == "env{") {
    return Replacement{end + closing.size(), std::string(variable(name.c_str())), true};
  }
  name = upper_case(name);
  std::string value =
      settings.text(name.substr(name.starts_with(kSettingPrefix) ? kSettingPrefix.size() : 0));
  std::ranges::replace(value, ',', '-');
  return Replacement{end + closing.size(), value};
}

// For the key that `text` begins with, if any.
std::optional<Replacement> replace_key(std::string_view text, const KeySources& sources) {
  if (text[0] != '%' && text[0] != '$') return std::nullopt;
  if (auto looked_up = replace_lookup(text, sources.settings)) return looked_up;
  if (text.starts_with("%m")) return Replacement{2, fill_in_keys("%argt_hash%", sources)};
  for (const auto& [name, value, description, differs] : output_keys(sources)) {
    if (text.starts_with(name)) return Replacement{name.size(), value, differs};
    const std::string hashed = name.substr(0, name.size() - 1) + "_hash%";
    if (!differs && text.starts_with(hashed)) return Replacement{hashed.size(), md5_of(value)};
  }
  // An argument that the command lacks takes its separator along.
  const std::size_t end = text.find('%', 1);
  if (text.starts_with("%arg") && end != std::string_view::npos && std::isdigit(text[4]) != 0) {
    return Replacement{std::min(text.find_first_not_of("-/_", end + 1), text.size()), ""};
  }
  return std::nullopt;
}

}  // namespace

std::optional<int> own_rank() {
  // A batch script has SLURM_PROCID too, but is no step.
  const auto is_set = [](std::string_view name) { return !variable(name.data()).empty(); };
  const bool is_batch_script = is_set("SLURM_JOB_ID") && !is_set("SLURM_STEP_ID") &&
                               variable("SLURM_PROCID") == "0" &&
                               std::ranges::count_if(kRankVariables, is_set) == 1;
  return launcher_rank() >= 0 && !is_batch_script ? std::optional(launcher_rank()) : std::nullopt;
}

int rank_count() {
  for (const std::string_view name : kSizeVariables) {
    const auto size = parse_integer<int>(variable(name.data()));
    if (size && own_rank()) return *size;
  }
  return 1;
}

std::vector<OutputKey> output_keys(const KeySources& sources) {
  Words words;
  for (const std::string& word : sources.command) words.push_back(flattened(word));
  const std::string tag = Path(sources.command.at(0)).filename();
  const std::string arguments = fmt::format("{}", fmt::join(words.begin() + 1, words.end(), "_"));
  const std::string job(variable("SLURM_JOB_ID").empty() ? "0" : variable("SLURM_JOB_ID"));
  const std::string rank = std::to_string(own_rank().value_or(0));
  const std::string size = std::to_string(rank_count());
  const std::string pid(kPidKey);
  std::array<char, 256> time{};
  std::strftime(time.data(), time.size(), sources.settings.text("TIME_FORMAT").c_str(),
                std::localtime(&sources.launch_time));
  std::vector<OutputKey> keys = {
      {"%tag%", tag, "The program's name"},
      {"%args%", arguments, "Its arguments"},
      {"%argt%", tag + arguments, "Both"},
      {"%argv%", fmt::format("{}", fmt::join(words, "_")), "The whole command"},
      {"%pid%", pid, "The job's pid", true},
      {"%ppid%", std::to_string(getppid()), "The pid of what started this tool", true},
      {"%pgid%", std::to_string(getpgrp()), "The process group", true},
      {"%psid%", std::to_string(getsid(0)), "The session", true},
      {"%psize%", std::to_string(sibling_count()), "How many children %ppid% has", true},
      {"%job%", job, "SLURM_JOB_ID, or 0"},
      {"%rank%", rank, "The launcher's rank, or 0", true},
      {"%size%", size, "The number of ranks"},
      {"%nid%", own_rank() ? rank : pid, "The rank if there is one, else the pid", true},
      {"%launch_time%", time.data(), "The time, in ROCPROFSYS_TIME_FORMAT", true},
      {"%p", pid, "%pid%", true},
      {"%j", job, "%job%"},
      {"%r", rank, "%rank%", true},
      {"%s", size, "%size%"}};
  for (std::size_t index = 0; index < words.size(); ++index) {
    keys.push_back({fmt::format("%arg{}%", index), words[index], "One word of the command"});
  }
  return keys;
}

std::string fill_in_keys(std::string_view text, const KeySources& sources) {
  std::string result;
  while (!text.empty()) {
    const std::optional<Replacement> key = replace_key(text, sources);
    result += key ? key->value : text.substr(0, 1);
    text.remove_prefix(key ? key->length : 1);
  }
  return result;
}

void warn_of_unknown_keys(const std::string& name, const KeySources& sources) {
  Words known;
  for (const OutputKey& key : output_keys(sources)) known.push_back(key.name);
  const std::string whole = sources.settings.text(name);
  for (std::string_view text = whole; !text.empty();) {
    const std::optional<Replacement> key = replace_key(text, sources);
    const std::size_t length = key ? key->length : 1;
    const std::string word(text.substr(0, text.find('%', 1) + 1));
    if (length < word.size() && matches("^%[a-z]{2}[a-z_]*%$", word, true)) {
      sources.settings.warn(name, fmt::format("{} is no key{}", word, suggestion_for(word, known)));
    }
    text.remove_prefix(length);
  }
}

bool is_same_for_all_ranks(std::string_view text, const KeySources& sources) {
  while (!text.empty()) {
    const std::optional<Replacement> key = replace_key(text, sources);
    if (key && key->differs_by_rank) return false;
    text.remove_prefix(key ? key->length : 1);
  }
  return true;
}

}  // namespace ringside::rocprofsys
