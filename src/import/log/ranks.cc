#include "import/log/ranks.h"

#include "import/log/labels.h"

namespace ringside::importer {
namespace {

// A value that several clues must agree on.
class Agreed {
 public:
  void add(int value) { value_ = !std::exchange(is_set_, true) || value_ == value ? value : -1; }
  bool is_set() const { return is_set_; }
  // -1 without a clue, or if they differ.
  int get() const { return value_; }

 private:
  int value_ = -1;
  bool is_set_ = false;
};

class Identifier {
 public:
  explicit Identifier(const std::vector<Log>& logs) : logs_(logs) {
    for (const Log& log : logs) {
      launchers_.insert(log.launchers.begin(), log.launchers.end());
      for (const auto& [key, writer] : log.writers) note_writer(writer);
      for (const Exit& exit : log.exits) note_exit(exit);
    }
    tasks_are_ranks_ = tasks_are_ranks_ && launchers_.empty();
    for (const auto& [text, stream] : streams_) {
      if (stream.pid.is_set() && stream.pid.get() < 0 && stream.has_task) tasks_are_ranks_ = false;
    }
    find_world_communicator();
  }

  LoggedJob run() {
    LoggedJob job;
    for (const Log& log : logs_) {
      job.hides_ranks = job.hides_ranks || log.is_filtered;
      job.has_caught_error = job.has_caught_error || log.has_caught_error;
      for (const auto& [key, writer] : log.writers) {
        const int rank = rank_of(writer);
        if (rank < 0) {
          job.other_writers.push_back(&writer);
          continue;
        }
        job.ranks[rank].writers.push_back(&writer);
        job.ranks[rank].logs.insert(&log);
        job.hides_ranks = job.hides_ranks || (writer.is_ambiguous && rank_by_marks(writer) < 0);
        if (writer.pid != 0) by_pid_[writer.pid].add(rank);
      }
    }
    for (const Log& log : logs_) add_exits(log, job);
    // A rank's own file is its output even if it has no line that matters.
    for (const Log& log : logs_) {
      const Label label = label_of_file(log.path);
      const auto rank =
          job.ranks.find(label.task >= 0 ? label.task : rank_of_local(label.local_rank));
      if (rank != job.ranks.end()) rank->second.logs.insert(&log);
    }
    return job;
  }

 private:
  struct Stream {
    Agreed rank;
    Agreed pid;
    bool has_task = false;
  };

  void note_writer(const Writer& writer) {
    const Label& label = writer.label;
    Stream& stream = streams_[label.text];
    stream.has_task = label.task >= 0;
    if (writer.rank >= 0) stream.rank.add(writer.rank);
    if (writer.pid != 0) stream.pid.add(writer.pid);
    if (label.task >= 0 && writer.rank >= 0 && label.task != writer.rank) tasks_are_ranks_ = false;
    if (label.local_rank >= 0) {
      if (writer.rank >= 0) note_local_rank(label.local_rank, writer.rank);
      labels_by_local_rank_[label.local_rank].insert(label.text);
    }
    least_size_ = std::max(least_size_, writer.rank + 1);
  }

  void note_local_rank(int local_rank, int rank) {
    if (local_rank != rank) has_several_nodes_ = true;
  }

  void note_exit(const Exit& exit) {
    last_task_ = std::max(last_task_, exit.task);
    if (exit.rank < 0) return;
    note_local_rank(exit.local_rank, exit.rank);
    by_launcher_pid_[{exit.label, exit.pid}].add(exit.rank);
    by_pid_[exit.pid].add(exit.rank);
    first_ranks_[exit.label].add(exit.rank - std::clamp(exit.local_rank, 0, exit.rank));
    least_size_ = std::max(least_size_, exit.rank + 1);
  }

  // The largest communicator has all ranks, unless some process is in another of its size instead.
  // Of a job that was restarted, the first one is taken.
  void find_world_communicator() {
    std::set<std::uint64_t> first_ones;
    for (const Log& log : logs_) {
      for (const auto& [key, writer] : log.writers) {
        for (const auto& [address, each] : writer.communicators) {
          if (each.size > world_size_) first_ones.clear();
          world_size_ = std::max(world_size_, each.size);
          if (each.size == world_size_ && each.id == writer.first_communicator) {
            first_ones.insert(each.id);
          }
        }
      }
    }
    if (world_size_ < least_size_ || (first_ones.size() > 1 && world_size_ != least_size_)) {
      world_size_ = 0;
    }
  }

  int rank_of_local(int local_rank) const {
    const auto labels = labels_by_local_rank_.find(local_rank);
    const bool is_one_node = !has_several_nodes_ && launchers_.size() <= 1 &&
                             (labels == labels_by_local_rank_.end() || labels->second.size() == 1);
    return is_one_node && is_rank(local_rank) ? local_rank : -1;
  }

  int rank_by_marks(const Writer& writer) const {
    if (writer.rank >= 0) return writer.rank;
    const Label& label = writer.label;
    const Stream& stream = streams_.at(label.text);
    const bool is_one_process =
        label.local_rank >= 0 || label.pid != 0 || (label.task >= 0 && tasks_are_ranks_);
    if (is_one_process && stream.rank.get() >= 0) return stream.rank.get();
    if (label.local_rank < 0 && label.task >= 0 && tasks_are_ranks_) return label.task;
    const auto known = by_pid_.find(writer.pid != 0 ? writer.pid : label.pid);
    if (known != by_pid_.end() && !has_several_nodes_) return known->second.get();
    return -1;
  }

  int rank_of(const Writer& writer) const {
    if (const int rank = rank_by_marks(writer); rank >= 0) return rank;
    Agreed number;
    for (const auto& [address, each] : writer.communicators) {
      if (each.size == world_size_) number.add(each.number);
    }
    if (number.get() >= 0) return number.get();
    if (writer.number >= 0) return writer.number;
    return rank_of_local(writer.label.local_rank);
  }

  int rank_of(const Exit& exit) const {
    if (exit.rank >= 0) return exit.rank;
    // Where a task is a whole node, the ranks outnumber the tasks.
    if (exit.task >= 0) {
      const bool are_as_many =
          last_task_ + 1 >= std::max(least_size_, world_size_) ||
          std::ranges::any_of(streams_, [](const auto& each) { return each.second.has_task; });
      return tasks_are_ranks_ && are_as_many && is_rank(exit.task) ? exit.task : -1;
    }
    const auto known = by_launcher_pid_.find({exit.label, exit.pid});
    if (known != by_launcher_pid_.end()) return known->second.get();
    if (const auto first = first_ranks_.find(exit.label);
        first != first_ranks_.end() && is_rank(exit.local_rank) && first->second.get() >= 0) {
      const int rank = first->second.get() + exit.local_rank;
      return is_rank(rank) ? rank : -1;
    }
    if (const auto seen = by_pid_.find(exit.pid); seen != by_pid_.end()) return seen->second.get();
    return rank_of_local(exit.local_rank);
  }

  void add_exits(const Log& log, LoggedJob& job) const {
    // By launcher: the processes that it ended, and does not list with their ranks.
    std::map<std::string_view, std::vector<const Exit*>> unlisted;
    std::map<std::string_view, std::set<int>> listed;
    for (const Exit& exit : log.exits) {
      if (const int rank = rank_of(exit); rank >= 0) {
        add_exit(exit, job.ranks[rank]);
        listed[exit.label].insert(rank);
      } else if (exit.was_told && exit.pid != 0 && exit.wait_status == kUnknownStatus) {
        unlisted[exit.label].push_back(&exit);
      } else {
        job.other_exits.push_back(&exit);
      }
    }
    // It ends them in the order of their ranks. So on one node they are the ranks that it has not
    // listed, unless some had ended by themselves, which leaves too few.
    for (const auto& [label, exits] : unlisted) {
      const std::set<int>& known = listed[label];
      const int size = static_cast<int>(exits.size() + known.size());
      if (has_several_nodes_ || launchers_.size() > 1 || job.ranks.empty() ||
          job.ranks.rbegin()->first >= size) {
        continue;
      }
      auto next = exits.begin();
      for (int rank = 0; rank < size; ++rank) {
        if (!known.contains(rank)) add_exit(**next++, job.ranks[rank]);
      }
    }
  }

  // After a restart, the first process of the rank counts.
  static void add_exit(const Exit& exit, LoggedRank& rank) {
    Exit& all = rank.exit ? *rank.exit : rank.exit.emplace(exit);
    if (all.pid != exit.pid) return;
    if (all.host.empty()) all.host = exit.host;
    if (all.wait_status == kUnknownStatus) all.wait_status = exit.wait_status;
    all.out_of_memory = all.out_of_memory || exit.out_of_memory;
  }

  const std::vector<Log>& logs_;
  std::map<std::string_view, Stream> streams_;
  std::set<std::string_view> launchers_;
  std::map<int, std::set<std::string_view>> labels_by_local_rank_;
  std::map<std::pair<std::string_view, std::int32_t>, Agreed> by_launcher_pid_;
  std::map<std::int32_t, Agreed> by_pid_;
  // By the label of a launcher: the world rank of its local rank 0.
  std::map<std::string_view, Agreed> first_ranks_;
  bool tasks_are_ranks_ = true;
  bool has_several_nodes_ = false;
  int last_task_ = -1;
  int least_size_ = 0;
  // Of the communicator whose numbers are world ranks; or 0.
  int world_size_ = 0;
};

}  // namespace

LoggedJob identify_writers(const std::vector<Log>& logs) { return Identifier(logs).run(); }

MemberRanks members_in(const LoggedJob& logged) {
  MemberRanks members;
  for (const auto& [number, rank] : logged.ranks) {
    for (const Writer* writer : rank.writers) {
      for (const auto& [address, each] : writer->communicators) {
        if (each.id != 0) members[{each.id, each.number}] = number;
      }
    }
  }
  return members;
}

}  // namespace ringside::importer
