#include "probe/rocprofiler/sdk.h"

#include <cerrno>

namespace ringside::rocprofiler {
namespace {

template <class Family>
void translate(typename Family::Record record, std::uint64_t* kept, void* handler) {
  const int jobs_error = errno;
  reinterpret_cast<Handler>(handler)(
      {record.operation, record.phase, record.correlation, record.payload, *kept});
  errno = jobs_error;
}

}  // namespace

bool Sdk::load(const char* path) {
  // Not global: it brings an LLVM along, which would clash with one that the job loads later.
  handle_ = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
  return handle_ != nullptr &&
         call("rocprofiler_get_version", &version_[0], &version_[1], &version_[2]);
}

const char* Sdk::describe(int status) const {
  auto* function =
      reinterpret_cast<const char* (*)(int)>(dlsym(handle_, "rocprofiler_get_status_string"));
  const char* text = function != nullptr ? function(status) : nullptr;
  return text != nullptr ? text : "an unknown error";
}

void Sdk::list_operations(abi::Domain domain, void (*visit)(int, const char*)) const {
  struct Listing {
    const Sdk* sdk;
    void (*visit)(int, const char*);
  } listing{this, visit};
  const auto each = [](abi::Domain its_domain, int operation, void* data) {
    const Listing& own = *static_cast<const Listing*>(data);
    const char* name = nullptr;
    std::uint64_t length = 0;
    if (own.sdk->call("rocprofiler_query_callback_tracing_kind_operation_name", its_domain,
                      operation, &name, &length) &&
        name != nullptr) {
      own.visit(operation, name);
    }
    return 0;
  };
  call("rocprofiler_iterate_callback_tracing_kind_operations", domain, +each, &listing);
}

bool Sdk::subscribe(abi::Domain domain, Handler handler, std::span<const int> operations) const {
  void* callback = major() == 0 ? reinterpret_cast<void*>(translate<abi::Family0>)
                                : reinterpret_cast<void*>(translate<abi::Family1>);
  return call("rocprofiler_configure_callback_tracing_service", context_, domain, operations.data(),
              operations.size(), callback, reinterpret_cast<void*>(handler));
}

}  // namespace ringside::rocprofiler
