// What the topology model expects of a job's collectives. These are the library's own estimates.
#pragma once

#include <map>
#include <memory>

#include "analysis/setup/setup.h"
#include "topology/cost/model.h"

namespace ringside {

struct Prediction {
  // From when all ranks have come, as CallTimes::moving is.
  Nanoseconds time = 0;
  // kUnknown for RCCL's Direct.
  Algorithm algorithm = Algorithm::kUnknown;
  Protocol protocol = Protocol::kUnknown;
  int channels = 0;
  // In bytes a second, as nccl-tests counts it.
  double bus_bandwidth = 0;
  // Whose rules these are, such as "NCCL 2.28". The job's version may be another.
  std::string_view library;
};

struct Forecast {
  std::optional<Prediction> prediction;
  // Why there is none, as a clause.
  std::string reason;
};

// Communicators of one shape share a search, which is made when first needed.
class Predictor {
 public:
  // It must outlive this.
  explicit Predictor(const JobSetup& setup) : setup_(setup) {}

  // `bytes` is what the call names: for AllGather and ReduceScatter, one rank's part.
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

// The nodes of a communicator's members, with only their GPUs. Throws with the reason if that is
// not known.
topology::Request request_for(const JobSetup& setup, const Communicator& communicator);

}  // namespace ringside
