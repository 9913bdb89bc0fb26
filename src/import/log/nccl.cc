// The lines of NCCL and RCCL under NCCL_DEBUG=WARN and INFO.
#include <fmt/format.h>

#include "base/kept_settings.h"
#include "base/text.h"
#include "import/log/lines.h"
#include "import/scan.h"

namespace ringside::importer {
namespace {

constexpr std::size_t kMostLoggedCommunicators = 1024;
// By ncclFunc_t.
constexpr std::array kFunctions = {
    Function::kBroadcast, Function::kReduce,  Function::kAllGather, Function::kReduceScatter,
    Function::kAllReduce, Function::kUnknown, Function::kSend,      Function::kRecv};

void read_creation(std::string_view message, Writer& writer) {
  std::string_view address;
  LoggedCommunicator found;
  if (!scan(message, "comm {} rank {} nranks {} ", address, found.number, found.size) ||
      !is_rank(found.size - 1LL) || found.number < 0 || found.number >= found.size ||
      writer.communicators.size() >= kMostLoggedCommunicators) {
    return;
  }
  if (std::string_view id; scan(message, "commId 0x{} ", id)) {
    found.id = parse_integer<std::uint64_t>(id, 16).value_or(0);
  }
  std::string_view creator = "CommInitRank";
  scan(message, "nccl{} comm ", creator);
  found.creator = "nccl" + ellipsized(creator, 40);
  found.is_created = message.ends_with("COMPLETE");
  if (writer.first_communicator == 0) writer.first_communicator = found.id;
  writer.communicators[ellipsized(address, 20)] = std::move(found);
}

// opCount does not count calls, so the lines are counted. NCCL's numbers of types are
// ncclDataType_t.
void read_call(std::string_view message, Writer& writer) {
  constexpr std::size_t kLatestKept = 64;
  constexpr int kTypes = 12;
  // A log may have little but these lines, so the fields are taken from the end, without a search.
  std::string_view rest = message.substr(0, message.rfind(" [nranks="));
  const auto take_value = [&](std::string_view key) {
    const std::string_view value = rest.substr(rest.rfind(' ') + 1);
    rest.remove_suffix(value.size());
    rest = rest.ends_with(key) ? rest.substr(0, rest.size() - key.size()) : "";
    return value;
  };
  const auto found = writer.communicators.find(take_value(" comm "));
  const int root = parse_integer<int>(take_value(" root ")).value_or(-1);
  take_value(" op ");
  const int type = parse_integer<int>(take_value(" datatype ")).value_or(-1);
  const std::uint64_t count = parse_integer<std::uint64_t>(take_value(" count ")).value_or(0);
  const auto name =
      std::ranges::find(kFunctions, message.substr(0, message.find(':')),
                        [](Function each) { return std::string_view(name_of(each)); });
  const Function function = name != kFunctions.end() ? *name : Function::kUnknown;
  if (rest.empty() || found == writer.communicators.end() || is_point_to_point(function)) return;
  LoggedCommunicator& communicator = found->second;
  ++communicator.collectives;
  if (communicator.latest.size() >= kLatestKept) communicator.latest.pop_front();
  const auto datatype = static_cast<DataType>(type >= 0 && type < kTypes ? type + 1 : 0);
  communicator.latest.push_back(
      Signature::of(function, datatype, Reduction::kUnknown, root, count));
}

void read_setting(std::string_view message, Writer& writer) {
  constexpr std::size_t kMostBytes = 8192;
  const std::string_view name = message.substr(0, message.find(' '));
  std::string_view value;
  if (!scan(message, " set by environment to {}", value)) return;
  // Numbers are followed by a full stop.
  if (value.ends_with('.')) value.remove_suffix(1);
  const std::string entry = fmt::format("{}={}", name, value);
  if (is_communication_setting(name, entry) && !find_setting(writer.environment, name) &&
      writer.environment.size() + entry.size() < kMostBytes) {
    writer.environment += entry + '\0';
  }
}

void read_network(std::string_view message, LoggedNetwork& network) {
  std::string_view text;
  if (message.starts_with("Using network ")) {
    network.name = ellipsized(trim(message.substr(14)), 40);
  } else if (scan(message, "NET/IB : Using{};", text)) {
    // Each port is "[0]mlx5_0:1/IB", and "[RO]" may follow them.
    network.rdma_ports = static_cast<int>(std::ranges::count(text, '/'));
  } else if (message.starts_with("NET/IB : No device found")) {
    network.rdma_ports = 0;
  } else if (message.starts_with("Channel ") && has(message, " via NET/")) {
    network.has_connections = true;
    network.uses_gpu_direct = network.uses_gpu_direct || has(message, "/GDRDMA");
  }
}

}  // namespace

// "HOST:PID:TID [DEVICE] NCCL INFO TEXT". A warning has its place in the source before "NCCL".
std::optional<NcclLine> split_nccl_line(std::string_view line) {
  std::size_t level = line.find("NCCL INFO ");
  const bool is_warning = level == std::string_view::npos;
  if (is_warning) level = line.find("NCCL WARN ");
  const std::size_t device = level != line.npos ? line.rfind(" [", level) : line.npos;
  if (device == std::string_view::npos) return std::nullopt;
  std::string_view who = line.substr(0, device);
  who = who.substr(0, who.rfind(':'));
  const std::size_t colon = who.rfind(':');
  const auto pid = parse_integer<std::int32_t>(who.substr(colon + 1));
  if (colon == std::string_view::npos || !pid) return std::nullopt;
  // A progress bar may run straight into the line.
  const std::string_view host = who.substr(0, colon);
  const auto start = std::find_if(host.rbegin(), host.rend(), [](char letter) {
    return letter == ' ' || letter == ']' || letter == ':' || letter == '|';
  });
  return NcclLine{std::string_view(start.base(), host.end()).substr(0, 100), *pid, is_warning,
                  trim(line.substr(level + 10))};
}

void read_nccl_line(const NcclLine& line, Writer& writer) {
  const std::string_view message = line.message;
  std::string_view version;
  if (line.is_warning) {
    if (message.starts_with("createT:")) return read_proxy_line(message, writer);
    if (writer.first_warning.empty() && !message.starts_with("commDump")) {
      writer.first_warning = ellipsized(message, 300);
    }
  } else if (has(message.substr(0, 32), ": opCount ")) {
    read_call(message, writer);
  } else if (message.ends_with("Init START") || message.ends_with("Init COMPLETE")) {
    read_creation(message, writer);
  } else if ((message.starts_with("NCCL version") || message.starts_with("RCCL version")) &&
             scan(message, "version {}", version)) {
    version.remove_prefix(std::min(version.find_first_not_of(": "), version.size()));
    writer.release =
        fmt::format("{} {}", message.substr(0, 4),
                    version.substr(0, std::min<std::size_t>(version.find_first_of("+- "), 20)));
  } else if (message.starts_with("NCCL_") || message.starts_with("RCCL_")) {
    read_setting(message, writer);
  } else {
    read_network(message, writer.network);
  }
}

// The fields are those of RCCL's plugins/profiler/proxytrace.
void read_proxy_line(std::string_view line, Writer& writer) {
  constexpr std::size_t kMostTransfers = 65536;
  LoggedTransfer found;
  StepCounters& counters = found.counters;
  std::int64_t operation = 0;
  std::size_t function = kFunctions.size();
  std::string_view skipped;
  std::string_view side;
  std::string_view status;
  std::uint32_t ready = 0;
  std::uint32_t received = 0;
  if (!scan(line, ", <{}:{}:{}>, [fu,pr,pa,tb,ck]:{}, {}->{}({}), chan:{}, status:{}, ns:{},",
            found.communicator, operation, skipped, skipped, found.number, found.peer, side,
            found.channel, status, found.steps) ||
      !scan(line, "po:{}, ke:{},", counters.posted, ready) ||
      !scan(line, "trans:{}, flushed:{}, recvd:{}, done:{}", counters.transmitted, skipped,
            received, counters.done) ||
      !is_rank(found.number) || !is_rank(found.peer) || writer.transfers.size() >= kMostTransfers) {
    return;
  }
  // The dump that ROCm 7.2 has built in, whose lines lack postT, never counts a step as done. So it
  // lists finished operations as active, and is cut off after the first few.
  if (!has(line, "postT:") && counters.transmitted >= found.steps) return;
  scan(line, "ck]:{},", function);
  found.function = function < kFunctions.size() ? kFunctions[function] : Function::kUnknown;
  found.is_send = side == "S";
  counters.filled = found.is_send ? ready : received;
  found.operation = static_cast<std::uint64_t>(operation);
  found.state = counters.done >= found.steps ? State::kDone : State::kRunning;
  writer.transfers.push_back(found);
}

}  // namespace ringside::importer
