// The arithmetic of GNN layers. Each kernel does a run of rows, in one copy for each vector path.
#pragma once

#include <cstdint>
#include <string>

namespace pgl {

// A borrowed matrix whose rows lie `stride` floats apart. It may be absent, with null data.
struct Matrix {
  float* data = nullptr;
  int64_t rows = 0, columns = 0, stride = 0;

  float* row(int64_t index) const { return data + index * stride; }
};

// Arcs in CSR form by destination, already checked.
struct Arcs {
  const int64_t* offsets;
  const int32_t* sources;
  const float* weights;  // or null
  int64_t destinations, count;

  float weight(int64_t arc) const { return weights ? weights[arc] : 1.0f; }
};

// Whether a value is dropped depends on the key, its node and its column alone.
struct Dropout {
  float rate = 0;
  uint64_t key = 0;
  const int32_t* nodes = nullptr;  // by row

  float scale() const { return 1 / (1 - rate); }
  uint32_t threshold() const { return static_cast<uint32_t>(rate * 0x1p32); }
};

// out = dropout(relu(in + bias)), where each of the three is optional.
struct Activation {
  const float* bias = nullptr;
  bool relu = false;
  Dropout dropout;
};

// out[d] = destination_factor[d] * sum(weight * source_factor[s] * x[s]) + self_factor[d] * x[d]
// + addend[d]. Factors may be null, and the last two terms stop at their own lengths.
struct Sum {
  Arcs arcs;
  Matrix x;
  const int32_t* x_rows;  // source s is the row x_rows[s] of x, unless this is null
  const float *source_factor, *destination_factor, *self_factor;
  int64_t selves;
  Matrix addend, own, out;  // own[d] = x[d], if it is present
};

// out = activation(a b + addend). `b` is in panels: see pack_panels.
struct Product {
  Matrix a;
  const float* b;
  Matrix addend, out;
  Activation activation;
};

// For each head, a softmax over a destination's arcs of leaky_relu(score of the source + score of
// the destination), in which an arc counts as often as it weighs.
struct Attention {
  Arcs arcs;
  int heads;
  Matrix values;  // [sources, heads * width]
  Matrix scores;  // [sources, 2 * heads]: as a source, then as a destination
  Matrix shares;  // [arcs, heads]: the softmax, with the sign flipped where it was dropped
  Dropout dropout;
};

struct AttentionGradient {
  Matrix out, values, scores;
  Matrix logits;  // [arcs, heads], scratch
};

struct LayerNorm {
  Matrix normal;       // the rows with mean 0 and variance 1
  float* inverse_std;  // by row
  const float* gain;
};

// For each run of rows of `x`, side by side in `out`: the weighted mean, a mean in which each row
// counts `decay` times as much as the one before it, the root of the weighted variance plus
// `epsilon`, the largest value, and the weighted sum. An empty run gives zeros.
constexpr int kStatistics = 5;
struct Summary {
  const int64_t* offsets;
  const float* weights;  // by row
  float decay, epsilon;
  Matrix x, out;
};

struct AdamStep {
  float rate, decay, beta1, beta2, first_correction, second_correction, epsilon;
};

struct GnnKernels {
  int panel;  // columns in a panel of a packed matrix
  void (*sum)(const Sum&, int64_t begin, int64_t end);
  // `winners` is [destinations, columns]: the place of the largest among its row's arcs, or -1.
  void (*maximum)(const Arcs&, Matrix x, Matrix out, int32_t* winners, int64_t begin, int64_t end);
  void (*product)(const Product&, int64_t begin, int64_t end);
  // total += transpose(a) b over the rows. `total` has whole panels, and `scratch` holds one.
  void (*outer_sum)(Matrix a, Matrix b, Matrix total, float* scratch, int64_t begin, int64_t end);
  void (*activate)(const Activation&, Matrix in, Matrix out, int64_t begin, int64_t end);
  // Dropout on a flat array, in which each value has a node of its own.
  void (*drop_each)(const Dropout&, const float* in, float* out, int64_t count);
  // out = scale * gradient where `result` is positive, and 0 elsewhere. Adds its rows to `total`.
  void (*gate)(Matrix gradient, Matrix result, float scale, Matrix out, float* total, int64_t begin,
               int64_t end);
  void (*attend)(const Attention&, Matrix out, int64_t begin, int64_t end);
  void (*attend_to_logits)(const Attention&, const AttentionGradient&, int64_t begin, int64_t end);
  // `order` gives the place in the attention's arcs of each of the reversed arcs.
  void (*attend_to_sources)(const Attention&, const AttentionGradient&, const Arcs& reversed,
                            const int64_t* order, int64_t begin, int64_t end);
  void (*normalize)(const LayerNorm&, Matrix in, Matrix out, int64_t begin, int64_t end);
  void (*normalize_back)(const LayerNorm&, Matrix gradient, Matrix out, float* gain_total,
                         int64_t begin, int64_t end);
  // Adds the loss and the right answers to `totals`. A negative label is skipped.
  void (*cross_entropy)(Matrix logits, const int32_t* labels, float scale, Matrix gradient,
                        double* totals, int64_t begin, int64_t end);
  void (*adam)(AdamStep, const float* gradient, float* value, float* mean, float* square,
               int64_t count);
  void (*summarize)(const Summary&, int64_t begin, int64_t end);
  void (*summarize_back)(const Summary&, Matrix gradient, Matrix to_x, int64_t begin, int64_t end);
};

// The rows that outer_sum takes at a time.
constexpr int kOuterRows = 96;

const GnnKernels& gnn_kernels(const std::string& simd_path);

}  // namespace pgl
