#include "agent/stalls/board.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>

#include "base/text.h"
#include "storage/recording.h"

namespace ringside {
namespace {

constexpr std::string_view kStacksPrefix = "stacks-";
constexpr std::string_view kKillPrefix = "kill-";
constexpr std::string_view kRunningPrefix = "running-";
constexpr std::string_view kLeftPrefix = "left-";
constexpr std::string_view kClaimPrefix = "claim-";
constexpr std::string_view kWithdrawnSuffix = ".withdrawn";
// An object store's mount may upload an empty file only some time after it is closed.
constexpr std::string_view kLeastContent = "\n";
constexpr Nanoseconds kLeaseTerm = 10 * kSecond;
constexpr Nanoseconds kRenewalPeriod = 250 * kMillisecond;
constexpr Nanoseconds kLeaseLifetime = 1500 * kMillisecond;
// Longer than it takes for a silent process to stop counting as running.
constexpr Nanoseconds kLongestSilence = 3500 * kMillisecond;

enum class Creation : std::uint8_t { kCreated, kExists, kFailed };

Creation create_file(const Path& path, std::string_view content) {
  // Another agent may remove an empty folder between the two steps.
  for (int tries = 0; tries < 3; ++tries) {
    mkdir(path.parent_path().c_str(), 0700);
    if (write_private_file(path, content)) return Creation::kCreated;
    if (errno == EEXIST) return Creation::kExists;
  }
  return Creation::kFailed;
}

bool overwrite(const Path& path, std::string_view content) {
  Descriptor file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  return file && write_all(file.get(), content) && file.close();
}

std::string hexadecimal(std::uint64_t id) { return fmt::format("{:016x}", id); }

std::vector<std::string> candidates_in(const Path& election) {
  const std::vector<std::string> names = list_directory(election);
  std::vector<std::string> candidates;
  std::ranges::copy_if(names, std::back_inserter(candidates), [&](const std::string& name) {
    return !name.ends_with(kWithdrawnSuffix) &&
           !std::ranges::binary_search(names, name + std::string(kWithdrawnSuffix));
  });
  return candidates;
}

// Whoever finds no candidate becomes one, and waits for the files of those that found none either.
// The lowest name wins. Only an upload that is far slower than ours can make a second winner.
// If the recording cannot be written, everybody wins.
bool win_election(const Path& election, bool waits = true) {
  constexpr Nanoseconds kShortestWait = 300 * kMillisecond;
  constexpr Nanoseconds kLongestWait = 2 * kSecond;
  // The same agent wins all elections that have the same candidates.
  static const std::string own_name = hexadecimal(random_id());
  const Nanoseconds began = monotonic_now();
  mkdir(election.parent_path().c_str(), 0700);
  mkdir(election.c_str(), 0700);
  std::vector<std::string> candidates = candidates_in(election);
  if (candidates.empty()) {
    const Path own = election / fmt::format("{}-{}", own_name, hexadecimal(random_id()));
    if (create_file(own, kLeastContent) == Creation::kFailed || !waits) return true;
    sleep_for(std::clamp(2 * (monotonic_now() - began), kShortestWait, kLongestWait));
    candidates = candidates_in(election);
  }
  return candidates.empty() || candidates[0].starts_with(own_name);
}

// The colon keeps the line from being empty.
std::string id_line(const std::vector<std::uint64_t>& ids) {
  std::string line = ":";
  for (const std::uint64_t id : ids) line += " " + hexadecimal(id);
  return line + "\n";
}

std::vector<std::uint64_t> parse_id_line(std::string_view line) {
  std::vector<std::uint64_t> ids;
  for (const std::string_view word : split(line, ' ')) {
    if (const auto id = parse_integer<std::uint64_t>(word, 16)) ids.push_back(*id);
  }
  return ids;
}

}  // namespace

Path Board::entry(std::string_view prefix, std::uint64_t id) const {
  return recording_ / "board" / fmt::format("{}{}", prefix, hexadecimal(id));
}

Path Board::path_of(const Request& request) const {
  return entry(request.kind == Request::Kind::kKill ? kKillPrefix : kStacksPrefix, request.id);
}

bool Board::post(const Request& request) const {
  return create_file(path_of(request), id_line(request.communicators) + id_line(request.urgent)) ==
         Creation::kCreated;
}

void Board::withdraw(const Request& request) const { unlink(path_of(request).c_str()); }

std::vector<Request> Board::new_requests(std::set<std::string>& seen) const {
  std::vector<Request> requests;
  std::set<std::string> present;
  for (const std::string& name : list_directory(recording_ / "board")) {
    const bool kill = name.starts_with(kKillPrefix);
    if (!kill && !name.starts_with(kStacksPrefix)) continue;
    if (!seen.contains(name)) {
      const std::string content = read_text(recording_ / "board" / name);
      const std::vector<std::string_view> lines = split(content, '\n');
      if (lines.size() != 2 || !content.ends_with('\n')) continue;  // It is still being written.
      requests.push_back(
          {kill ? Request::Kind::kKill : Request::Kind::kStacks,
           parse_integer<std::uint64_t>(name.substr(name.find('-') + 1), 16).value_or(0),
           parse_id_line(lines[0]), parse_id_line(lines[1])});
    }
    present.insert(name);
  }
  // A listing can fail for a moment, and an old request to kill must never look new.
  std::erase_if(seen, [&](const std::string& name) {
    return name.starts_with(kStacksPrefix) && !present.contains(name);
  });
  seen.merge(present);
  return requests;
}

bool Board::claim_verdict(std::uint64_t id) const {
  if (!is_object_store(recording_)) {
    return create_file(recording_ / kVerdictsName / hexadecimal(id), "") != Creation::kExists;
  }
  // A verdict's further findings have the same candidates as its first, so they need no wait.
  const bool is_further = last_claim_won_ != 0 && monotonic_now() - last_claim_won_ < kSecond;
  if (!win_election(entry(kClaimPrefix, id), !is_further)) return false;
  last_claim_won_ = monotonic_now();
  return true;
}

void Board::unclaim_verdict(std::uint64_t id) const {
  const Path election = entry(kClaimPrefix, id);
  for (const std::string& name : candidates_in(election)) {
    create_file(election / (name + std::string(kWithdrawnSuffix)), kLeastContent);
  }
  unlink((recording_ / kVerdictsName / hexadecimal(id)).c_str());
}

void Board::keep_verdict(std::uint64_t id, std::string_view text) const {
  const Path path = recording_ / kVerdictsName / hexadecimal(id);
  const bool is_kept = is_object_store(recording_) ? create_file(path, text) != Creation::kFailed
                                                   : overwrite(path, text);
  // If even the claim could not be written, the saver has said so.
  if (!is_kept && errno != ENOENT) {
    tell_user(fmt::format("cannot write {}: {}", path.string(), std::strerror(errno)));
  }
}

std::optional<Path> Board::kept_verdicts() const {
  const Path folder = recording_ / kVerdictsName;
  return list_directory(folder).empty() ? std::nullopt : std::optional(folder);
}

void Board::join(std::uint64_t job, const std::string& agent) const {
  mkdir((recording_ / "board").c_str(), 0700);
  create_file(entry(kRunningPrefix, job) / agent, is_object_store(recording_) ? kLeastContent : "");
}

bool Board::leave(std::uint64_t job, const std::string& agent) const {
  const Path running = entry(kRunningPrefix, job);
  if (!is_object_store(recording_)) {
    return unlink((running / agent).c_str()) != 0 || rmdir(running.c_str()) == 0;
  }
  const Path left = entry(kLeftPrefix, job);
  return create_file(left / agent, kLeastContent) == Creation::kFailed ||
         std::ranges::includes(list_directory(left), list_directory(running));
}

bool Board::rest_has_vanished(std::uint64_t job, const std::string& agent, Nanoseconds extra_lag,
                              bool may_wait) const {
  const Nanoseconds began = monotonic_now();
  const Nanoseconds own_write = time_of_last_state(recording_ / agent);
  bool any = false;
  const Path left = entry(kLeftPrefix, job);
  const std::vector<std::string> known_to_have_left = list_directory(left);
  // There may be thousands of agents, and the first usually settles the question.
  std::error_code none_left;
  for (const auto& running :
       std::filesystem::directory_iterator(entry(kRunningPrefix, job), none_left)) {
    const std::string name = running.path().filename();
    if (std::ranges::binary_search(known_to_have_left, name)) continue;
    const Path folder = recording_ / name;
    const Nanoseconds last_write = time_of_last_state(folder);
    while (own_write - last_write + monotonic_now() - began < kLongestSilence + extra_lag) {
      if (!may_wait) return false;
      sleep_for(20 * kMillisecond);
      // An agent that leaves after us makes this check itself.
      if (access(running.path().c_str(), F_OK) != 0 || access((left / name).c_str(), F_OK) == 0 ||
          time_of_last_state(folder) != last_write) {
        return false;
      }
    }
    any = true;
  }
  return any;
}

Path Board::lease_path(std::uint64_t job) const { return entry("judge-", job); }

void Board::tidy() const { rmdir((recording_ / "board").c_str()); }

void Lease::watch(const Path& path) {
  // Nodes' clocks differ, so only a change in the content shows that the holder lives.
  std::optional<std::string> content = read_file(path);
  if (content != seen_ || !content) seen_since_ = monotonic_now();
  seen_ = std::move(content);
}

// Nodes whose clocks differ by a whole term may each have a holder.
bool Lease::hold_by_election(const Path& path) {
  // The holder enters each election half a term before the others, so it wins unless it is gone.
  const std::int64_t term = (epoch_now() - (is_held() ? 0 : kLeaseTerm / 2)) / kLeaseTerm;
  if (term > term_) {
    const Path election = path / std::to_string(term);
    const bool has_won = win_election(election);
    release();
    if (has_won) held_ = election;
    term_ = term;
  }
  return is_held();
}

bool Lease::acquire_or_renew(const Path& path) {
  if (is_object_store(path.parent_path().parent_path())) return hold_by_election(path);
  const Nanoseconds now = monotonic_now();
  if (held_ != path) {
    release();
    watch(path);
    if (seen_ && now - seen_since_ < kLeaseLifetime) return false;
    if (seen_) unlink(path.c_str());
    if (create_file(path, "") == Creation::kExists) return false;
    held_ = path;
  }
  if (now - renewed_ >= kRenewalPeriod) {
    overwrite(path, hexadecimal(random_id()));
    renewed_ = now;
  }
  return true;
}

void Lease::release() {
  if (!held_.empty()) remove_tree(std::exchange(held_, {}));
  term_ = 0;
}

}  // namespace ringside
