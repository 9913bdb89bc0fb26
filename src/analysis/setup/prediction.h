// What the topology model expects of a job's collectives. These are the library's own estimates.
#pragma once

#include <map>
#include <memory>

#include "analysis/setup/setup.h"
#include "topology/cost/model.h"

namespace ringside {

// Communicators of one shape share a search, which is made when first needed.
class Predictor {
 public:
  // `setup` must outlive the predictor.
  explicit Predictor(const JobSetup& setup) : setup_(setup) {}

  // The call's time from when all ranks have arrived, like CallTimes::moving; nothing if the model
  // does not cover it. For AllGather and ReduceScatter, `bytes` is one rank's slice.
  std::optional<double> predict_seconds(CommunicatorIndex communicator, Function function,
                                        std::uint64_t bytes);

 private:
  struct Model {
    std::optional<topology::Cluster> cluster;
    std::optional<topology::CostModel> costs;
  };

  const Model& model_of(CommunicatorIndex index);

  const JobSetup& setup_;
  std::map<std::vector<int>, std::shared_ptr<Model>> by_shape_;
  std::map<CommunicatorIndex, std::shared_ptr<Model>> by_communicator_;
};

// Describes the nodes of a communicator, with only its members' GPUs. Throws if they are not known.
topology::Request request_for(const JobSetup& setup, const Communicator& communicator);

}  // namespace ringside
