#include "agent/rings/process_tree.h"

#include <algorithm>

namespace ringside {
namespace {

// A job that runs for weeks may start helpers all the time.
constexpr std::size_t kEndedProcessesKept = 512;

}  // namespace

void ProcessTree::note_ends(Table<TreeRecord>& table) {
  for (auto entry = living_.begin(); entry != living_.end();) {
    TreeRecord& record = *table.find(entry->second.serial);
    ProcessHandle& handle = entry->second.handle;
    handle.refresh();
    if (!handle.may_have_ended() || !handle.has_ended()) {
      if (!handle.name().empty()) record.name = handle.name();
      ++entry;
      continue;
    }
    record.ended = monotonic_now();
    record.wait_status = handle.wait_status();
    entry = living_.erase(entry);
  }
  std::size_t ended = table.size() - living_.size();
  table.erase_if([&](const TreeRecord& record) {
    const bool dropped = record.ended != 0 && ended > kEndedProcessesKept;
    ended -= dropped ? 1 : 0;
    return dropped;
  });
}

bool ProcessTree::adopt_if_descendant(pid_t pid, Table<TreeRecord>& table) {
  if (living_.contains(pid)) return true;
  if (std::ranges::binary_search(listed_, pid) || pid == getpid() || pid == root_ ||
      !seen_.insert(pid).second) {
    return false;
  }
  const std::optional<ProcessStatus> status = read_process_status(pid);
  // Once the root has gone, its pid may be somebody else's.
  const bool child_of_root = status && status->parent == root_ && getppid() == root_;
  if (!status || (!child_of_root && !adopt_if_descendant(status->parent, table))) return false;
  adopt(pid, *status, table);
  return true;
}

void ProcessTree::adopt(pid_t pid, const ProcessStatus& status, Table<TreeRecord>& table) {
  table.put({++last_serial_, pid, status.parent, status.name, monotonic_now()});
  living_.emplace(pid, Living{last_serial_, ProcessHandle(pid)});
}

void ProcessTree::follow(pid_t pid, const ProcessStatus& status, Table<TreeRecord>& table) {
  if (living_.contains(pid)) return;
  adopt(pid, status, table);
  // An earlier scan may have taken its descendants for strangers.
  listed_.clear();
}

bool ProcessTree::scan(Table<TreeRecord>& table) {
  const std::uint64_t known = last_serial_;
  // Listing a node's processes is expensive, and on a busy node hardly any start.
  if (forks_.needs_check(last_pid_file_.read())) {
    std::vector<pid_t> pids = list_processes();
    for (const pid_t pid : pids) adopt_if_descendant(pid, table);
    listed_ = std::move(pids);
    seen_.clear();
  }
  note_ends(table);
  return last_serial_ != known;
}

bool ProcessTree::may_have_shrunk() const {
  return std::ranges::any_of(living_,
                             [](const auto& each) { return each.second.handle.may_have_ended(); });
}

EnvironmentRange ProcessTree::environment_of(pid_t pid) const {
  const auto entry = living_.find(pid);
  return entry != living_.end() ? entry->second.handle.environment() : EnvironmentRange();
}

void ProcessTree::note_collected(pid_t pid, int wait_status, Table<TreeRecord>& table) {
  const Nanoseconds now = monotonic_now();
  const auto entry = living_.find(pid);
  TreeRecord* record = entry != living_.end() ? table.find(entry->second.serial) : nullptr;
  for (TreeRecord& ended : table) {
    if (record == nullptr && ended.pid == pid && now - ended.ended < kSecond) record = &ended;
  }
  if (record == nullptr) record = &table.put({++last_serial_, pid, root_, "", now});
  if (record->ended == 0) record->ended = now;
  record->wait_status = wait_status;
  if (entry != living_.end()) living_.erase(entry);
}

void ProcessTree::send_signal(int number) {
  for (auto& [pid, living] : living_) living.handle.send_signal(number);
}

}  // namespace ringside
