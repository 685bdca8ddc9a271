#include "ranking/top_lists.h"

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
      passed_(offsets_.begin(), offsets_.end() - 1),
      entries_(passed_.size() * 2 * top),
      counts_(passed_.size()),
      bars_(passed_.size(), kLowest) {}

void TopLists::insert(int64_t list, int32_t target, float score) {
  const int64_t end = offsets_[list + 1];
  int64_t& next = passed_[list];
  while (next < end && excluded_[next] < target) ++next;
  if (next < end && excluded_[next] == target) return;
  Entry* entries = entries_.data() + list * 2 * top_;
  entries[counts_[list]++] = {score, target};
  if (counts_[list] < 2 * top_) return;
  std::nth_element(entries, entries + top_ - 1, entries + 2 * top_);
  counts_[list] = top_;
  bars_[list] = entries[top_ - 1].score;
}

void TopLists::write(int32_t* targets, float* scores) const {
  std::vector<Entry> sorted;
  for (int64_t list = 0; list < size(); ++list) {
    const Entry* entries = entries_.data() + list * 2 * top_;
    sorted.assign(entries, entries + counts_[list]);
    std::sort(sorted.begin(), sorted.end());
    sorted.resize(top_, Entry{kLowest, -1});
    for (const Entry& entry : sorted) *targets++ = entry.target, *scores++ = entry.score;
  }
}

Panels::Panels(const float* targets, const float* bias, int64_t count, int64_t columns,
               std::string path, int threads)
    : count(count), columns(columns), simd_path(std::move(path)) {
  const int64_t width = PGL_SIMD_PICK(simd_path, kPanel);
  const int64_t panels = (count + width - 1) / width, floats = (columns + 1) * width;
  size_t room = (panels * floats + kMaxLanes) * sizeof(float);
  memory.reset(new float[room / sizeof(float)]);
  void* start = memory.get();
  values = static_cast<float*>(
      std::align(kMaxLanes * sizeof(float), panels * floats * sizeof(float), start, room));
  parallel_for(panels * width, 16 * width, threads, [&](int64_t begin, int64_t end, int) {
    for (int64_t target = begin; target < end; ++target) {
      float* to = values + target / width * floats + target % width;
      const bool real = target < count;
      for (int64_t c = 0; c < columns; ++c)
        to[c * width] = real ? targets[target * columns + c] : 0;
      to[columns * width] = real ? bias[target] : kLowest;
    }
  });
}

void offer_products(TopLists& lists, const Products& job, int threads) {
  const auto multiply = PGL_SIMD_PICK(job.targets.simd_path, offer_panels);
  constexpr int64_t kListsAtOnce = 96;  // their vectors stay in cache while the panels pass
  parallel_for(lists.size(), kListsAtOnce, threads, [&](int64_t begin, int64_t end, int) {
    std::vector<float> tiles(kListsAtOnce * job.targets.columns);
    int64_t next_extra[kListsAtOnce] = {};
    for (int64_t list = begin; job.extra && list < end; ++list)
      next_extra[list - begin] = job.extra->find(list, job.first);
    multiply(lists, job, begin, end, tiles.data(), next_extra);
  });
}

}  // namespace pgl
