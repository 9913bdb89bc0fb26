// The columns of the rows whose types the model uses too. As in records.h, they are append only.
#pragma once

#include <concepts>

#include "base/types/causal.h"
#include "base/types/digest.h"
#include "base/types/gpu_state.h"
#include "base/types/profile.h"
#include "base/types/python.h"
#include "base/types/setup.h"
#include "base/types/stacks.h"
#include "base/types/timing.h"
#include "base/types/totals.h"

namespace ringside {

template <class Row, class Type>
concept RowOf = std::same_as<std::remove_const_t<Row>, Type>;

// All other rows have a static `columns` member.
template <class Row, class Each>
auto columns(Row& row, Each&& each) -> decltype(Row::columns(row, each)) {
  Row::columns(row, each);
}

void columns(RowOf<CallSeries> auto& row, auto&& each) {
  auto& digest = row.digest;
  each(row.id.communicator, row.id.kind, row.id.peer, row.calls, digest.calls, digest.hashes,
       digest.codes.low, digest.codes.high, digest.squares.low, digest.squares.high,
       digest.moments.low, digest.moments.high);
}

void columns(RowOf<CallTotal> auto& row, auto&& each) {
  each(row.communicator, row.function, row.size_class, row.calls, row.bytes, row.total_wait,
       row.first_wait, row.longest_wait, row.uneven, row.first_serial, row.untimed_calls,
       row.untimed_wait);
}

void columns(RowOf<TrafficTotal> auto& row, auto&& each) {
  each(row.communicator, row.function, row.uneven, row.peer, row.bytes, row.bytes_received);
}

void columns(RowOf<SiteFrame> auto& row, auto&& each) {
  each(row.id, row.caller, row.language, row.function, row.file, row.line, row.module, row.address);
}

void columns(RowOf<StackSnapshot> auto& row, auto&& each) {
  each(row.request, row.taken, row.problem, row.is_idle, row.is_server, row.idle_until, row.work,
       row.worked_until, row.still_since, row.step_name, row.step, row.first_taken, row.has_moved,
       row.stays_blocked, row.gpu, row.gpu_busy);
}

void columns(RowOf<ThreadRecord> auto& row, auto&& each) {
  each(row.thread, row.pid, row.waiter, row.role, row.blocked_in, row.is_blocked, row.polls,
       row.woken_before, row.woken_after, row.lock_holder, row.own_id, row.computes,
       row.awaits_thread);
}

void columns(RowOf<CausalStatus> auto& row, auto&& each) {
  each(row.is_on, row.has_places, row.has_progress);
}

void columns(RowOf<CausalPlace> auto& row, auto&& each) {
  each(row.id, row.function, row.file, row.line, row.baseline_samples);
}

void columns(RowOf<CausalResult> auto& row, auto&& each) {
  each(row.serial, row.experiment, row.place, row.speedup_percent, row.duration, row.samples,
       row.point, row.visits, row.span);
}

void columns(RowOf<RaisedException> auto& row, auto&& each) {
  each(row.serial, row.first, row.last, row.count, row.line, row.is_uncaught, row.type,
       row.function, row.file, row.message);
}

void columns(RowOf<Pause> auto& row, auto&& each) {
  each(row.serial, row.began, row.ended, row.cause);
}

void columns(RowOf<PendingKernel> auto& row, auto&& each) {
  each(row.serial, row.neighbours, row.site, row.state, row.name);
}

void columns(RowOf<StackFrame> auto& row, auto&& each) {
  each(row.serial, row.thread, row.thread_name, row.language, row.function, row.file, row.line,
       row.module, row.offset, row.wait, row.peer);
}

void columns(RowOf<NodeFacts> auto& row, auto&& each) {
  each(row.fingerprint, row.topology, row.topology_file, row.problem, row.cores, row.is_virtual,
       row.peer_memory);
}

void columns(RowOf<NodeDevice> auto& row, auto&& each) {
  each(row.serial, row.kind, row.name, row.port, row.dev, row.near_cpus, row.redirected_at);
}

void columns(RowOf<ProcessSetup> auto& row, auto&& each) {
  each(row.has_read_files, row.user_file, row.user_settings, row.system_file, row.system_settings,
       row.has_seen_network, row.opened_rdma, row.sees_rdma_devices, row.loaded_verbs,
       row.network_plugin, row.cpus, row.cores);
}

void columns(RowOf<OwnTimeTotal> auto& row, auto&& each) {
  each(row.began, row.ended, row.serial, row.own.host, row.own.gpu, row.holes, row.own.unsure);
}

void columns(RowOf<Milestone> auto& row, auto&& each) {
  each(row.communicator, row.sequence, row.time, row.own.host, row.own.gpu, row.holes,
       row.own.unsure);
}

void columns(RowOf<CodePlace> auto& row, auto&& each) {
  each(row.id, row.language, row.function, row.file, row.line, row.module, row.build_id,
       row.offset);
}

}  // namespace ringside
