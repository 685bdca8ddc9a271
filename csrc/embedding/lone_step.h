// TileStep's step for the usual lock-free job: one tile, SGD, and two float32 tables whose rows are
// whole cache lines. It gives the same bytes. On short walks, TileStep's index of distinct rows and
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
  float train(const Tiles& tile, const Tiles& next, float rate);

 private:
  void aim(const Tiles& tile, int side, float rate);
  Upcoming list_rows(const Tiles& tiles);

  const Model& model_;
  AlignedFloats zeros_, centres_, values_;
  std::vector<const float*> sources_;  // by position
  std::vector<Sink> sinks_;            // by position
  // By use of one side, padded to whole vectors.
  std::vector<int32_t> nodes_;
  std::vector<float> masses_, row_masses_;
  std::vector<const float*> upcoming_;
};

}  // namespace pgl
