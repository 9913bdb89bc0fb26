#include "report/profile/rocpd_schema.h"

#include <algorithm>

#include "base/machine.h"
#include "base/text.h"

namespace ringside {
namespace {

struct RocpdTable {
  const char* name;
  // Those after `id` and `guid`: NAME for an integer, NAME>TABLE for a row's id, or NAME:TYPE.
  const char* columns;
};

constexpr auto kRocpdTables = std::to_array<RocpdTable>({
    {"string", "string:TEXT"},
    {"info_node",
     "hash machine_id:TEXT system_name:TEXT hostname:TEXT release:TEXT version:TEXT "
     "hardware_name:TEXT domain_name:TEXT"},
    {"info_process",
     "nid>info_node ppid pid init fini start end command:TEXT environment:JSONB extdata:JSONB"},
    {"info_thread", "nid>info_node ppid pid>info_process tid name:TEXT start end extdata:JSONB"},
    {"info_agent",
     "nid>info_node pid>info_process type:TEXT absolute_index logical_index type_index uuid "
     "name:TEXT model_name:TEXT vendor_name:TEXT product_name:TEXT user_name:TEXT extdata:JSONB"},
    {"info_queue", "nid>info_node pid>info_process name:TEXT extdata:JSONB"},
    {"info_stream", "nid>info_node pid>info_process name:TEXT extdata:JSONB"},
    {"info_pmc",
     "nid>info_node pid>info_process agent_id>info_agent target_arch:TEXT event_code instance_id "
     "name:TEXT symbol:TEXT description:TEXT long_description:TEXT component:TEXT units:TEXT "
     "value_type:TEXT block:TEXT expression:TEXT is_constant is_derived extdata:JSONB"},
    {"info_code_object",
     "nid>info_node pid>info_process agent_id>info_agent uri:TEXT load_base load_size load_delta "
     "storage_type:TEXT extdata:JSONB"},
    {"info_kernel_symbol",
     "nid>info_node pid>info_process code_object_id>info_code_object kernel_name:TEXT "
     "display_name:TEXT kernel_object kernarg_segment_size kernarg_segment_alignment "
     "group_segment_size private_segment_size sgpr_count arch_vgpr_count accum_vgpr_count "
     "extdata:JSONB"},
    {"track", "nid>info_node pid>info_process tid>info_thread name_id>string extdata:JSONB"},
    {"event",
     "category_id>string stack_id parent_stack_id correlation_id call_stack:JSONB line_info:JSONB "
     "extdata:JSONB"},
    {"arg", "event_id>event position type:TEXT name:TEXT value:TEXT extdata:JSONB"},
    {"pmc_event", "event_id>event pmc_id>info_pmc value:REAL extdata:JSONB"},
    {"region",
     "nid>info_node pid>info_process tid>info_thread start end name_id>string event_id>event "
     "extdata:JSONB"},
    {"sample", "track_id>track timestamp event_id>event extdata:JSONB"},
    {"kernel_dispatch",
     "nid>info_node pid>info_process tid>info_thread agent_id>info_agent "
     "kernel_id>info_kernel_symbol dispatch_id queue_id>info_queue stream_id>info_stream start end "
     "private_segment_size group_segment_size workgroup_size_x workgroup_size_y workgroup_size_z "
     "grid_size_x grid_size_y grid_size_z region_name_id>string event_id>event extdata:JSONB"},
    {"memory_copy",
     "nid>info_node pid>info_process tid>info_thread start end name_id>string "
     "dst_agent_id>info_agent dst_address src_agent_id>info_agent src_address size "
     "queue_id>info_queue stream_id>info_stream region_name_id>string event_id>event "
     "extdata:JSONB"},
    {"memory_allocate",
     "nid>info_node pid>info_process tid>info_thread agent_id>info_agent type:TEXT level:TEXT "
     "start "
     "end address size queue_id>info_queue stream_id>info_stream event_id>event extdata:JSONB"},
});

// What Ringside does not record is 0 or empty, since AMD's tools do arithmetic on it.
std::string define_rocpd_column(std::string_view column) {
  const std::size_t end = std::min(column.find_first_of(":>"), column.size());
  const std::string_view rest = column.substr(end);
  return fmt::format(
      "\"{}\" {}", column.substr(0, end),
      rest.empty() ? "INTEGER DEFAULT 0"
      : rest[0] == '>'
          ? fmt::format("INTEGER REFERENCES rocpd_{} (id)", rest.substr(1))
          : fmt::format("{} DEFAULT '{}'", rest.substr(1), rest == ":JSONB" ? "{}" : ""));
}

// AMD's tools make their own views. These are the ones that its manual queries with plain SQLite.
// Ids are unique only with the guid, once files have been merged.
std::string define_rocpd_views() {
  const auto text = [](std::string_view id) {
    return fmt::format("(SELECT string FROM rocpd_string WHERE id = {} AND guid = x.guid)", id);
  };
  const auto join = [](std::string_view table, char alias, std::string_view id) {
    return fmt::format(" LEFT JOIN rocpd_{0} {1} ON {1}.id = {2} AND {1}.guid = x.guid", table,
                       alias, id);
  };
  const auto of_events = [&](const char* view, const char* table, const std::string& columns,
                             const std::string& joins = "") {
    return fmt::format(
        "CREATE VIEW {} AS SELECT x.id, x.guid, {} AS category, x.nid, p.pid, t.tid, x.start, "
        "x.end, "
        "x.end - x.start AS duration, e.stack_id, e.parent_stack_id, e.correlation_id AS corr_id, "
        "{} "
        "FROM rocpd_{} x{}{}{}{};",
        view, text("e.category_id"), columns, table, join("event", 'e', "x.event_id"),
        join("info_process", 'p', "x.pid"), join("info_thread", 't', "x.tid"), joins);
  };
  const auto of_totals = [](const char* view, const char* rows) {
    return fmt::format(
        "CREATE VIEW {0} AS SELECT name, COUNT(*) AS total_calls, SUM(duration) / 1e3 AS "
        "total_duration, AVG(duration) / 1e3 AS average, 1e2 * SUM(duration) / (SELECT "
        "SUM(duration) FROM {1}) AS percentage FROM {1} GROUP BY name ORDER BY 3 DESC;",
        view, rows);
  };
  const std::string name = text("x.name_id") + " AS name";
  const std::string agent = "a.absolute_index AS agent_abs_index, a.type AS agent_type";
  return "CREATE VIEW processes AS SELECT x.nid, n.machine_id, n.hostname, x.guid, x.ppid, x.pid, "
         "x.init, x.start, x.end, x.fini, x.command FROM rocpd_info_process x" +
         join("info_node", 'n', "x.nid") +
         "; CREATE VIEW threads AS SELECT x.nid, n.machine_id, n.hostname, x.guid, x.ppid, p.pid, "
         "x.tid, x.start, x.end, x.name FROM rocpd_info_thread x" +
         join("info_node", 'n', "x.nid") + join("info_process", 'p', "x.pid") +
         "; CREATE VIEW region_args AS SELECT x.id, x.guid, x.nid, p.pid, a.type, a.name, a.value "
         "FROM rocpd_region x JOIN rocpd_arg a USING (event_id, guid)" +
         join("info_process", 'p', "x.pid") + "; CREATE VIEW samples AS SELECT x.id, x.guid, " +
         text("e.category_id") + " AS category, " + text("k.name_id") +
         " AS name, k.nid, p.pid, t.tid, x.timestamp, x.event_id FROM rocpd_sample x" +
         join("event", 'e', "x.event_id") + join("track", 'k', "x.track_id") +
         join("info_process", 'p', "k.pid") + join("info_thread", 't', "k.tid") +
         " WHERE k.tid IS NOT NULL; CREATE VIEW pmc_info AS SELECT x.id, x.guid, x.nid, x.pid, "
         "a.absolute_index AS agent_abs_index, x.is_constant, x.is_derived, x.name, x.description, "
         "x.block, x.expression FROM rocpd_info_pmc x" +
         join("info_agent", 'a', "x.agent_id") + ";" +
         of_events("regions", "region",
                   name + ", x.event_id, e.extdata, e.call_stack, e.line_info") +
         of_events("kernels", "kernel_dispatch",
                   "k.display_name AS name, x.kernel_id, x.dispatch_id, x.stream_id, x.queue_id, "
                   "s.name AS stream, q.name AS queue, " +
                       agent,
                   join("info_kernel_symbol", 'k', "x.kernel_id") +
                       join("info_stream", 's', "x.stream_id") +
                       join("info_queue", 'q', "x.queue_id") +
                       join("info_agent", 'a', "x.agent_id")) +
         of_events("memory_copies", "memory_copy", name + ", x.size, x.stream_id, x.queue_id") +
         of_events("memory_allocations", "memory_allocate",
                   "x.type, x.level, x.address, x.size, " + agent,
                   join("info_agent", 'a', "x.agent_id")) +
         of_totals("top_kernels", "kernels") +
         of_totals("top",
                   "(SELECT name, duration FROM kernels UNION ALL SELECT name, duration FROM "
                   "memory_copies UNION ALL SELECT name, duration FROM regions)");
}

}  // namespace

RocpdSchema::RocpdSchema(Database& database) : database_(database) {
  const std::string digits = fmt::format("{:016x}{:016x}", random_id(), random_id());
  const std::string guid =
      fmt::format("{}-{}-{}-{}-{}", digits.substr(0, 8), digits.substr(8, 4), digits.substr(12, 4),
                  digits.substr(16, 4), digits.substr(20));
  suffix_ = "_" + guid;
  std::ranges::replace(suffix_, '-', '_');
  std::string script = fmt::format(
      "CREATE TABLE rocpd_metadata (id INTEGER PRIMARY KEY, tag TEXT, value TEXT);"
      "INSERT INTO rocpd_metadata (tag, value) VALUES ('schema_version', '3.0.0'), "
      "('schema_version_major', '3'), ('schema_version_minor', '0'), ('schema_version_patch', "
      "'0'), "
      "('schema_creation_time', CURRENT_TIMESTAMP), ('uuid', '{}'), ('guid', '{}');",
      suffix_, guid);
  for (const auto& [name, columns] : kRocpdTables) {
    script += fmt::format("CREATE TABLE rocpd_{} (id INTEGER PRIMARY KEY, guid TEXT DEFAULT '{}'",
                          name, guid);
    for (const std::string_view column : split(columns, ' ')) {
      script += ", " + define_rocpd_column(column);
    }
    script += ");";
  }
  database.execute(script.c_str());
}

void RocpdSchema::finish() {
  // Renaming a table changes the references to it, so no view is made before the last.
  std::string renames;
  std::string views;
  const auto add = [&](const char* name) {
    renames += fmt::format("ALTER TABLE rocpd_{0} RENAME TO rocpd_{0}{1};", name, suffix_);
    views += fmt::format("CREATE VIEW rocpd_{0} AS SELECT * FROM rocpd_{0}{1};", name, suffix_);
  };
  add("metadata");
  for (const RocpdTable& table : kRocpdTables) add(table.name);
  database_.execute((renames + views + define_rocpd_views()).c_str());
}

}  // namespace ringside
