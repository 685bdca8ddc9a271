// Draws the tiles of DeepWalk and node2vec, with the code and the keys that the CPU uses.
// A tile is a row of `nodes`: its walk, then its negatives. Tile t is the item first_item + t.
#include "cuda/prelude.cuh"
#include "sampling/held_steps.h"

using namespace pgl;

// One thread a walk. `lengths` gets the nodes before a sink, which are followed by -1.
PGL_KERNEL(128, 1)
draw_walks(const int64_t* offsets, const int32_t* neighbors, const float* weights,
           const void* alias, const double* totals, int biased, double back, double far,
           const int32_t* starts, int64_t first_item, int tiles, int walk_len, int node_columns,
           uint64_t key, int32_t* nodes, int32_t* lengths) {
  const int64_t tile = thread_number();
  if (tile >= tiles) return;
  const FirstOrderStep first_order{offsets, neighbors, static_cast<const AliasEntry*>(alias)};
  const SecondOrderStep second_order{first_order, weights, totals, back, far};
  Random random(key, first_item + tile);
  int32_t* walk = nodes + tile * node_columns;
  int32_t from = -1, at = walk[0] = starts[tile], length = 1;
  for (int position = 1; position < walk_len; ++position) {
    if (at >= 0) {
      const int32_t next = biased && position > 1 ? second_order.next(from, at, random)
                                                  : first_order.next(at, random);
      from = at, at = next;
    }
    walk[position] = at;
    length += at >= 0;
  }
  lengths[tile] = length;
}

// One thread a negative, from [0, size): by the alias table, or uniformly without one.
PGL_KERNEL(256, 1)
draw_negatives(const void* alias, int64_t size, int64_t first_item, int tiles, int walk_len,
               int node_columns, uint64_t key, int32_t* nodes) {
  const int each = node_columns - walk_len, own = static_cast<int>(thread_number() % each);
  const int64_t tile = thread_number() / each;
  if (tile >= tiles) return;
  Random random(key, first_item + tile);
  random.skip(alias ? kNumbersPerAliasDraw * own : own);
  nodes[tile * node_columns + walk_len + own] = static_cast<int32_t>(
      alias ? draw_alias(static_cast<const AliasEntry*>(alias), size, random) : random.below(size));
}

// As draw_walks, for walks that record the rows of a hand. `starts` are nodes.
PGL_KERNEL(128, 1)
draw_held_walks(const int64_t* offsets, const int32_t* neighbors, const void* alias,
                const int32_t* slots, int shift, int most_passes, const int32_t* starts,
                int64_t first_item, int tiles, int walk_len, int node_columns, uint64_t key,
                int32_t* nodes, int32_t* lengths) {
  const int64_t tile = thread_number();
  if (tile >= tiles) return;
  const FirstOrderStep graph{offsets, neighbors, static_cast<const AliasEntry*>(alias)};
  const Hand hand{slots, shift};
  int32_t* rows = nodes + tile * node_columns;
  HeldWalk walk(hand, starts[tile], most_passes, Random(key, first_item + tile), rows);
  while (!walk.has_ended(walk_len)) walk.try_arc(graph, hand, walk.choose_arc(graph));
  walk.pad_to(walk_len);
  lengths[tile] = walk.length();
}

// One thread a negative, among the rows of a hand.
PGL_KERNEL(256, 1)
draw_held_negatives(const void* slot_alias, const int32_t* chunks, int64_t size,
                    const void* node_alias, int shift, int64_t first_item, int tiles, int walk_len,
                    int node_columns, uint64_t key, int32_t* nodes) {
  const int each = node_columns - walk_len, own = static_cast<int>(thread_number() % each);
  const int64_t tile = thread_number() / each;
  if (tile >= tiles) return;
  const HeldDraw draw{static_cast<const AliasEntry*>(slot_alias), chunks, size,
                      static_cast<const AliasEntry*>(node_alias), shift};
  Random random(key, first_item + tile);
  random.skip(HeldDraw::kNumbers * own);
  nodes[tile * node_columns + walk_len + own] = draw.row(random);
}

// One warp a batch: `ends` gets the running sum of the walks' lengths within each batch.
PGL_KERNEL(256, 1)
count_visits(const int32_t* lengths, int tiles, int batch_size, int32_t* ends) {
  const int64_t begin = thread_number() / kWarp * batch_size;
  const int64_t end = min(begin + batch_size, int64_t{tiles});
  int32_t before = 0;
  for (int64_t first = begin; first < end; first += kWarp) {
    const int64_t tile = first + lane_number();
    int32_t sum = tile < end ? lengths[tile] : 0;
    for (int distance = 1; distance < kWarp; distance *= 2) {
      const int32_t lower = __shfl_up_sync(kAllLanes, sum, distance);
      if (lane_number() >= distance) sum += lower;
    }
    if (tile < end) ends[tile] = before + sum;
    before += __shfl_sync(kAllLanes, sum, kWarp - 1);
  }
}

// One thread a negative, from the nodes that the walks of its own batch visit.
PGL_KERNEL(256, 1)
draw_visited(const int32_t* ends, int batch_size, int64_t first_item, int tiles, int walk_len,
             int node_columns, uint64_t key, int32_t* nodes) {
  const int each = node_columns - walk_len, own = static_cast<int>(thread_number() % each);
  const int64_t tile = thread_number() / each;
  if (tile >= tiles) return;
  const int64_t begin = tile / batch_size * batch_size;
  int64_t low = begin, high = min(begin + batch_size, int64_t{tiles}) - 1;
  Random random(key, first_item + tile);
  random.skip(own);
  const int64_t visit = random.below(ends[high]);
  while (low < high) {  // to the first walk that ends after that visit
    const int64_t middle = (low + high) / 2;
    if (ends[middle] > visit) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  const int64_t position = visit - (low > begin ? ends[low - 1] : 0);
  nodes[tile * node_columns + walk_len + own] = nodes[low * node_columns + position];
}
