// The constants and rules of the cost model that differ between NCCL and RCCL.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string_view>

#include "topology/vocabulary.h"

namespace ringside::topology {

struct Agreed;
struct Cluster;

using ByProtocol = std::array<float, kProtocols.size()>;

struct TreeAndRing {
  ByProtocol tree;
  ByProtocol ring;

  float of(Algorithm algorithm, Protocol protocol) const {
    return (algorithm == Algorithm::kTree ? tree : ring)[index_of(protocol)];
  }
};

// Microseconds per hop.
struct HopLatencies {
  TreeAndRing fabric;
  TreeAndRing pci;
  TreeAndRing network;
};

struct DataType {
  std::string_view name;
  bool has_nvls_reduction;
  bool loses_precision_in_rings;
  bool has_dda_kernels = false;
};

struct Method {
  Algorithm algorithm = Algorithm::kRing;
  Protocol protocol = Protocol::kSimple;

  bool operator==(const Method&) const = default;
};

struct Choice {
  Method method;
  int channels = 0;  // 0 if the method does not run on the communicator's channels.
  // The library's own estimate: the fastest method's time, even if a rule then picks another. RCCL
  // has none for the plain ring that it runs where the settings leave no method.
  std::optional<double> microseconds;
  Method fastest;         // The method that this time is for.
  std::string_view rule;  // The fixed rule that overrode the cost model, if one did.
};

class LibraryTuning {
 public:
  virtual ~LibraryTuning() = default;

  virtual TreeAndRing base_latency() const = 0;
  virtual HopLatencies hop_latency() const = 0;
  // Microseconds that the CPU takes to post a message.
  virtual float network_overhead() const = 0;
  // Microseconds that a collective takes in the NVSwitch beyond the usual.
  virtual float nvls_surcharge(Collective /*collective*/) const { return 0; }
  // GB/s that a method gets out of `graph`'s channels; 0 if the library would not use it.
  virtual double bus_bandwidth(Collective collective, Method method, const Agreed& graph) const = 0;
  // The libraries correct the linear model with factors that depend on the size.
  virtual float bandwidth_correction(Collective collective, Method method,
                                     std::uint64_t bytes) const = 0;
  virtual float latency_correction(Collective collective, Method method,
                                   std::uint64_t bytes) const = 0;
  // Given the fastest method in `choice`, sets its channel count and applies any fixed rules.
  virtual void finalize(Collective collective, std::uint64_t bytes, const DataType& type,
                        Choice& choice) const = 0;
};

std::unique_ptr<LibraryTuning> nccl_tuning(const Cluster& cluster);
std::unique_ptr<LibraryTuning> rccl_tuning(const Cluster& cluster);

// The row of a correction table: 0 at 64 B, 1 at 128 B, and -1 below.
int size_class(std::uint64_t bytes);
// The bytes that a thread must have before another channel is worth starting.
int bytes_per_thread(Method method, int ranks);
// As many channels as have that much work, from 1 to `most`.
int channels_for(std::uint64_t bytes, std::uint64_t bytes_per_channel, int max_channels);

}  // namespace ringside::topology
