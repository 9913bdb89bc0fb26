#include "import/py_spy.h"

#include <fmt/format.h>

#include <set>

#include "base/text.h"
#include "base/types/frames.h"
#include "import/scan.h"

namespace ringside::importer {
namespace {

constexpr std::size_t kMostSpiedFrames = 4096;

// The main thread has the process's id, whatever py-spy could find out.
std::int32_t add_thread(SpiedProcess& process, std::int64_t id, std::string_view name,
                        bool is_idle) {
  const bool is_main = name == "MainThread" || id == process.pid;
  const auto made_up = static_cast<std::int32_t>(-1 - process.threads.size());
  const auto own = id > 0 && id < INT32_MAX ? static_cast<std::int32_t>(id) : made_up;
  if (process.threads.size() >= kMostSpiedFrames) return 0;
  return process.threads
      .put({.thread = is_main ? process.pid : own, .is_blocked = static_cast<Flag>(is_idle)})
      .thread;
}

void add_frame(SpiedProcess& process, std::int32_t thread, std::string_view thread_name,
               std::string_view function, std::string_view file, int line) {
  if (process.frames.size() >= kMostSpiedFrames) return;
  const bool is_python = file.ends_with(".py") || file.starts_with('<');
  // py-spy leaves out the folder that a package is installed in.
  const std::string path =
      (file.starts_with("torch/") ? "/site-packages/" : "") + ellipsized(file, 500);
  process.frames.put({static_cast<std::uint32_t>(process.frames.size()), thread,
                      ellipsized(thread_name, 64),
                      is_python ? Language::kPython : Language::kNative, ellipsized(function, 200),
                      is_python ? path : "", line, is_python ? "" : "/" + path});
}

void note_argument(SpiedProcess& process, std::string_view name, std::string_view value) {
  if (process.frames.empty() || (name != "src" && name != "dst")) return;
  std::prev(process.frames.end())->peer = parse_integer<int>(value).value_or(-1);
}

// With --native the two languages alternate, and the model has each together.
Table<StackFrame> sorted_by_language(const Table<StackFrame>& frames) {
  std::vector<StackFrame> list(frames.begin(), frames.end());
  std::ranges::stable_sort(
      list, {}, [](const StackFrame& frame) { return std::pair(frame.thread, frame.language); });
  Table<StackFrame> sorted;
  for (StackFrame& frame : list) {
    frame.serial = static_cast<std::uint32_t>(sorted.size());
    sorted.put(std::move(frame));
  }
  return sorted;
}

// Launchers, their ranks' DataLoader workers and helpers are dumped along with the ranks.
bool is_no_rank(const SpiedProcess& process) {
  const auto main = frames_of_thread(process.frames, process.pid, Language::kPython);
  return main.empty() ||
         mentions(main, &StackFrame::file,
                  {"distributed/launcher/", "_utils/worker.py", "resource_tracker.py",
                   "compile_worker/", "launcher/launch.py"}) ||
         (main.size() > 1 && std::ranges::any_of(main, [](const StackFrame& frame) {
            return frame.function == "join" && frame.file.ends_with("multiprocessing/spawn.py");
          }));
}

}  // namespace

bool PySpyReader::read(std::string_view line) {
  std::string_view id;
  std::string_view state;
  const std::size_t indent = line.find_first_not_of(' ');
  if (trim(line).empty() || line.starts_with("Python v") ||
      scan(line, "Parent Process {}:", process_.parent)) {
    return true;
  }
  if (line.starts_with("Thread ") && scan(line, "Thread {} ({})", id, state)) {
    std::string_view name;
    scan(line, "): \"{}\"", name);
    thread_name_ = name;
    thread_ =
        add_thread(process_, parse_integer<std::int64_t>(id).value_or(0), name, state == "idle");
    return true;
  }
  if (indent == 0 || thread_ == 0) return false;
  const std::string_view text = trim(line);
  const std::size_t bracket = text.rfind(" (");
  if (indent <= 4 && bracket != std::string_view::npos && text.ends_with(')')) {
    const std::string_view place = text.substr(bracket + 2, text.size() - bracket - 3);
    const std::size_t colon = place.rfind(':');
    const std::optional<int> number = parse_integer<int>(place.substr(colon + 1));
    add_frame(process_, thread_, thread_name_, text.substr(0, bracket),
              number ? place.substr(0, colon) : place, number.value_or(0));
  } else if (std::string_view name, value; scan(line, "            {}: {}", name, value)) {
    note_argument(process_, name, value);
  }
  return true;
}

SpiedProcess read_py_spy_json(Value threads, int rank) {
  SpiedProcess process{rank, static_cast<std::int32_t>(threads.at(0)["pid"].integer())};
  for (std::size_t index = 0; index < threads.size(); ++index) {
    const Value thread = threads.at(index);
    const std::string_view name = thread["thread_name"].text();
    const std::int32_t id = add_thread(process, thread["os_thread_id"].integer(), name,
                                       thread["active"].integer() == 0);
    const Value frames = thread["frames"];
    for (std::size_t depth = 0; depth < frames.size(); ++depth) {
      const Value frame = frames.at(depth);
      add_frame(process, id, name, frame["name"].text(), frame["filename"].text(),
                static_cast<int>(frame["line"].integer()));
      const Value locals = frame["locals"];
      for (std::size_t each = 0; each < locals.size(); ++each) {
        note_argument(process, locals.at(each)["name"].text(), locals.at(each)["repr"].text());
      }
    }
  }
  return process;
}

void add_spied_processes(std::vector<SpiedProcess> processes, JobData& job) {
  std::multimap<std::int32_t, int> known;
  for (const auto& [number, rank] : job.ranks) known.emplace(rank.process.pid, number);
  std::set<int> labelled;
  for (SpiedProcess& each : processes) each.frames = sorted_by_language(each.frames);
  std::erase_if(processes, is_no_rank);
  for (SpiedProcess& each : processes) {
    if (known.count(each.pid) == 1) each.rank = known.find(each.pid)->second;
    labelled.insert(each.rank);
  }
  // Launchers start a node's ranks in their order.
  if (labelled == std::set{-1} && job.ranks.empty()) {
    std::map<std::int32_t, int> by_pid;
    for (const SpiedProcess& each : processes) by_pid[each.pid] = 0;
    int next = 0;
    for (auto& [pid, rank] : by_pid) rank = next++;
    for (SpiedProcess& each : processes) each.rank = by_pid[each.pid];
    job.notes.emplace_back(
        "py-spy does not print ranks, so they are numbered in the order of their pids; a file "
        "named rank5.txt is taken for rank 5");
  }
  std::size_t unplaced = 0;
  for (SpiedProcess& each : processes) {
    if (each.rank < 0) {
      ++unplaced;
      continue;
    }
    Process& process = job.ranks[each.rank].process;
    process.pid = each.pid;
    process.frames = std::move(each.frames);
    process.threads = std::move(each.threads);
  }
  if (unplaced > 0) {
    job.notes.push_back(fmt::format("no rank is known for {}; name each file as rank5.txt",
                                    counted(unplaced, "py-spy dump")));
  }
}

}  // namespace ringside::importer
