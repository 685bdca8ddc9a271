// One optimizer step on a batch of tiles. Lock-free training is this step on batches of one tile,
// taken by many threads at once.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/row_index.h"
#include "embedding/tile_math.h"

namespace pgl {

enum class Optimizer { kSgd, kAdagrad, kAdam };

// One rank's columns of a table.
struct Table {
  void* values;              // [rows, width], of float32 or float16
  float* states[2];          // Adagrad: [rows, blocks]. Adam: two of [rows, width].
  const float* rate_scales;  // [rows], or null: a factor on each row's step

  float rate_scale(int64_t row) const { return rate_scales ? rate_scales[row] : 1.0f; }
};

struct Model {
  std::vector<Table> tables;  // centres then contexts, or one table for both
  int64_t rows;
  std::vector<int> bounds;  // of the column blocks, from 0 to the width
  TileSize size;
  std::vector<TileShape> shapes;
  int64_t values_per_tile = 0;  // of the largest shape
  Optimizer optimizer;
  float step_cap, free_mass;  // see models/skipgram/rule.py
  float beta1, beta2, epsilon;
  const TileMath* math;
  bool half;         // whether the tables are float16
  int first_column;  // of this rank, in the whole table

  int width() const { return bounds.back(); }
  int row_bytes() const { return width() * (half ? 2 : 4); }
  template <class T = float>
  T* row(int table, int64_t row) const {
    return reinterpret_cast<T*>(static_cast<char*>(tables[table].values) + row * row_bytes());
  }
  int table_of(int side) const { return tables.size() == 1 ? 0 : side; }
  float damped(float rate, float mass) const {
    return std::min(rate, std::max(step_cap, rate * free_mass) / mass);
  }
};

// Every node at a position with weight must be a row of the tables.
struct Tiles {
  const int32_t* nodes;   // [count, walk + negatives]
  const int32_t* shapes;  // [count]
  int64_t count;

  Tiles slice(int64_t begin, int64_t end, TileSize size) const {
    return {nodes + begin * size.columns(), shapes + begin, end - begin};
  }
};

class TileStep {
 public:
  explicit TileStep(const Model& model);

  // Writes this rank's part of each logit to values[tiles.count, model.values_per_tile]. The update
  // will prefetch the rows of `next`.
  void score(const Tiles& tiles, const Tiles& next, int threads, float* values);

  // For the tiles [begin, end) of the batch that was last scored, writes the coefficients of the
  // descent direction to `values`, and returns the loss. `logits` and `values` hold the whole
  // batch.
  double weigh(Logits logits, int64_t begin, int64_t end, int threads, float* values);

  // Takes the step, from the coefficients of all tiles. The result does not depend on `threads`.
  // `key` names the step, for rounding to float16.
  void update(const float* values, float rate, uint64_t key, int threads);

 private:
  // The distinct rows that the batch uses from one table.
  struct Rows {
    RowIndex index;
    std::vector<int32_t> slots;  // by tile and position
    std::vector<float> mass;     // by slot
    AlignedFloats copies, directions;
    bool copied = false;           // or read in place
    bool stepped_in_copy = false;  // or through `directions`
  };

  void index_rows(const Tiles& tiles, int table);
  void copy_rows(int table, int threads);
  Upcoming list_rows(const Tiles& tiles);
  Upcoming sources_of(int64_t tile, int begin, int end) const;
  void aim_sources(const Tiles& tiles, int64_t tile);
  void clear_directions(int table, int threads);
  void aim_sinks(int64_t tile, float rate);
  void apply_directions(int table, int64_t begin, int64_t end, float rate, uint64_t key);

  const Model& model_;
  const int stride_;  // the width, padded to whole cache lines
  // SGD on rows of whole cache lines adds straight from registers to the table.
  const bool direct_;
  Rows rows_[2];
  AlignedFloats zeros_;
  std::vector<const TileShape*> shapes_;  // by tile
  std::vector<float> losses_;             // by tile
  std::vector<const float*> sources_;     // by tile and position
  std::vector<Sink> sinks_;               // by tile and position
  std::vector<const float*> upcoming_;
  Upcoming after_;  // the rows of the next batch
};

// Steps tile by tile, with threads racing on the tables. `rates` and `keys` are by tile. Returns
// the loss.
double train_lock_free(const Model& model, const Tiles& tiles, const float* rates,
                       const uint64_t* keys, int threads);

}  // namespace pgl
