#include "ranking/top_lists.h"

#include <memory>

#include "base/parallel.h"

#define PGL_SIMD_KERNEL "ranking/products.inc"
#include "base/simd_each.h"

namespace pgl {

namespace {
constexpr float kLowest = -std::numeric_limits<float>::infinity();
}

TopLists::TopLists(int64_t top, std::vector<int64_t> offsets, std::vector<int32_t> excluded)
    : top_(top),
      offsets_(std::move(offsets)),
      excluded_(std::move(excluded)),
      heaps_((offsets_.size() - 1) * top, Entry{kLowest, -1}),
      bars_(offsets_.size() - 1, kLowest) {}

void TopLists::insert(int64_t list, int32_t target, float score) {
  const int32_t* excluded = excluded_.data();
  if (std::binary_search(excluded + offsets_[list], excluded + offsets_[list + 1], target)) return;
  Entry* heap = heaps_.data() + list * top_;
  std::pop_heap(heap, heap + top_);
  heap[top_ - 1] = {score, target};
  std::push_heap(heap, heap + top_);
  bars_[list] = heap[0].score;
}

void TopLists::write(int32_t* targets, float* scores) const {
  std::vector<Entry> sorted(top_);
  for (int64_t list = 0; list < size(); ++list) {
    std::copy_n(heaps_.data() + list * top_, top_, sorted.data());
    std::sort(sorted.begin(), sorted.end());
    for (const Entry& entry : sorted) *targets++ = entry.target, *scores++ = entry.score;
  }
}

void offer_products(TopLists& lists, const Products& job, const std::string& simd_path,
                    int threads) {
  const int64_t width = PGL_SIMD_PICK(simd_path, kPanel);
  const auto multiply = PGL_SIMD_PICK(simd_path, offer_panels);

  // A panel holds `width` targets by column, and then their biases. Padding scores -infinity.
  const int64_t panels = (job.count + width - 1) / width, floats = (job.columns + 1) * width;
  size_t room = (panels * floats + kMaxLanes) * sizeof(float);
  const std::unique_ptr<float[]> memory(new float[room / sizeof(float)]);
  void* start = memory.get();
  auto* packed = static_cast<float*>(
      std::align(kMaxLanes * sizeof(float), panels * floats * sizeof(float), start, room));
  parallel_for(panels * width, 16 * width, threads, [&](int64_t begin, int64_t end, int) {
    for (int64_t target = begin; target < end; ++target) {
      float* to = packed + target / width * floats + target % width;
      const bool real = target < job.count;
      for (int64_t c = 0; c < job.columns; ++c)
        to[c * width] = real ? job.targets[target * job.columns + c] : 0;
      to[job.columns * width] = real ? job.bias[target] : kLowest;
    }
  });

  constexpr int64_t kListsAtOnce = 96;  // their vectors stay in cache while the panels pass
  parallel_for(lists.size(), kListsAtOnce, threads, [&](int64_t begin, int64_t end, int) {
    std::vector<float> scratch(kListsAtOnce * job.columns);
    multiply(lists, job, packed, begin, end, scratch.data());
  });
}

void offer_scores(TopLists& lists, const float* scores, int64_t count, int32_t first) {
  const int64_t size = lists.size();
  const float* bars = lists.bars();
  for (int64_t target = 0; target < count; ++target, scores += size) {
    int any = 0;
    for (int64_t list = 0; list < size; ++list) any |= scores[list] > bars[list];
    if (!any) continue;
    for (int64_t list = 0; list < size; ++list)
      lists.offer(list, static_cast<int32_t>(first + target), scores[list]);
  }
}

}  // namespace pgl
