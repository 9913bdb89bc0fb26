#pragma once

#include "probe/hooks/module.h"
#include "probe/roctracer/abi.h"

namespace ringside::roctracer {

// The functions of a loaded roctracer. Those that return an int return 0 on success.
struct Library {
  using Callback = void(abi::Domain, std::uint32_t function, const abi::Call* call, void* data);

  std::uint32_t (*major)();
  int (*number_of)(abi::Domain, const char* name, std::uint32_t* function, std::uint32_t* kind);
  const char* (*name_of)(abi::Domain, std::uint32_t function, std::uint32_t kind);
  int (*enable_calls)(abi::Domain, Callback*, void* data);
  int (*disable_calls)(abi::Domain);
  int (*disable_call)(abi::Domain, std::uint32_t function);
  int (*open_pool)(const abi::PoolProperties*, void** pool);
  // With a null argument it changes nothing.
  void* (*default_pool)(void* replacement);
  int (*enable_work)(abi::Domain, abi::Operation, void* pool);
  int (*disable_work)(abi::Domain);
  int (*flush)(void* pool);

  // False if one is missing.
  bool look_up(const probe::Module& module) {
    const auto find = [&]<class Function>(Function*& function, const char* name) {
      function = module.find<Function>(name);
      return function != nullptr;
    };
    return find(major, "roctracer_version_major") && find(number_of, "roctracer_op_code") &&
           find(name_of, "roctracer_op_string") &&
           find(enable_calls, "roctracer_enable_domain_callback") &&
           find(disable_calls, "roctracer_disable_domain_callback") &&
           find(disable_call, "roctracer_disable_op_callback") &&
           find(open_pool, "roctracer_open_pool_expl") &&
           find(default_pool, "roctracer_default_pool_expl") &&
           find(enable_work, "roctracer_enable_op_activity_expl") &&
           find(disable_work, "roctracer_disable_domain_activity") &&
           find(flush, "roctracer_flush_activity_expl");
  }
};

}  // namespace ringside::roctracer
