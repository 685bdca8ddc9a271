#include "spectral/product.h"

#include <algorithm>
#include <type_traits>

#include "base/parallel.h"
#include "base/prefetch.h"
#include "base/rounding.h"

#define PGL_SIMD_KERNEL "spectral/product.inc"
#include "base/simd_each.h"

namespace pgl {

namespace {

constexpr int64_t kWorkPerTask = 8192;

// The first row that starts at or after `work`, where each entry and each row is one unit of work.
int64_t row_at(const CsrView& matrix, int64_t work) {
  const int64_t* first = matrix.offsets;
  const auto starts_before = [&](const int64_t& offset) {
    return offset + (&offset - first) < work;
  };
  return std::partition_point(first, first + matrix.nodes, starts_before) - first;
}

}  // namespace

template <class Value>
void multiply(const ProductJob<Value>& job, const std::string& simd_path, int threads) {
  const auto rows = PGL_SIMD_PICK(simd_path, multiply_rows<Value>);
  const CsrView& matrix = job.matrix;
  parallel_for(matrix.arcs + matrix.nodes, kWorkPerTask, threads,
               [&](int64_t begin, int64_t end, int) {
                 rows(job, row_at(matrix, begin), row_at(matrix, end));
               });
}

template void multiply(const ProductJob<float>&, const std::string&, int);
template void multiply(const ProductJob<Half>&, const std::string&, int);

void renumber(const CsrView& matrix, const int32_t* new_rows, const int64_t* new_offsets,
              int threads, int32_t* indices, float* values) {
  constexpr int64_t kAhead = 32, kRowsPerTask = 4096;
  parallel_for(matrix.nodes, kRowsPerTask, threads, [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin; row < end; ++row) {
      int64_t place = new_offsets[new_rows[row]];
      for (int64_t entry = matrix.offsets[row]; entry < matrix.offsets[row + 1]; ++entry, ++place) {
        __builtin_prefetch(new_rows + matrix.neighbors[std::min(entry + kAhead, matrix.arcs - 1)],
                           0, kToSecondLevel);
        indices[place] = new_rows[matrix.neighbors[entry]];
        if (values) values[place] = matrix.weights[entry];
      }
    }
  });
}

}  // namespace pgl
