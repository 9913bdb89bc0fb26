#include "import/ras.h"

#include <set>

#include "base/text.h"
#include "import/scan.h"

namespace ringside::importer {

namespace {

constexpr std::size_t kMostRasCommunicators = 65536;

// "has launched up to operation 6" or "have not launched any operations"
std::optional<std::uint64_t> launched_in(std::string_view line) {
  std::uint64_t count = 0;
  if (scan(line, "launched up to operation {}", count) || has(line, "not launched any")) {
    return std::min<std::uint64_t>(count, kNever);
  }
  return std::nullopt;
}

RasReport::Communicator read_ras_communicator(Value entry, std::uint64_t& launches) {
  std::string_view hash = entry["hash"].text();
  scan(hash, "0x{}", hash);
  RasReport::Communicator communicator{
      parse_integer<std::uint64_t>(hash, 16).value_or(0),
      static_cast<int>(std::clamp<std::int64_t>(entry["size"].integer(), 0, kLargestJob))};
  std::map<Function, RasReport::Counts> by_function;
  for (const std::string_view list : {"ranks", "missing_ranks"}) {
    for (std::size_t index = 0; index < entry[list].size(); ++index) {
      const Value member = entry[list].at(index);
      if (member["rank"].integer() < 0 || member["rank"].integer() >= communicator.size) continue;
      const auto number = static_cast<int>(member["rank"].integer());
      communicator.processes[number] = {ellipsized(member["host"].text(), 100),
                                        static_cast<std::int32_t>(member["pid"].integer())};
      if (list != "ranks") communicator.missing.push_back(number);
      for (const std::string_view key : {"init_state", "async_error"}) {
        // ncclInProgress is no error.
        constexpr int kInProgress = 7;
        if (const auto error = member["status"][key].integer();
            error != 0 && error != kInProgress) {
          communicator.errors.push_back(
              {number, error > 0 && error < kInProgress ? static_cast<int>(error) : 0});
        }
      }
      communicator.is_being_closed |= member["status"]["destroy_flag"].integer() != 0 &&
                                      member["status"]["abort_flag"].integer() == 0;
      const Value counts = member["collective_counts"];
      for (std::size_t each = 0; each < counts.size(); ++each) {
        const Function function = function_named(counts.key_at(each));
        by_function[function].function = function;
        launches += by_function[function].listed[number] =
            std::clamp(counts.at(each).integer(), {}, kNever);
      }
    }
  }
  for (auto& [function, counts] : by_function) {
    const auto differ = [](const auto& one, const auto& next) { return one.second != next.second; };
    if (std::ranges::adjacent_find(counts.listed, differ) != counts.listed.end()) {
      communicator.counts.push_back(std::move(counts));
    }
  }
  return communicator;
}

}  // namespace

// The last row of numbers in the summary ends with all GPUs.
void RasReader::read_table_row(std::string_view line) {
  const std::vector<std::string_view> cells = split(line, ' ');
  const std::optional<int> first = parse_integer<int>(cells.front());
  if (first && is_in_summary_) {
    report_.gpus = parse_integer<int>(cells.back()).value_or(0);
  } else if (first && cells.size() == 8 && sizes_.size() < kMostRasCommunicators) {
    sizes_[*first] = std::clamp(parse_integer<int>(cells[4]).value_or(0), 0, kLargestJob);
  }
}

void RasReader::read_member(std::string_view line, RasReport::Communicator& communicator) {
  int number = 0;
  if (!scan(line, "Rank {} ", number) || number < 0 || number >= communicator.size) return;
  std::int32_t pid = 0;
  if (std::string_view node; scan(line, "managed by process {} on node {}", pid, node)) {
    communicator.processes[number] = {ellipsized(trim(node), 100), pid};
  }
  if (std::string_view error; scan(line, " reported {} --", error)) {
    if (communicator.errors.size() < kMostRasCommunicators) {
      const auto index = std::ranges::find(kRasErrors, trim(error)) - kRasErrors.begin();
      communicator.errors.push_back({number, static_cast<int>(index % kRasErrors.size())});
    }
  } else if (topic_ == Topic::kMissing) {
    if (std::ssize(communicator.missing) < communicator.size) {
      communicator.missing.push_back(number);
    }
  } else if (topic_ == Topic::kCounts) {
    RasReport::Counts& counts = communicator.counts.back();
    if (const std::optional<std::uint64_t> own = launched_in(line)) {
      counts.listed[number] = *own;
    } else if (count_of_set_) {
      counts.listed[number] = *count_of_set_;
      if (!std::exchange(is_set_listed_, true)) counts.unlisted.pop_back();
    }
  }
}

bool RasReader::read(std::string_view line) {
  constexpr std::size_t kMostSets = 64;
  const std::string_view text = trim(line);
  int row = 0;
  std::string_view word;
  std::string_view hash;
  std::vector<RasReport::Communicator>& communicators = report_.communicators;
  if (text.empty() || text.starts_with("==")) return true;
  report_.launches += launched_in(text).value_or(0);
  if (text.starts_with("Communicators...")) {
    is_in_summary_ = false;
  } else if (text.starts_with('#') && scan(text, "#{}-{} ({})", row, word, hash)) {
    if (communicators.size() >= kMostRasCommunicators) return false;
    communicators.push_back({parse_integer<std::uint64_t>(hash, 16).value_or(0),
                             sizes_.contains(row) ? sizes_[row] : 0});
    topic_ = text.ends_with("INCOMPLETE") ? Topic::kMissing : Topic::kOther;
  } else if (communicators.empty()) {
    read_table_row(text);
    return line.starts_with(' ') ||
           has_any(text, {"(total)", "Group ", "Errors", "Warnings", "INCOMPLETE", "DEAD",
                          "TIMEOUT", "The outlier", "No communicator"});
  } else if (scan(text, "have different {} operation counts", word)) {
    if (communicators.back().counts.size() >= kMostSets) return false;
    communicators.back().counts.push_back({function_named(word)});
    topic_ = Topic::kCounts;
    count_of_set_.reset();
  } else if (text.starts_with("Rank ")) {
    read_member(text, communicators.back());
  } else if (const std::optional<std::uint64_t> count = launched_in(text);
             count && topic_ == Topic::kCounts) {
    if (communicators.back().counts.back().unlisted.size() >= kMostSets) return false;
    communicators.back().counts.back().unlisted.push_back(*count);
    count_of_set_ = count;
    is_set_listed_ = false;
  } else if (has(text, "different status")) {
    topic_ = Topic::kOther;
  } else {
    return line.starts_with(' ') || text == "Warnings" || text == "TIMEOUT";
  }
  return true;
}

RasReport read_ras_json(Input& input) {
  constexpr std::size_t kLargestReport = 1 << 30;
  std::string text = input.read_all(kLargestReport);
  // NCCL 2.28 leaves out the comma before the status of a rank that is missing.
  constexpr std::string_view kKey = "\"status\"";
  for (std::size_t at = 1; (at = text.find(kKey, at)) != text.npos; at += kKey.size()) {
    const std::size_t last = text.find_last_not_of(" \r\n", at - 1);
    if (last < at - 1 && std::isdigit(static_cast<unsigned char>(text[last])) != 0) {
      text[last + 1] = ',';
    }
  }
  const Document document = read_json(text);
  const Value root = document.root();
  RasReport report;
  std::set<std::tuple<std::string_view, std::int64_t, std::int64_t>> gpus;
  const Value entries = root["communicators"];
  for (std::size_t index = 0; index < std::min(entries.size(), kMostRasCommunicators); ++index) {
    report.communicators.push_back(read_ras_communicator(entries.at(index), report.launches));
    for (const std::string_view list : {"ranks", "missing_ranks"}) {
      const Value members = entries.at(index)[list];
      for (std::size_t each = 0; each < members.size(); ++each) {
        const Value member = members.at(each);
        gpus.emplace(member["host"].text(), member["pid"].integer(), member["cuda_dev"].integer());
      }
    }
  }
  report.gpus = static_cast<int>(gpus.size());
  return report;
}

}  // namespace ringside::importer
