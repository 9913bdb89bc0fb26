// What the topology model expects of a job's collectives. These are the library's own estimates.
#pragma once

#include <map>
#include <memory>

#include "analysis/setup/setup.h"
#include "topology/cost/model.h"

namespace ringside {

struct Prediction {
  // Counted from when all ranks have arrived, like CallTimes::moving.
  Nanoseconds time = 0;
  Protocol protocol = Protocol::kUnknown;
  // In bytes a second, as nccl-tests counts it.
  double bus_bandwidth = 0;
};

struct Forecast {
  std::optional<Prediction> prediction;
  // Why there is no prediction, as a clause.
  std::string reason;
};

// Communicators of one shape share a search, which is made when first needed.
class Predictor {
 public:
  // `setup` must outlive the predictor.
  explicit Predictor(const JobSetup& setup) : setup_(setup) {}

  // `bytes` is the call's count in bytes: for AllGather and ReduceScatter, one rank's slice.
  Forecast predict(CommunicatorIndex communicator, Function function, std::uint64_t bytes,
                   DataType type = DataType::kFloat32);

  // Null if there is no prediction. Its ranks go node by node, each in the order of the members.
  const topology::Cluster* cluster_of(CommunicatorIndex communicator);

 private:
  struct Model {
    std::optional<topology::Cluster> cluster;
    std::optional<topology::CostModel> costs;
    std::string reason;
  };

  const Model& model_of(CommunicatorIndex index);

  const JobSetup& setup_;
  std::map<std::vector<int>, std::shared_ptr<Model>> by_shape_;
  std::map<CommunicatorIndex, std::shared_ptr<Model>> by_communicator_;
};

// Describes the nodes of a communicator, with only its members' GPUs. Throws if they are not known.
topology::Request request_for(const JobSetup& setup, const Communicator& communicator);

}  // namespace ringside
