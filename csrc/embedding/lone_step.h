// TileStep's step for the usual lock-free job: one tile, SGD, and two tables whose rows are
// whole vectors. It gives the same bytes. On short walks, TileStep's index of distinct rows and
// its tables by batch cost a fifth of the time, and one tile needs neither.
#pragma once

#include <vector>

#include "embedding/tile_step.h"

namespace pgl {

class LoneStep {
 public:
  static bool suits(const Model& model);

  explicit LoneStep(const Model& model);

  // Returns the loss. `next` holds no tile or one, whose rows are prefetched.
  float train(const Tiles& tile, const Tiles& next, float rate, uint64_t key);

 private:
  void aim(const Tiles& tile, int side, float rate);
  void round_back(int side, uint64_t key);
  Upcoming list_rows(const Tiles& tiles);

  // A float16 row, which takes its step in floats: `values` + `rate` * `direction`.
  struct Widened {
    Widened(int32_t node, const float* values, const float* direction, float rate)
        : node(node), values(values), direction(direction), rate(rate) {}
    int32_t node;
    const float *values, *direction;
    float rate;
  };

  const Model& model_;
  AlignedFloats zeros_, values_;
  AlignedFloats copies_, directions_;  // of rows, by position
  std::vector<Widened> widened_[2];    // by side
  std::vector<const float*> sources_;  // by position
  std::vector<Sink> sinks_;            // by position
  // By use of one side, padded to whole vectors.
  std::vector<int32_t> nodes_, first_uses_;
  std::vector<float> masses_, row_masses_;
  std::vector<const float*> upcoming_;
};

}  // namespace pgl
