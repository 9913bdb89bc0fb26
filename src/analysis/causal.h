// What causal experiments predict.
#pragma once

#include <optional>
#include <vector>

#include "base/types/causal.h"

namespace ringside {

struct PredictedGain {
  std::uint32_t speedup_percent = 0;
  // The share by which the time between two visits of the progress point would shrink.
  double gain = 0;
  // The standard error, if there are enough experiments to tell it.
  std::optional<double> error;
  std::size_t experiments = 0;
};

struct PlaceGains {
  CausalPlace place;
  // By speedup.
  std::vector<PredictedGain> gains;
  // Of the line through the origin that fits them best.
  double slope = 0;
  std::size_t experiments = 0;
};

struct PointGains {
  std::string point;
  // The steepest slope first.
  std::vector<PlaceGains> places;
};

struct CausalProfile {
  std::vector<PointGains> points;
  // Why there are no points, if experiments were asked for; else "".
  std::string problem;
};

// The runs must be of one program.
CausalProfile predict_gains(const std::vector<const CausalRun*>& runs);

// "solve" or "mesh.cc:12"
std::string name_of(const CausalPlace& place);

}  // namespace ringside
