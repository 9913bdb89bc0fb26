// The libraries' cost model: a collective takes a latency plus its bytes over a bandwidth. The
// fastest method, which is an algorithm with a protocol, is chosen. Nothing here is measured.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "topology/cluster.h"
#include "topology/cost/tuning.h"

namespace ringside::topology {

std::optional<DataType> data_type_named(std::string_view name);
std::vector<std::string> data_type_names();

struct Cost {
  float latency = 0;    // Microseconds.
  float bandwidth = 0;  // GB/s of the buffer; 0 if the method is not available.
};

// The cluster must outlive it.
class CostModel {
 public:
  explicit CostModel(const Cluster& cluster);

  Cost cost(Collective collective, Method method) const;
  // `bytes` is the whole buffer: for AllGather and ReduceScatter, all ranks' slices together.
  std::optional<float> microseconds(Collective collective, Method method,
                                    std::uint64_t bytes) const;
  // Nothing if the call fails, as it does in NCCL where the settings leave no method.
  std::optional<Choice> choose(Collective collective, std::uint64_t bytes,
                               const DataType& type) const;
  // What nccl-tests calls bus bandwidth, in GB/s.
  double bus_bandwidth(Collective collective, std::uint64_t bytes, double microseconds) const;

 private:
  const Agreed& graph_of(Algorithm algorithm) const;
  int steps(Collective collective) const;
  float latency(Collective collective, Method method) const;
  float ring_latency(Collective collective, Protocol protocol, float inside, float between) const;

  const Cluster& cluster_;
  std::unique_ptr<LibraryTuning> tuning_;
};

// The methods that the libraries have for a collective, whether or not a job can use them.
std::vector<Method> methods_for(Collective collective);

}  // namespace ringside::topology
