#include "ranking/smooth_ndcg.h"

#include "base/aligned.h"
#include "base/parallel.h"

#define PGL_SIMD_KERNEL "ranking/smooth_ndcg.inc"
#include "base/simd_each.h"

namespace pgl {

void smooth_ndcg(const Shortlists& lists, const float* constants, double* out,
                 const std::string& simd_path, int threads) {
  constexpr int64_t kUsersAtOnce = 64;
  const auto add = PGL_SIMD_PICK(simd_path, add_smooth_ndcg);
  const int64_t size = lists.weights + 3, blocks = (lists.users + kUsersAtOnce - 1) / kUsersAtOnce;
  std::vector<std::vector<double>> sums(blocks);
  parallel_for(lists.users, kUsersAtOnce, threads, [&](int64_t begin, int64_t end, int) {
    AlignedFloats scratch;
    scratch.reserve(7 * lists.width);
    std::vector<double> sum(size);
    for (int64_t user = begin; user < end; ++user)
      add(lists, user, constants, scratch.data(), sum.data());
    sums[begin / kUsersAtOnce] = std::move(sum);
  });
  std::fill_n(out, size, 0.0);
  for (const auto& sum : sums) {
    for (int64_t at = 0; at < size; ++at) out[at] += sum[at];
  }
}

}  // namespace pgl
