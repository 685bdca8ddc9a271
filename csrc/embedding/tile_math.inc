// The body of tile_math.h, compiled once for each vector path.

static void copy(const float* from, float* to, int width) {
  int column = 0;
  for (; column + kLanes <= width; column += kLanes) store(to + column, load(from + column));
  for (; column < width; ++column) to[column] = from[column];
}

// All pairs are compared. That has no branch to mispredict, so on one tile it beats a hash table.
static void sum_by_node(const int32_t* nodes, const float* masses, int count, float* sums,
                        int32_t* firsts) {
  for (int first = 0; first < count; first += kLanes) {
    IntVec own;
    std::memcpy(&own, nodes + first, sizeof own);
    Vec sum{};
    IntVec earliest = IntVec{} + count;
    for (int place = 0; place < count; ++place) {
      const IntVec same = own == nodes[place];
      sum += same ? splat(masses[place]) : Vec{};
      earliest = same & (earliest == count) ? IntVec{} + place : earliest;
    }
    std::memcpy(firsts + first, &earliest, sizeof earliest);
    store(sums + first, sum);
  }
}

// One vector of logits at a time: 4 centres against kLanes / 4 contexts, all held in registers.
static void score(const TileShape& shape, const float* const* rows, int width, float* values,
                  Upcoming upcoming) {
  constexpr int kContexts = kLanes / kGroupRows;
  const int64_t rows_a_block = upcoming.rows_in_each(shape.blocks.size());
  for (const auto& block : shape.blocks) {
    upcoming.request(rows_a_block);
    const float* const* centres = rows + block.centre;
    for (int first = 0; first < kGroupRows; first += kContexts, values += kLanes) {
      const float* const* contexts = rows + block.context + first;
      Vec sums[kLanes];
#pragma GCC unroll 16
      for (int k = 0; k < kLanes; ++k)
        sums[k] = load(centres[k % kGroupRows]) * load(contexts[k / kGroupRows]);
      for (int column = kLanes; column < width; column += kLanes) {
#pragma GCC unroll 16
        for (int k = 0; k < kLanes; ++k) {
          sums[k] +=
              load(centres[k % kGroupRows] + column) * load(contexts[k / kGroupRows] + column);
        }
      }
      store(values, sum_each<kLanes>(sums));
    }
  }
}

// log(1 + x) on [0, 1], to an absolute 2e-7.
PGL_INLINE Vec log_one_plus(Vec x) {
  return x *
         (0.9999964239f +
          x * (-0.4998741238f +
               x * (0.3317990258f +
                    x * (-0.2407338084f +
                         x * (0.1676540711f +
                              x * (-0.0953293897f + x * (0.0360884937f + x * -0.0064535442f)))))));
}

static float weigh(const TileShape& shape, Logits logits, float* values) {
  const float* weights = shape.weights.data();
  Vec loss{};
  for (const auto& block : shape.blocks) {
    for (int cell = 0; cell < kBlockSize;
         cell += kLanes, logits.first += kLanes, values += kLanes, weights += kLanes) {
      Vec logit = load(logits.first);
      for (int part = 1; part < logits.parts; ++part)
        logit += load(logits.first + part * logits.apart);
      const Vec margin = logit * block.sign, weight = load(weights);
      const Vec size = magnitude(margin), tail = exp_negative(size);
      const Vec miss = (margin > 0.0f ? tail : splat(1.0f)) / (1.0f + tail);
      // (size - margin) / 2 is max(-margin, 0), in a form that passes a NaN on to the loss.
      loss += weight * (log_one_plus(tail) + 0.5f * (size - margin));
      store(values, weight * block.sign * miss);
    }
  }
  return sum_lanes(loss);
}

// A group's gradient over kVectors vectors of columns, summed in registers and added once.
template <int kStride, int kVectors>
PGL_INLINE void accumulate_run(const TileShape::Term* term, const TileShape::Term* end,
                               const float* values, const float* const* rows, const Sink* sinks,
                               int column) {
  constexpr int kSums = kGroupRows * kVectors;
  Vec sums[kSums];
#pragma GCC unroll 16
  for (int k = 0; k < kSums; ++k) sums[k] = Vec{};
  do {
    const float* source = rows[term->source] + column;
    const float* coefficients = values + term->coefficient;
#pragma GCC unroll 16
    for (int k = 0; k < kSums; ++k) {
      sums[k] += coefficients[k / kVectors * kStride] * load(source + k % kVectors * kLanes);
    }
  } while (++term != end);
#pragma GCC unroll 4
  for (int i = 0; i < kGroupRows; ++i) {
    const Sink sink = sinks[i];
    if (!sink.row) continue;
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      float* to = sink.row + column + v * kLanes;
      store(to, load(to) + sink.scale * sums[i * kVectors + v]);
    }
  }
}

template <int kSide>
static void accumulate_side(const TileShape& shape, const float* values, const float* const* rows,
                            const Sink* sinks, int begin, int end, Upcoming upcoming) {
  constexpr int kStride = kSide == 0 ? 1 : kGroupRows;
  constexpr int kWide = kLanes == 16 ? 4 : 3;  // AVX-512 has 32 registers, the other paths 16
  const int64_t runs = (end - begin + kWide * kLanes - 1) / (kWide * kLanes);
  const int64_t rows_a_run = upcoming.rows_in_each(shape.sides[kSide].groups.size() * runs);
  for (const auto& group : shape.sides[kSide].groups) {
    const auto *first = shape.terms.data() + group.begin, *last = shape.terms.data() + group.end;
    const Sink* own = sinks + group.first;
    for (int column = begin; column < end;) {
      upcoming.request(rows_a_run);
      const int left = (end - column) / kLanes;
      // A run of one vector waits on its own sums, so two runs of 2 beat runs of 3 and 1.
      if (left >= kWide && (kWide != 3 || left != 4)) {
        accumulate_run<kStride, kWide>(first, last, values, rows, own, column);
        column += kWide * kLanes;
      } else if (left >= 2) {
        accumulate_run<kStride, 2>(first, last, values, rows, own, column);
        column += 2 * kLanes;
      } else {
        accumulate_run<kStride, 1>(first, last, values, rows, own, column);
        column += kLanes;
      }
    }
  }
}

static void accumulate(const TileShape& shape, int side, const float* values,
                       const float* const* rows, const Sink* sinks, int begin, int end,
                       Upcoming upcoming) {
  (side == 0 ? accumulate_side<0> : accumulate_side<1>)(shape, values, rows, sinks, begin, end,
                                                        upcoming);
}

static void add(const float* __restrict direction, float rate, int width, float* __restrict row) {
  for (int column = 0; column < width; ++column) row[column] += rate * direction[column];
}

static void adagrad(const float* direction, AdaptiveStep step, const int* bounds, int blocks,
                    float* row, float* squares) {
  for (int block = 0; block < blocks; ++block) {
    const int begin = bounds[block], end = bounds[block + 1];
    Vec lanes{};
    int column = begin;
    for (; column + kLanes <= end; column += kLanes)
      lanes += load(direction + column) * load(direction + column);
    float sum = sum_lanes(lanes);
    for (; column < end; ++column) sum += direction[column] * direction[column];
    const float total = squares[block] += sum / static_cast<float>(end - begin);
    add(direction + begin, step.rate / (__builtin_sqrtf(total) + step.epsilon), end - begin,
        row + begin);
  }
}

static void adam(const float* __restrict direction, AdaptiveStep step, int width,
                 float* __restrict row, float* __restrict mean, float* __restrict square) {
  for (int column = 0; column < width; ++column) {
    const float value = direction[column];
    const float first = mean[column] += (1 - step.beta1) * (value - mean[column]);
    const float second = square[column] += (1 - step.beta2) * (value * value - square[column]);
    row[column] += step.rate * first / (__builtin_sqrtf(second) + step.epsilon);
  }
}

#include "embedding/half_rows.inc"

static const TileMath kTileMath{copy, sum_by_node, score, weigh, accumulate,
                                add,  adagrad,     adam,  widen, narrow};
