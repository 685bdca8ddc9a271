// The arithmetic of one tile, in one copy for each vector path.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/rounding.h"
#include "embedding/tile_shape.h"

namespace pgl {

// Table rows that are needed soon. They are requested a little at a time between blocks of
// arithmetic, because a burst of prefetches stalls once the CPU's miss queue is full.
struct Upcoming {
  const float* const* next = nullptr;
  const float* const* end = nullptr;
  int begin = 0, stop = 0;  // in units of 4 bytes

  int64_t rows_in_each(size_t parts) const { return parts ? (end - next + parts - 1) / parts : 0; }
  Upcoming half(int which) const {
    const auto* middle = next + (end - next) / 2;
    return {which ? middle : next, which ? end : middle, begin, stop};
  }
  void request(int64_t rows) {
    for (; rows > 0 && next != end; --rows, ++next) {
      for (int at = begin; at < stop; at += kMaxLanes) __builtin_prefetch(*next + at, 0, 2);
    }
  }
};

// Where a position's gradient goes: row += scale * gradient.
struct Sink {
  float* row;
  float scale;
};

// Each logit is the sum of `parts` floats that lie `apart`, one from each rank's columns.
struct Logits {
  const float* first;
  int parts;
  int64_t apart;
};

struct AdaptiveStep {
  float rate, beta1, beta2, epsilon;
};

// `rows` is indexed by position. Widths and column bounds are multiples of kMaxLanes, except in
// the optimizers.
struct TileMath {
  void (*copy)(const float* from, float* to, int width);
  // Gives each of `count` places the sum of the masses at all places of its node, added in order,
  // and the first such place. `nodes`, `sums` and `firsts` are padded to a multiple of kMaxLanes.
  void (*sum_by_node)(const int32_t* nodes, const float* masses, int count, float* sums,
                      int32_t* firsts);
  void (*score)(const TileShape&, const float* const* rows, int width, float* values, Upcoming);
  // Turns logits into the coefficients of the descent direction, and returns the loss.
  // `values` may be the first of the logits' parts.
  float (*weigh)(const TileShape&, Logits, float* values);
  void (*accumulate)(const TileShape&, int side, const float* values, const float* const* rows,
                     const Sink* sinks, int begin, int end, Upcoming);
  void (*add)(const float* direction, float rate, int width, float* row);
  void (*adagrad)(const float* direction, AdaptiveStep, const int* bounds, int blocks, float* row,
                  float* squares);
  void (*adam)(const float* direction, AdaptiveStep, int width, float* row, float* mean,
               float* square);
  // For float16 tables. `narrow` stores values + scale * direction, rounded by `phase`.
  void (*widen)(const uint16_t* from, float* to, int width);
  void (*narrow)(const float* values, const float* direction, float scale, unsigned phase,
                 int width, uint16_t* to);
};

const TileMath& tile_math(const std::string& simd_path);

}  // namespace pgl
