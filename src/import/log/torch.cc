// The lines of ProcessGroupNCCL's watchdog, from PyTorch 1.13 on.
#include "base/text.h"
#include "import/log/labels.h"
#include "import/log/lines.h"
#include "import/scan.h"

namespace ringside::importer {
namespace {

constexpr std::size_t kMostFailedCalls = 16;

// "[PG ID 1 PG GUID 2(mesh_dp) Rank 0]"; earlier "[PG 2 (mesh_dp) Rank 0]" and "[PG 1 Rank 0]".
bool read_group(std::string_view line, FailedCall& call) {
  std::string_view group;
  if (!scan(line, "[PG {} Rank {}]", group, call.number)) return false;
  call.is_named_alike = scan(group, "GUID {}", group) || has(group, "(");
  std::string_view description;
  scan(group, "({})", description);
  call.group = ellipsized(trim(group.substr(0, group.find('('))), 100);
  call.group_name = description.empty() ? call.group : ellipsized(description, 100);
  call.is_world = description == "default_pg" || call.group == "0";
  return true;
}

// A later line on the same call may name its group.
void add_call(FailedCall call, Writer& writer) {
  for (FailedCall& known : writer.calls) {
    const bool have_groups = !known.group.empty() && !call.group.empty();
    const bool have_operations = !known.operation.empty() && !call.operation.empty();
    if (known.sequence != call.sequence || (have_groups && known.group != call.group) ||
        (have_operations && known.operation != call.operation)) {
      continue;
    }
    writer.is_ambiguous |= known.waited != 0 && call.waited != 0 && known.waited != call.waited;
    if (known.group.empty() && !call.group.empty()) {
      std::tie(known.group, known.group_name, known.is_world, known.is_named_alike, known.number) =
          std::tie(call.group, call.group_name, call.is_world, call.is_named_alike, call.number);
    }
    if (known.operation.empty()) {
      std::tie(known.operation, known.input, known.output, known.waited) =
          std::tie(call.operation, call.input, call.output, call.waited);
    }
    return;
  }
  writer.is_ambiguous |= !writer.calls.empty();
  if (writer.calls.size() < kMostFailedCalls) writer.calls.push_back(std::move(call));
}

Nanoseconds milliseconds(std::int64_t count) {
  return plausible_duration(static_cast<double>(count) * kMillisecond);
}

}  // namespace

int number_in_torch_line(std::string_view line) {
  int number = -1;
  if (!scan(line, "Rank {}]", number)) scan(line, "[TC][rank={}]", number);
  return is_rank(number) ? number : -1;
}

std::optional<LoggedError> read_torch_line(std::string_view line, Writer& writer) {
  FailedCall call{.group = "", .number = number_in_torch_line(line), .time = time_in_line(line)};
  read_group(line, call);
  std::string_view operation;
  std::string_view rest;
  std::int64_t waited = 0;
  std::pair<std::int64_t, std::int64_t> progress;
  if (scan(line, "WorkNCCL(SeqNum={}, OpType={}, {}Timeout(ms)=", call.sequence, operation, rest)) {
    call.operation = ellipsized(operation, 40);
    scan(rest, "NumelIn={}, NumelOut={},", call.input, call.output);
    if (scan(line, "ran for {} milliseconds", waited) ||
        (has(line, "timed out in blocking") && scan(line, "Timeout(ms)={})", waited))) {
      call.waited = milliseconds(waited);
      writer.has_timed_out = true;
    }
    add_call(std::move(call), writer);
  } else if (scan(line, "detected by watchdog at work{}: {} ", rest, call.sequence) ||
             scan(line, "Timeout at NCCL work: {},", call.sequence)) {
    add_call(std::move(call), writer);
  } else if (scan(line, "[name={}] Operation timed out after {} ms", rest, waited)) {
    call.group = call.group_name = ellipsized(rest, 100);
    call.is_world = rest == "0";
    call.is_named_alike = writer.has_timed_out = true;
    call.waited = milliseconds(waited);
    add_call(std::move(call), writer);
  } else if (scan(line, "Last enqueued NCCL work: {}, last completed NCCL work: {}.",
                  progress.first, progress.second)) {
    if (!writer.progress) writer.progress = progress;
    writer.has_timed_out |= has(line, "from this local rank") && writer.calls.empty();
  }
  if (!scan(line, "terminated with exception: {}", rest) &&
      !scan(line, "the following async exception: {}", rest)) {
    return std::nullopt;
  }
  return LoggedError{
      .type = "DistBackendError", .message = ellipsized(rest, 400), .is_fatal = true};
}

bool read_call_frame(std::string_view line, Writer& writer) {
  constexpr std::size_t kMostFrames = 64;
  int depth = 0;
  std::string_view function;
  std::string_view file;
  int number = 0;
  if (!line.starts_with('#') || !scan(line, "#{} {} from {}:{}", depth, function, file, number)) {
    return false;
  }
  if (!writer.calls.empty() && writer.calls.back().frames.size() < kMostFrames) {
    writer.calls.back().frames.push_back({0, 0, "", Language::kPython, ellipsized(function, 200),
                                          ellipsized(file, 500), number, ""});
  }
  return true;
}

}  // namespace ringside::importer
