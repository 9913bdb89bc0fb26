// A timeline as the database of AMD's profilers, with the categories of rocprofiler-systems.
#include "base/machine.h"
#include "report/json_values.h"
#include "report/profile/api_names.h"
#include "report/profile/exports.h"
#include "report/profile/rocpd_schema.h"

namespace ringside {
namespace {

const char* rocpd_category(Category category) {
  switch (category) {
    case Category::kRegions: return "user";
    case Category::kRoctx: return "rocm_marker_api";
    case Category::kFunctions: return "host";
    case Category::kOpenMp: return "rocm_ompt_api";
    case Category::kLocks: return "pthread";
    default: return name_of(category);
  }
}

// The schema has no flows: a call and the work that it caused have the same stack id.
std::uint64_t stack_id_of(const TimelineGpuActivity& done) {
  constexpr int kProcessShift = 40;
  const std::uint64_t correlation = done.activity.correlation;
  return correlation != 0 ? std::uint64_t{done.process.id} << kProcessShift | correlation : 0;
}

class RocpdWriter : public TimelineSink {
 public:
  RocpdWriter(Database& database, Nanoseconds origin) : database_(database), origin_(origin) {
    database.execute(
        "CREATE TEMP TABLE launches (stack_id INTEGER PRIMARY KEY ON CONFLICT IGNORE, tid)");
  }

  // Names and ends are final only after the replay.
  void finish(const Timeline& timeline) {
    for (const TimelineSeries& series : timeline.series) describe(series, timeline);
    for (const auto& [id, process] : processes_) {
      const Nanoseconds start = origin_ + process->started;
      const Nanoseconds end = origin_ + process->ended.value_or(timeline.end);
      const pid_t parent = process->parent != nullptr ? process->parent->pid : 0;
      database_.insert(
          "rocpd_info_process (id, nid, ppid, pid, init, start, fini, end, command, extdata)", id,
          node(process->host), parent, process->pid, start, start, end, end, process->name,
          json_text({{"rank", or_null(process->rank)}}, -1));
      for (auto each = threads_.lower_bound({id, 0});
           each != threads_.end() && each->first.first == id; ++each) {
        const Thread& thread = each->second;
        database_.insert("rocpd_info_thread (id, nid, ppid, pid, tid, name, start, end)", thread.id,
                         thread.node, parent, id, each->first.second,
                         thread.name.empty() ? process->name : thread.name, start, end);
      }
    }
    // Work can come before its call, so it gets the calling thread only now.
    for (const char* table : {"kernel_dispatch", "memory_copy", "memory_allocate"}) {
      database_.execute(
          fmt::format("UPDATE rocpd_{0} SET tid = COALESCE((SELECT launches.tid FROM rocpd_event "
                      "JOIN launches USING (stack_id) WHERE id = event_id), tid)",
                      table)
              .c_str());
    }
  }

 private:
  struct Thread {
    std::size_t id = 0;
    std::uint32_t process = 0;
    std::uint32_t node = 0;
    std::string name = {};
    StackPath path = {};
    std::vector<std::pair<const CodeFrame*, Nanoseconds>> visits = {};
    Nanoseconds sampled_until = 0;
  };
  struct Span {
    std::string_view name;
    const char* category;
    Nanoseconds begin;
    Nanoseconds end;
    std::uint64_t stack_id = 0;
    std::uint64_t parent_stack_id = 0;
  };

  std::uint32_t text(std::string_view words) {
    const auto [id, is_new] = texts_.intern(words);
    if (is_new) database_.insert("rocpd_string (id, string)", id, texts_[id]);
    return id;
  }

  std::uint32_t node(const std::string& host) {
    const auto [id, is_new] = hosts_.intern(host);
    if (is_new) {
      database_.insert("rocpd_info_node (id, hash, machine_id, hostname, system_name)", id,
                       std::hash<std::string>()(host) >> 1, host, host, "Linux");
    }
    return id;
  }

  std::uint32_t process_id(const TimelineProcess& process) {
    processes_.emplace(process.id, &process);
    return process.id;
  }

  // The schema wants a thread for everything, so what has none goes to the main thread.
  Thread& thread_of(const TimelineProcess& process, std::int32_t tid = 0) {
    const std::pair key(process.id, tid > 0 ? tid : process.pid);
    if (const auto known = threads_.find(key); known != threads_.end()) return known->second;
    const Thread thread{threads_.size() + 1, process_id(process), node(process.host)};
    return threads_[key] = thread;
  }
  Thread& thread_of(const TimelineThread& thread) { return thread_of(*thread.process, thread.tid); }

  // The CPU, for an empty bus id. A node's GPUs are numbered in the order of their first use.
  std::uint32_t agent(const TimelineProcess& process, std::string_view bus_id) {
    const auto [id, is_new] = agents_.intern(process.id, text(bus_id));
    if (!is_new) return id;
    const std::uint32_t index = bus_id.empty() ? 0 : gpus_[process.host].intern(bus_id).id;
    const std::string name = bus_id.empty() ? "CPU" : fmt::format("GPU {}", bus_id);
    database_.insert(
        "rocpd_info_agent (id, nid, pid, type, absolute_index, logical_index, type_index, name, "
        "product_name)",
        id, node(process.host), process_id(process), name.substr(0, 3), index, index,
        std::max(index, 1U) - 1, name, name);
    return id;
  }

  // A stream stands for its queue too, which is not recorded apart.
  std::uint32_t stream(const Thread& thread, std::uint32_t agent_id, std::uint64_t number) {
    const auto [id, is_new] = streams_.intern(agent_id, number);
    if (!is_new) return id;
    for (const char* table :
         {"rocpd_info_stream (id, nid, pid, name)", "rocpd_info_queue (id, nid, pid, name)"}) {
      database_.insert(table, id, thread.node, thread.process, fmt::format("Stream {}", number));
    }
    return id;
  }

  std::uint32_t kernel(const Thread& thread, std::uint32_t agent_id, std::string_view name) {
    const auto [id, is_new] = kernels_.intern(agent_id, text(name));
    if (!is_new) return id;
    if (code_objects_.insert(agent_id).second) {
      database_.insert("rocpd_info_code_object (id, nid, pid, agent_id, storage_type)", agent_id,
                       thread.node, thread.process, agent_id, "MEMORY");
    }
    database_.insert(
        "rocpd_info_kernel_symbol (id, nid, pid, code_object_id, kernel_name, display_name)", id,
        thread.node, thread.process, agent_id, name, name);
    return id;
  }

  std::uint64_t add_event(const char* category, std::uint64_t stack_id = 0,
                          std::uint64_t parent_stack_id = 0) {
    database_.insert("rocpd_event (id, category_id, stack_id, parent_stack_id)", ++last_event_,
                     text(category), stack_id, parent_stack_id);
    return last_event_;
  }

  void add_span(const Thread& thread, const Span& span, Ending ending = Ending::kEnded,
                std::span<const Annotation> annotations = {}) {
    const std::uint64_t event = add_event(span.category, span.stack_id, span.parent_stack_id);
    database_.insert("rocpd_region (nid, pid, tid, start, end, name_id, event_id)", thread.node,
                     thread.process, thread.id, origin_ + span.begin, origin_ + span.end,
                     text(span.name), event);
    int position = 0;
    const auto add_argument = [&](const Annotation& annotation) {
      const auto as_text = [](const auto& value) { return fmt::format("{}", value); };
      database_.insert("rocpd_arg (event_id, position, type, name, value)", event, position++,
                       std::array{"string", "int64_t", "double"}[annotation.value.index()],
                       annotation.key, std::visit(as_text, annotation.value));
    };
    for (const Annotation& annotation : annotations) add_argument(annotation);
    if (ending != Ending::kEnded) add_argument({"state", name_of(ending)});
  }

  void end_region(const TimelineThread& thread, std::span<const TimelineRegion> open,
                  std::size_t index, Nanoseconds time, Ending ending) override {
    const TimelineRegion& region = open[index];
    add_span(thread_of(thread),
             {region.name, rocpd_category(region.category), region.begin, time, region.id,
              index > 0 ? open[index - 1].id : 0},
             ending, region.annotations);
  }

  void add_range(const TimelineProcess& process, const TimelineRegion& range, Nanoseconds end,
                 Ending ending) override {
    add_span(thread_of(process),
             {range.name, rocpd_category(range.category), range.begin, end, range.id}, ending);
  }

  // An instant has its name from its track.
  void add_mark(const TimelineThread& marker, const TimelineMark& mark) override {
    const Thread& thread = thread_of(marker);
    const auto [track, is_new] = tracks_.intern(thread.id, text(mark.name));
    if (is_new) {
      database_.insert("rocpd_track (id, nid, pid, tid, name_id)", track, thread.node,
                       thread.process, thread.id, text(mark.name));
    }
    add_instant(track, mark.time, rocpd_category(mark.category));
  }

  std::uint64_t add_instant(std::uint32_t track, Nanoseconds time, const char* category) {
    const std::uint64_t event = add_event(category);
    database_.insert("rocpd_sample (track_id, timestamp, event_id)", track, origin_ + time, event);
    return event;
  }

  void move_to(Thread& thread, const CallStack* stack, Nanoseconds time) {
    const auto leave = [&] {
      const auto [frame, began] = thread.visits.back();
      add_span(thread, {frame->label, "timer_sampling", began, time});
      thread.visits.pop_back();
    };
    thread.path.move_to(stack, leave,
                        [&](const CodeFrame& frame) { thread.visits.emplace_back(&frame, time); });
  }

  // As in rocprofiler-systems, a sampled function is a region for as long as samples have it.
  void add_sample(const TimelineThread& sampled, const StackSample& sample) override {
    Thread& thread = thread_of(sampled);
    if (sample.end <= thread.sampled_until) return;
    const bool follows =
        !thread.visits.empty() && sample.begin - thread.sampled_until < kShortestSampleGap;
    if (!follows) move_to(thread, nullptr, thread.sampled_until);
    move_to(thread, sample.stack, follows ? thread.sampled_until : sample.begin);
    thread.sampled_until = sample.end;
  }

  std::uint32_t track_of(const TimelineSeries& series) { return tracks_.intern(0, series.id).id; }

  void add_point(const TimelineSeries& series, Nanoseconds time, double value) override {
    const char* category = series.device != nullptr   ? "amd_smi"
                           : series.thread != nullptr ? "thread_hardware_counter"
                           : series.is_polled         ? "process_sampling"
                                                      : "user";
    database_.insert("rocpd_pmc_event (event_id, pmc_id, value)",
                     add_instant(track_of(series), time, category), series.id, value);
  }

  // The schema wants a process for each series, so a node's go to its first.
  void describe(const TimelineSeries& series, const Timeline& timeline) {
    const TimelineProcess* process = series.process;
    for (const TimelineProcess& other : timeline.processes) {
      if (process == nullptr && other.host == series.host) process = &other;
    }
    const auto id = process != nullptr ? process_id(*process) : kNull;
    const std::string bus_id = series.device != nullptr ? series.device->bus_id : "";
    database_.insert(
        "rocpd_info_pmc (id, nid, pid, agent_id, target_arch, name, symbol, description, units, "
        "value_type)",
        series.id, node(series.host), id, process != nullptr ? agent(*process, bus_id) : kNull,
        bus_id.empty() ? "CPU" : "GPU", series.name, series.name, series.name, name_of(series.unit),
        series.is_total ? "ACCUM" : "ABS");
    database_.insert(
        "rocpd_track (id, nid, pid, tid, name_id)", track_of(series), node(series.host), id,
        series.thread != nullptr ? thread_of(*series.thread).id : kNull, text(series.name));
  }

  void add_gpu_activity(const TimelineGpuActivity& done) override {
    using enum gpu::ActivityKind;
    const gpu::Activity& activity = done.activity;
    const Thread& thread = thread_of(done.process, done.thread != nullptr ? done.thread->tid : 0);
    const std::uint64_t stack_id = stack_id_of(done);
    if (activity.kind == kCall) {
      if (stack_id != 0) database_.insert("launches", stack_id, thread.id);
      return add_span(thread, {done.name, "rocm_hip_api", activity.begin, activity.end, stack_id},
                      done.ending);
    }
    const Nanoseconds start = origin_ + activity.begin;
    const Nanoseconds end = origin_ + activity.end;
    const auto agent_with = [&](gpu::Memory memory) {
      const auto bus_id = gpu::bus_id_text(activity.device);
      return agent(done.process, memory == gpu::Memory::kHost ? "" : text_of(bus_id));
    };
    if (gpu::changes_memory(activity.kind)) {
      return database_.insert(
          "rocpd_memory_allocate (nid, pid, tid, agent_id, type, level, start, end, address, size, "
          "event_id)",
          thread.node, thread.process, thread.id, agent_with(activity.to),
          activity.kind == kRelease ? "FREE" : "ALLOC", "REAL", start, end, activity.address,
          activity.bytes, add_event("rocm_memory_allocate", stack_id));
    }
    const std::uint32_t device = agent_with(gpu::Memory::kDevice);
    const std::uint32_t queue = stream(thread, device, activity.stream);
    if (activity.kind == kKernel) {
      return database_.insert(
          "rocpd_kernel_dispatch (nid, pid, tid, agent_id, kernel_id, dispatch_id, queue_id, "
          "stream_id, start, end, region_name_id, event_id)",
          thread.node, thread.process, thread.id, device, kernel(thread, device, done.name),
          ++last_dispatch_, queue, queue, start, end, text(""),
          add_event("rocm_kernel_dispatch", stack_id));
    }
    database_.insert(
        "rocpd_memory_copy (nid, pid, tid, start, end, name_id, dst_agent_id, src_agent_id, size, "
        "queue_id, stream_id, region_name_id, event_id)",
        thread.node, thread.process, thread.id, start, end, text(done.name),
        agent_with(activity.to), agent_with(activity.from), activity.bytes, queue, queue, text(""),
        add_event("rocm_memory_copy", stack_id));
  }

  bool wants_communication() const override { return true; }

  void add_call(const Communication<Operation>& call) override {
    const Operation& operation = call.item;
    std::vector<Annotation> details = {{"communicator", valid_utf8(call.communicator.name)},
                                       {"bytes", static_cast<std::int64_t>(operation.bytes())}};
    if (is_point_to_point(operation.function) || has_root(operation.function)) {
      details.push_back({"peer", std::int64_t{operation.peer}});
    }
    const char* category = is_of_mpi(call)                  ? "mpi"
                           : call.member.library->uses_gpus ? "rocm_rccl_api"
                                                            : name_of(Category::kCollectives);
    add_span(thread_of(call.process, operation.thread),
             {api_name(call), category, call.begin, call.end}, call.ending, details);
  }

  void add_api_call(const TimelineApiCall& call) override {
    const std::string name = valid_utf8(call.item.name);
    const char* category = name.starts_with("MPI_")   ? "mpi"
                           : name.starts_with("nccl") ? "rocm_rccl_api"
                                                      : name_of(Category::kApi);
    add_span(thread_of(call.process, call.item.thread), {name, category, call.begin, call.end},
             call.ending);
  }

  void finish_thread(const TimelineThread& finished) override {
    Thread& thread = thread_of(finished);
    thread.name = finished.name;
    move_to(thread, nullptr, thread.sampled_until);
  }

  void finish_process(const TimelineProcess& process) override {
    thread_of(process);
    agent(process, "");
  }

  Database& database_;
  Nanoseconds origin_;
  TextInterner texts_;
  TextInterner hosts_;
  std::map<std::string, TextInterner> gpus_;
  std::map<std::uint32_t, const TimelineProcess*> processes_;
  // By the process's id and the tid.
  std::map<std::pair<std::uint32_t, std::int32_t>, Thread> threads_;
  PairInterner agents_;
  PairInterner streams_;
  PairInterner kernels_;
  PairInterner tracks_;
  std::set<std::uint32_t> code_objects_;
  std::uint64_t last_event_ = 0;
  std::uint64_t last_dispatch_ = 0;
};

}  // namespace

Notes write_rocpd(const Selection& selection, const Path& path) {
  Database database(path);
  RocpdSchema schema(database);
  RocpdWriter writer(database, selection.origin);
  Timeline timeline(selection, writer);
  timeline.replay();
  writer.finish(timeline);
  schema.finish();
  database.commit();
  return timeline.notes;
}

}  // namespace ringside
