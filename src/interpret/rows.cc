#include "interpret/rows.h"

#include <csignal>

#include "interpret/mpi/mpi.h"
#include "interpret/nccl/nccl.h"
#include "interpret/torch/torch.h"
#include "storage/window.h"

namespace ringside {

namespace {

Membership membership_of(const CommunicatorRecord& row, const ProcessLog& log) {
  Membership membership{.index = row.index,
                        .id = log.id_in_job(row),
                        .number = row.rank,
                        .size = row.size,
                        .name = std::string(text_of(row.name)),
                        .communicator_kind = row.kind,
                        .created = row.created,
                        .closed = row.closed,
                        .thread = row.thread,
                        .bus_id = std::string(text_of(row.bus_id)),
                        .nodes = row.nodes,
                        .lacks_sequences = row.lanes_incomplete != 0};
  if (row.reported_by == ReportedBy::kMpi) {
    membership.library = &mpi::kLibrary;
  } else if (row.reported_by == ReportedBy::kTorch) {
    membership.library = &torch::kGloo;
  } else {
    nccl::describe_membership(row, log, membership);
  }
  return membership;
}

BlockingCall blocking_call_of(const ApiRecord& row, const ProcessLog& log) {
  // A wait for keys has them on its first line, and an error on the next.
  const std::string_view text = text_of(row.message);
  const std::string_view keys =
      row.action == ApiAction::kAwaitKeys ? text.substr(0, text.find('\n')) : "";
  const std::string_view group = row.action == ApiAction::kCreate && row.returned == 0 ? text : "";
  const CommunicatorRecord* on = log.communicators.find(row.communicator - 1);
  const bool is_of_torch = on != nullptr && on->reported_by == ReportedBy::kTorch;
  return {
      .name = std::string(text_of(row.name)),
      .action = row.action,
      .awaits = is_of_torch ? BlockingCall::Awaits::kNothing : nccl::awaited_by(row, log.identity),
      .membership = row.communicator - 1,
      .rendezvous = row.size > 0 ? log.id_in_job(row) : 0,
      .number = row.rank,
      .size = row.size,
      .began = row.began,
      .returned = row.returned,
      .in_background = row.in_background != 0,
      // That is the prefix which PyTorch gives to the store of a group's GPU back end.
      .keys = keys.starts_with("cuda//") ? "NCCL's unique id" : std::string(keys),
      .group = std::string(group),
      .result = row.result,
      .message = std::string(text.substr(keys.size() + group.size())),
      .thread = row.thread,
      .site = row.site};
}

// Only some older calls are kept, so their serials have gaps.
std::uint64_t first_of_unbroken_calls(const Table<CallRecord>& calls) {
  if (calls.empty()) return 1;
  const CallRecord& last = calls[calls.size() - 1];
  const auto precedes_gap = [&](const CallRecord& call) {
    return last.serial - call.serial > static_cast<std::uint64_t>(&last - &call);
  };
  return std::ranges::partition_point(calls, precedes_gap)->serial;
}

}  // namespace

Operation operation_of(const CallRecord& call) {
  const Nanoseconds ended = end_of(call);
  const bool has_balance = call.on_host != 0 && call.device_ended != 0;
  return {.membership = call.communicator,
          .function = call.function,
          .datatype = call.datatype,
          .count = call.count,
          .peer = call.peer,
          .reduction = call.reduction,
          .given_reduction = call.given_reduction,
          .uneven = call.uneven != 0,
          .detail = call.detail,
          .balance = has_balance ? std::optional(call.device_started) : std::nullopt,
          .sequence = call.sequence,
          .serial = call.serial,
          .state = ended != 0 ? State::kDone : State::kUnknown,
          .on_host = call.on_host != 0,
          .nonblocking = call.nonblocking != 0,
          .replay = call.replay != 0,
          .algorithm = call.algorithm,
          .protocol = call.protocol,
          .group = call.group,
          .thread = call.thread,
          .site = call.site,
          .time_error_bits = call.time_error_bits,
          .called = call.called,
          .queued = call.launched,
          .started = call.kernel_started,
          .ended = ended,
          .finished = ended,
          .moved = std::max(call.proxy_moved, call.kernel_ended),
          .device_started = has_balance ? 0 : call.device_started,
          .device_ended = has_balance ? 0 : call.device_ended};
}

void describe_process(ProcessLog& log, ProcessBuilder& builder) {
  const IdentityRecord& identity = log.identity;
  const StatusRecord& status = log.status;
  const Library* on_host = identity.vendor == Vendor::kMpi     ? &mpi::kLibrary
                           : identity.vendor == Vendor::kTorch ? &torch::kGloo
                                                               : nullptr;
  Process& process = *builder.process;
  process = {
      .id = process.id,
      .host = identity.host,
      .boot = identity.boot,
      .pid = identity.pid,
      .environment = std::move(log.identity.environment),
      .launcher = identity.launcher,
      .library = on_host != nullptr ? on_host : &nccl::kLibrary,
      .vendor = identity.vendor,
      .library_version = identity.library_version,
      .plugin_interface = identity.abi,
      .library_release = on_host != nullptr ? on_host->name : nccl::describe_release(identity),
      .watches_gpu = status.kernel_events == KernelEvents::kOn,
      .is_bystander = identity.is_bystander != 0,
      .caveat = identity.is_rank_guessed != 0 ? "its rank only follows the order of the pids" : "",
      .started = identity.started,
      .observed = status.observed,
      .ended = status.ended,
      .end_slack = status.end_slack,
      .wait_status = status.wait_status,
      .out_of_memory = status.out_of_memory != 0 &&
                       (status.wait_status == SIGKILL || status.wait_status == kUnknownStatus),
      .xid = status.xid,
      .frozen = status.frozen != 0,
      .series = std::move(log.lanes),
      .reductions = std::move(log.reductions),
      .listed_from = first_of_unbroken_calls(log.calls),
      .last_unlisted_end = status.overwritten_call_ended,
      .earlier_calls = std::move(log.totals),
      .earlier_traffic = std::move(log.traffic),
      .earlier_own_time = log.tally,
      .milestones = std::move(log.milestones),
      .losses = {status.losses.communicators, status.communicators_reused, status.losses.lanes,
                 status.calls_missed, status.losses.proxy_operations},
      .sites = std::move(log.sites),
      .snapshot = std::move(log.snapshot),
      .frames = std::move(log.frames),
      .threads = std::move(log.threads),
      .exceptions = std::move(log.exceptions),
      .pauses = std::move(log.pauses),
      .kernel = log.kernel.serial != 0 ? std::make_shared<PendingKernel>(log.kernel) : nullptr,
      .setup = std::move(log.setup),
      .node = process.node};
  for (const CommunicatorRecord& row : log.communicators) {
    builder.memberships.push_back(membership_of(row, log));
  }
  for (const ApiRecord& row : log.api_calls) {
    process.blocking_calls.push_back(blocking_call_of(row, log));
  }
}

void add_operations(const ProcessLog& log, ProcessBuilder& builder) {
  std::vector<Operation>& operations = builder.operations;
  operations.reserve(log.calls.size());
  CallSeries* series = nullptr;
  for (const CallRecord& call : log.calls) {
    Operation& operation = operations.emplace_back(operation_of(call));
    if (operation.ended != 0) operation.unseen_from = first_unseen_before(call, log);
    if (operation.on_host) mpi::find_state(call, operation);
    // A ring can be read between the writing of a call and its counting.
    const SeriesKey key = call.series();
    if (series == nullptr || series->id != key) series = builder.process->series.find(key.packed());
    if (series != nullptr) {
      series->calls = std::max(series->calls, call.sequence);
    } else if (call.sequence != 0) {
      series = &builder.process->series.put({key, call.sequence, {}});
    }
  }
  // Python reports in the same way an exception that it only prints, as at its prompt.
  const Nanoseconds last_call = operations.empty() ? 0 : operations.back().called;
  for (RaisedException& each : builder.process->exceptions) {
    if (log.status.wait_status == 0 || last_call > each.last + kSecond) each.is_uncaught = 0;
  }
  for_each_wait(log, operations.size(), [&](std::size_t index, Nanoseconds wait, Nanoseconds end) {
    operations[index].wait = wait;
    operations[index].wait_ended = end;
  });
  mpi::reopen_awaited_sends(log, operations);
}

}  // namespace ringside
