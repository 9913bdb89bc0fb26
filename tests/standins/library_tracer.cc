// Takes the probe's place behind probe/api/tracer.h, and prints what it is told as lines of JSON.
#include <cstdio>

#include "probe/api/tracer.h"

namespace {

using ringside::probe::LibraryCall;

void print_call(const LibraryCall& call) {
  constexpr std::array kKinds = {"",        "GroupStart", "GroupEnd",     "InitRank",
                                 "InitAll", "Split",      "Shrink",       "Finalize",
                                 "Destroy", "Abort",      "GetAsyncError"};
  const auto print = [](const char* key, auto value, long long unset = 0) {
    const auto number = (long long)value;  // Of pointers and integers alike.
    if (number != unset) std::printf(", \"%s\": %lld", key, number);
  };
  const auto print_target = [&](const char* key, const auto* place) {
    if (place != nullptr) print(key, *place);
  };
  std::printf("{\"call\": \"%s\"", call.kind == LibraryCall::Kind::kCommunicate
                                       ? name_of(call.function)
                                       : kKinds[static_cast<int>(call.kind)]);
  print("on", call.communicator);
  print("type", call.datatype);
  print("reduction", call.reduction);
  print("peer", call.peer, -1);
  print("count", call.count);
  print("send", call.send_buffer);
  print("receive", call.receive_buffer);
  print_target("send_counts", call.send_counts);
  print_target("receive_counts", call.receive_counts);
  print_target("created", call.created);
  print("size", call.size);
  print("rank", call.rank);
  print("color", call.color);
  print_target("error", call.async_error);
  if (call.unique_id != nullptr) {
    std::printf(", \"id\": \"%s\"", static_cast<const char*>(call.unique_id));
  }
}

constexpr ringside::probe::LibraryTracer kPrinter = {[](const LibraryCall& call) {
                                                       print_call(call);
                                                       std::puts("}");
                                                     },
                                                     [](const LibraryCall& call, int result) {
                                                       print_call(call);
                                                       std::printf(", \"result\": %d}\n", result);
                                                     }};

}  // namespace

extern "C" const ringside::probe::LibraryTracer* ringside_internal_library_tracer() {
  return &kPrinter;
}
