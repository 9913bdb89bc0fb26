#include "import/flight_recorder.h"

#include <fmt/format.h>

#include <set>

#include "base/text.h"
#include "import/scan.h"

namespace ringside::importer {
namespace {

// Finished calls before these are compared by their digest, which keeps large jobs small.
constexpr std::size_t kListedCalls = 128;

// No key says who wrote a dump. PyTorch puts the rank at the end of the file's name.
int rank_of_dump(const Path& path) {
  if (const int rank = rank_in_name(path.filename()); rank >= 0) return rank;
  for (const Path& part : {path.filename(), path.parent_path().filename()}) {
    const std::string& name = part.native();
    const std::size_t end = name.find_last_of("0123456789") + 1;
    if (end == 0) continue;
    const std::size_t begin = name.find_last_not_of("0123456789", end - 1) + 1;
    const int rank = parse_integer<int>(name.substr(begin, end - begin)).value_or(-1);
    if (is_rank(rank)) return rank;
  }
  throw std::runtime_error("its name does not end in its rank, as trace_3 does");
}

std::uint64_t elements_of(Value tensors) {
  std::uint64_t sum = 0;
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    const Value sizes = tensors.at(index);
    std::uint64_t product = 1;
    for (std::size_t axis = 0; axis < sizes.size(); ++axis) product *= sizes.at(axis).integer();
    sum += product;
  }
  return sum;
}

Nanoseconds time_in(Value entry, std::string_view key) {
  return plausible_time(entry[key].number());
}

class DumpReader {
 public:
  DumpReader(const Input& input, Value root, RankLists& lists)
      : input_(input), entries_(root["entries"]), configs_(root["pg_config"]), lists_(lists) {
    if (!entries_ || root["version"].text().empty()) {
      throw std::runtime_error("it is not a Flight Recorder dump with entries");
    }
    if (entries_.size() == 0 && configs_.size() == 0) {
      throw std::runtime_error("the Flight Recorder was off");
    }
    if (entries_.size() > 0 && !entries_.at(0)["collective_seq_id"]) {
      throw std::runtime_error("it is from a PyTorch before 2.4");
    }
    dump_.path = input.path();
    dump_.rank = rank_of_dump(input.path());
  }

  Dump read() && {
    if (entries_.at(0)["profiling_name"].text().starts_with("gloo")) dump_.library = &kGloo;
    dump_.is_whole = entries_.size() > 0 && entries_.at(0)["record_id"].integer() == 0 &&
                     entries_.at(entries_.size() - 1)["record_id"].integer() + 1 ==
                         static_cast<std::int64_t>(entries_.size());
    read_configs();
    for (std::size_t index = 0; index < entries_.size(); ++index) read_entry(index);
    settle_states();
    keep_latest();
    return std::move(dump_);
  }

 private:
  // What is needed of an entry beside its operation.
  struct Entry {
    std::size_t index = 0;
    Nanoseconds timeout = 0;
    bool is_retired = false;
    bool is_completed = false;
  };
  struct Progress {
    // The last entry's counters, and the sends and receives since the last other entry.
    std::optional<std::int64_t> collective_id;
    std::int64_t p2p_id = 0;
    std::vector<std::size_t> batch;
  };

  std::uint16_t join(std::string_view name, std::string_view description) {
    if (const auto known = indexes_.find(name); known != indexes_.end()) return known->second;
    const bool is_described = !description.empty() && description != "undefined";
    progress_.emplace_back();
    return indexes_[name] =
               dump_.data.join({.key = fmt::format("{} {}", dump_.library->name, name),
                                .name = ellipsized(is_described ? description : name, 100),
                                .library = dump_.library,
                                .is_world = description == "default_pg" || name == "0"});
  }

  void read_configs() {
    for (std::size_t index = 0; index < configs_.size(); ++index) {
      const RankList ranks = lists_.parse(configs_.at(index)["ranks"].text());
      if (!ranks) continue;
      dump_.world_size = std::max(dump_.world_size, std::ranges::max(*ranks) + 1);
      // Gloo's groups overwrite each other under an empty name.
      if (configs_.key_at(index).empty()) continue;
      if (std::ranges::find(*ranks, dump_.rank) == ranks->end()) {
        throw std::runtime_error(
            fmt::format("its name says rank {}, which is not in its groups", dump_.rank));
      }
      const std::uint16_t group = join(configs_.key_at(index), configs_.at(index)["desc"].text());
      dump_.data.groups[group].ranks = ranks;
    }
  }

  void describe(std::string_view name, Value entry, Operation& call) {
    const auto [known, is_new] = functions_.try_emplace(name);
    if (is_new) known->second = function_named(name.substr(name.rfind(':') + 1));
    call.function = known->second;
    call.datatype = datatype_named(entry["input_dtypes"].at(0).text());
    // An absent tensor has no type, or a made-up one.
    if (call.datatype == DataType::kUnknown || elements_of(entry["input_sizes"]) == 0) {
      call.datatype = datatype_named(entry["output_dtypes"].at(0).text());
    }
    set_size(call, elements_of(entry["input_sizes"]), elements_of(entry["output_sizes"]));
    if (is_point_to_point(call.function)) {
      call.detail = -1;
      const bool has_peer = scan(name, "->{}", call.peer) || scan(name, "<-{}", call.peer);
      if (has_peer && !is_rank(call.peer)) call.peer = -1;
    }
  }

  void read_entry(std::size_t index) {
    const Value entry = entries_.at(index);
    const Value group = entry["process_group"];
    const std::string_view name = entry["profiling_name"].text();
    Operation call{.membership = join(group.at(0).text(), group.at(1).text()),
                   .serial = index + 1,
                   .on_host = !dump_.library->uses_gpus,
                   .group = static_cast<std::uint32_t>(index + 1),
                   .called = std::max(time_in(entry, "time_created_ns"), kSecond),
                   .started = time_in(entry, "time_discovered_started_ns"),
                   .ended = time_in(entry, "time_discovered_completed_ns")};
    describe(name, entry, call);
    const Entry facts{index, plausible_duration(entry["timeout_ms"].number() * kMillisecond),
                      entry["retired"].integer() != 0, entry["state"].text() == "completed"};
    dump_.last_call = std::max(dump_.last_call, call.called);
    dump_.sees_starts = dump_.sees_starts || call.started != 0;

    Progress& progress = progress_[call.membership];
    const std::int64_t id = entry["collective_seq_id"].integer();
    const bool is_next = std::exchange(progress.collective_id, id).value_or(id) != id;
    const std::int64_t p2p_id = entry["p2p_seq_id"].integer();
    const bool is_p2p = is_point_to_point(call.function);
    // Lone sends that are still unfinished may come before a batch.
    if (std::exchange(progress.p2p_id, p2p_id) != p2p_id || is_next) progress.batch.clear();
    if (name.ends_with(":coalesced") &&
        (entry["is_p2p"].integer() != 0 || !progress.batch.empty())) {
      return end_batch(call, facts, std::exchange(progress.batch, {}));
    }
    if (is_p2p) {
      if (is_next) dump_.misnumbered.push_back(dump_.data.groups[call.membership].key);
      if (!facts.is_retired) progress.batch.push_back(calls_.size());
    } else if (id > 0 && id < kNever) {
      call.sequence = id;
      // Coalesced collectives share a number, and only their last entry has a state.
      if (!calls_.empty() && calls_.back().membership == call.membership &&
          calls_.back().sequence == call.sequence) {
        calls_.pop_back();
        facts_.pop_back();
      }
      dump_.data.groups[call.membership].collectives = id;
    }
    calls_.push_back(call);
    facts_.push_back(facts);
  }

  // The entries of a batch are never updated. One after them has the state of them all.
  void end_batch(const Operation& whole, const Entry& facts,
                 const std::vector<std::size_t>& batch) {
    for (const std::size_t index : batch) {
      calls_[index].group = whole.group;
      calls_[index].started = whole.started;
      calls_[index].ended = whole.ended;
      facts_[index] = {facts_[index].index, facts.timeout, facts.is_retired, facts.is_completed};
    }
  }

  Nanoseconds deadline_of(std::size_t index) const {
    return facts_[index].timeout > 0 ? calls_[index].called + facts_[index].timeout : kNever;
  }

  // An abort makes a stuck kernel end, and Gloo retires a call that has failed. Such calls get the
  // state kUnknown, which the other ranks' counts settle.
  void settle_states() {
    Nanoseconds deadline = kNever;
    Nanoseconds last_event = dump_.last_call;
    bool has_open_call = false;
    for (std::size_t index = 0; index < calls_.size(); ++index) {
      const bool is_open = !facts_[index].is_retired && !facts_[index].is_completed;
      has_open_call = has_open_call || is_open;
      if (is_open || calls_[index].ended >= deadline_of(index)) {
        deadline = std::min(deadline, deadline_of(index));
      }
      last_event = std::max(last_event, calls_[index].ended);
    }
    // Archives keep whole seconds, and some keep no times at all.
    const bool knows_time = input_.modified() + kSecond > last_event;
    const Nanoseconds written = knows_time ? std::max(input_.modified(), last_event) : kNever;
    for (std::size_t index = 0; index < calls_.size(); ++index) {
      Operation& call = calls_[index];
      const Entry& facts = facts_[index];
      if (facts.is_completed && call.ended < deadline) {
        const bool may_be_aborted = !facts.is_retired && call.ended - call.called > kShortestStall;
        call.state = may_be_aborted ? State::kUnknown : State::kDone;
      } else if (facts.is_retired && !facts.is_completed) {
        const bool may_have_failed = !has_open_call && written + kSecond >= deadline_of(index);
        call.state = may_have_failed ? State::kUnknown : State::kDone;
        call.wait = facts.timeout;
      } else {
        const bool is_started = call.started != 0 && call.started < deadline;
        call.state = dump_.sees_starts && !is_started ? State::kQueued : State::kRunning;
        call.evidence = dump_.sees_starts ? Evidence::kDeviceEvent : Evidence::kNoEnd;
        call.started = is_started ? call.started : 0;
        call.ended = 0;
        dump_.written = std::min(written, deadline) < kNever
                            ? std::max(std::min(written, deadline), dump_.last_call)
                            : last_event;
      }
    }
    dump_.data.process.sees_waits = true;
    dump_.data.process.reports_stall = deadline < kNever && written >= deadline;
  }

  void add_site(std::size_t index, Operation& call) {
    const Value frames = entries_.at(facts_[index].index)["frames"];
    for (std::size_t depth = 0; depth < frames.size(); ++depth) {
      const Value frame = frames.at(depth);
      const std::string_view file = frame["filename"].text();
      if (!file.ends_with(".py") || is_installed_code(file)) continue;
      const StackFrame own{.thread_name = "",
                           .language = Language::kPython,
                           .function = ellipsized(frame["name"].text(), 200),
                           .file = ellipsized(file, 1000),
                           .line = static_cast<std::int32_t>(frame["line"].integer()),
                           .module = ""};
      call.site = dump_.data.add_site({&own, 1});
      return;
    }
  }

  void keep_latest() {
    const std::size_t first_unfinished =
        std::ranges::find_if(calls_, &Operation::is_unfinished) - calls_.begin();
    const std::size_t first_listed = first_unfinished - std::min(first_unfinished, kListedCalls);
    dump_.is_whole = dump_.is_whole && first_listed == 0;
    for (std::size_t index = 0; index < calls_.size(); ++index) {
      Operation& call = calls_[index];
      Group& group = dump_.data.groups[call.membership];
      if (index >= first_listed) {
        add_site(index, call);
        dump_.data.calls.push_back(call);
      } else if (call.sequence != 0) {
        if (call.sequence != group.last_older + 1) group.older.clear();
        group.older.push_back(call.signature());
        group.last_older = call.sequence;
      }
    }
    for (Group& group : dump_.data.groups) group.older.shrink_to_fit();
  }

  const Input& input_;
  Value entries_;
  Value configs_;
  RankLists& lists_;
  Dump dump_;
  std::map<std::string_view, std::uint16_t> indexes_;
  std::map<std::string_view, Function> functions_;
  // By group.
  std::vector<Progress> progress_;
  // In the same order.
  std::vector<Operation> calls_;
  std::vector<Entry> facts_;
};

// A dump counts a rank's sends and receives over all its peers together. So they are numbered here
// by peer: from the first if every dump has that, and otherwise from the first unfinished one.
void number_by_peer(std::vector<Operation>& calls, bool from_first) {
  if (!from_first) {
    std::erase_if(calls, [](const Operation& call) {
      return is_point_to_point(call.function) && !call.is_unfinished();
    });
  }
  std::map<std::uint64_t, std::uint64_t> counts;
  for (Operation& call : calls) {
    if (!is_point_to_point(call.function) || call.peer < 0) continue;
    call.sequence = ++counts[call.series().packed()];
    if (from_first) continue;
    // A small send may end before its receive does, so these need not be partners.
    call.count = 0;
    call.datatype = DataType::kUnknown;
  }
}

void merge_dump(Dump dump, const std::set<std::string>& misnumbered, RankData& rank) {
  const auto first_group = static_cast<std::uint16_t>(rank.groups.size());
  const auto first_site = static_cast<std::uint16_t>(rank.process.sites.size());
  for (Operation& call : dump.data.calls) {
    if (!is_point_to_point(call.function) &&
        misnumbered.contains(dump.data.groups[call.membership].key)) {
      call.sequence = 0;
    }
    call.membership += first_group;
    if (call.site != 0) call.site += first_site;
  }
  for (Group& group : dump.data.groups) {
    if (!group.collectives && dump.is_whole) group.collectives = 0;
    if (misnumbered.contains(group.key)) group.collectives.reset();
    rank.groups.push_back(std::move(group));
  }
  for (SiteFrame& site : dump.data.process.sites) {
    site.id += first_site;
    rank.process.sites.put(std::move(site));
  }
  const auto middle =
      rank.calls.insert(rank.calls.end(), dump.data.calls.begin(), dump.data.calls.end());
  std::ranges::inplace_merge(rank.calls, middle, {}, &Operation::called);
  rank.process.sees_waits = true;
  rank.process.reports_stall |= dump.data.process.reports_stall;
  if (dump.is_whole) rank.lists_all_groups_of = dump.library;
}

}  // namespace

RankList RankLists::parse(std::string_view text) {
  const std::lock_guard lock(mutex_);
  if (const auto known = known_.find(text); known != known_.end()) return known->second;
  std::vector<int> ranks;
  for (const std::string_view item : split(text.substr(text.find('[') + 1), ',')) {
    if (int rank = 0; convert_field(item, rank) && is_rank(rank)) ranks.push_back(rank);
  }
  const bool are_distinct = std::set(ranks.begin(), ranks.end()).size() == ranks.size();
  return known_[std::string(text)] = !ranks.empty() && are_distinct
                                         ? std::make_shared<const std::vector<int>>(ranks)
                                         : nullptr;
}

Dump read_dump(const Input& input, Value root, RankLists& lists) {
  return DumpReader(input, root, lists).read();
}

void add_dumps(std::vector<Dump> dumps, JobData& job) {
  const auto owner = [](const Dump& dump) { return std::pair(dump.rank, dump.library->uses_gpus); };
  // Only the pickle has the calls' stacks.
  std::ranges::sort(dumps, std::greater(), [&](const Dump& dump) {
    return std::tuple(owner(dump), dump.last_call, dump.data.process.sites.size());
  });
  const auto have_one_owner = [&](const Dump& one, const Dump& next) {
    return owner(one) == owner(next);
  };
  dumps.erase(std::unique(dumps.begin(), dumps.end(), have_one_owner), dumps.end());
  const bool are_whole = std::ranges::all_of(dumps, &Dump::is_whole);
  std::set<std::string> misnumbered;
  for (const Dump& dump : dumps) {
    misnumbered.insert(dump.misnumbered.begin(), dump.misnumbered.end());
  }
  for (Dump& dump : dumps) {
    job.written = std::max({job.written, dump.written, dump.last_call});
    number_by_peer(dump.data.calls, are_whole);
    RankData& rank = job.ranks[dump.rank];
    merge_dump(std::move(dump), misnumbered, rank);
  }
}

}  // namespace ringside::importer
