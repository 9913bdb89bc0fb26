#include "probe/rocprofiler/rccl_calls.h"

namespace ringside::rocprofiler {
namespace {

using probe::LibraryCall;
using CallKind = LibraryCall::Kind;

// Copies those of a call's fields that these arguments have.
template <class Arguments>
bool read_arguments(const Event& event, LibraryCall& call) {
  const Arguments* given = event.payload_as<Arguments>(abi::kArgumentsOffset);
  if (given == nullptr) return false;
  if constexpr (requires { given->communicator; }) call.communicator = given->communicator;
  if constexpr (requires { given->datatype; }) call.datatype = given->datatype;
  if constexpr (requires { given->reduction; }) call.reduction = given->reduction;
  if constexpr (requires { given->peer; }) call.peer = given->peer;
  if constexpr (requires { given->count; }) call.count = given->count;
  if constexpr (requires { given->send_buffer; }) call.send_buffer = given->send_buffer;
  if constexpr (requires { given->receive_buffer; }) call.receive_buffer = given->receive_buffer;
  if constexpr (requires { given->send_counts; }) call.send_counts = given->send_counts;
  if constexpr (requires { given->receive_counts; }) call.receive_counts = given->receive_counts;
  if constexpr (requires { given->created; }) call.created = given->created;
  if constexpr (requires { given->unique_id; }) call.unique_id = given->unique_id.data();
  if constexpr (requires { given->size; }) call.size = given->size;
  if constexpr (requires { given->rank; }) call.rank = given->rank;
  if constexpr (requires { given->color; }) call.color = given->color;
  if constexpr (requires { given->async_error; }) call.async_error = given->async_error;
  return true;
}

struct RcclFunction {
  std::string_view name;
  bool (*read)(const Event& event, LibraryCall& call);
  CallKind kind;
  Function function = Function::kUnknown;
};

template <class Arguments>
constexpr RcclFunction communicating(std::string_view name, Function function) {
  return {name, read_arguments<Arguments>, CallKind::kCommunicate, function};
}

template <class Arguments>
constexpr RcclFunction managing(std::string_view name, CallKind kind) {
  return {name, read_arguments<Arguments>, kind};
}

// By name, since the numbers of later functions depend on the RCCL that the SDK was built with.
constexpr std::array kRcclFunctions = {
    communicating<abi::AllGather>("ncclAllGather", Function::kAllGather),
    communicating<abi::AllReduce>("ncclAllReduce", Function::kAllReduce),
    communicating<abi::AllReduce>("ncclAllReduceWithBias", Function::kAllReduce),
    communicating<abi::AllGather>("ncclAllToAll", Function::kAllToAll),
    communicating<abi::AllGather>("ncclAlltoAll", Function::kAllToAll),
    communicating<abi::AllToAllv>("ncclAllToAllv", Function::kAllToAll),
    communicating<abi::AllToAllv>("ncclAlltoAllv", Function::kAllToAll),
    communicating<abi::Broadcast>("ncclBroadcast", Function::kBroadcast),
    communicating<abi::Broadcast>("ncclGather", Function::kGather),
    communicating<abi::Broadcast>("ncclScatter", Function::kScatter),
    communicating<abi::Reduce>("ncclReduce", Function::kReduce),
    communicating<abi::AllReduce>("ncclReduceScatter", Function::kReduceScatter),
    communicating<abi::Send>("ncclSend", Function::kSend),
    communicating<abi::Recv>("ncclRecv", Function::kRecv),
    managing<abi::NoArguments>("ncclGroupStart", CallKind::kGroupStart),
    managing<abi::NoArguments>("ncclGroupEnd", CallKind::kGroupEnd),
    managing<abi::InitRank>("ncclCommInitRank", CallKind::kInitRank),
    managing<abi::InitRank>("ncclCommInitRankConfig", CallKind::kInitRank),
    managing<abi::InitAll>("ncclCommInitAll", CallKind::kInitAll),
    managing<abi::Split>("ncclCommSplit", CallKind::kSplit),
    managing<abi::Shrink>("ncclCommShrink", CallKind::kShrink),
    managing<abi::Close>("ncclCommFinalize", CallKind::kFinalize),
    managing<abi::Close>("ncclCommDestroy", CallKind::kDestroy),
    managing<abi::Close>("ncclCommAbort", CallKind::kAbort),
    managing<abi::GetAsyncError>("ncclCommGetAsyncError", CallKind::kGetAsyncError),
};

const probe::LibraryTracer* library_tracer = nullptr;
// By operation.
std::array<const RcclFunction*, 256> rccl_functions;

void on_rccl_call(const Event& event) {
  const auto index = static_cast<std::size_t>(event.operation);
  const RcclFunction* function = index < rccl_functions.size() ? rccl_functions[index] : nullptr;
  if (function == nullptr) return;
  LibraryCall call{.kind = function->kind, .function = function->function};
  if (!function->read(event, call)) return;
  if (event.phase == abi::Phase::kEnter) library_tracer->enter(call);
  if (event.phase == abi::Phase::kExit) {
    library_tracer->leave(call, event.result(abi::kRcclResultSize));
  }
}

}  // namespace

bool trace_rccl_calls(const Sdk& sdk, const probe::LibraryTracer& tracer) {
  library_tracer = &tracer;
  sdk.list_operations(abi::Domain::kRccl, [](int operation, const char* name) {
    for (const RcclFunction& function : kRcclFunctions) {
      if (function.name == name && static_cast<std::size_t>(operation) < rccl_functions.size()) {
        rccl_functions[operation] = &function;
      }
    }
  });
  // The SDK leaves the other functions as fast as they were.
  std::array<int, rccl_functions.size()> operations{};
  std::size_t count = 0;
  for (std::size_t index = 0; index < rccl_functions.size(); ++index) {
    if (rccl_functions[index] != nullptr) operations[count++] = static_cast<int>(index);
  }
  return count > 0 && sdk.subscribe(abi::Domain::kRccl, on_rccl_call, {operations.data(), count});
}

}  // namespace ringside::rocprofiler
