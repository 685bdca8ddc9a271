#include "spectral/product.h"

#include <algorithm>

#include "base/parallel.h"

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

void multiply(const ProductJob& job, const std::string& simd_path, int threads) {
  const auto rows = PGL_SIMD_PICK(simd_path, multiply_rows);
  const CsrView& matrix = job.matrix;
  parallel_for(matrix.arcs + matrix.nodes, kWorkPerTask, threads,
               [&](int64_t begin, int64_t end, int) {
                 rows(job, row_at(matrix, begin), row_at(matrix, end));
               });
}

}  // namespace pgl
