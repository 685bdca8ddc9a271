// Multiplies tiles of sources by panels of targets. Compiled once for each vector path.

constexpr int kTileRows = 6;
constexpr int kPanelVectors = kLanes == 16 ? 4 : 2;  // with the rows, this fills the registers
constexpr int kPanel = kPanelVectors * kLanes;

PGL_INLINE bool any_lane(IntVec mask) {
  uint64_t words[kLanes / 2], any = 0;
  std::memcpy(words, &mask, sizeof(mask));
  for (const uint64_t word : words) any |= word;
  return any;
}

// Adds a list's extra scores for the panel that starts at `first`, and moves `next` past them.
PGL_INLINE void add_extra(const SparseRows& extra, int64_t list, int64_t first, int64_t& next,
                          float* scores) {
  const int64_t end = extra.offsets[list + 1];
  for (; next < end && extra.items[next] < first + kPanel; ++next)
    scores[extra.items[next] - first] += extra.values[next];
}

// `tile` is [columns, kTileRows]: the sources of the lists from `list` on, of which `rows` exist.
template <int kRows>
PGL_INLINE void offer_tile(TopLists& lists, const Products& job, int64_t list, int64_t rows,
                           const float* tile, const float* panel, int64_t first,
                           int64_t* next_extra) {
  Vec totals[kRows][kPanelVectors] = {};
#pragma GCC unroll 4
  for (int64_t c = job.targets.columns; c > 0; --c, tile += kTileRows, panel += kPanel) {
    Vec across[kPanelVectors];
    for (int v = 0; v < kPanelVectors; ++v) across[v] = load(panel + v * kLanes);
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) {
      const Vec down = splat(tile[row]);
      for (int v = 0; v < kPanelVectors; ++v) totals[row][v] += down * across[v];
    }
  }
  alignas(64) float scores[kRows][kPanel];
#pragma GCC unroll 6
  for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
    for (int v = 0; v < kPanelVectors; ++v)
      store(scores[row] + v * kLanes, totals[row][v] + load(panel + v * kLanes));
  }
  for (int row = 0; job.extra && row < rows; ++row)
    add_extra(*job.extra, list + row, first, next_extra[row], scores[row]);
  for (int row = 0; row < rows; ++row) {
    const Vec bar = splat(lists.bars()[list + row]);
    IntVec beats = {};
    for (int v = 0; v < kPanelVectors; ++v) beats |= load(scores[row] + v * kLanes) > bar;
    if (!any_lane(beats)) continue;
    for (int at = 0; at < kPanel; ++at)
      lists.offer(list + row, static_cast<int32_t>(first + at), scores[row][at]);
  }
}

// `tiles` is zeros, with room for the sources from `begin` to `end` in whole tiles. `next_extra`
// has the place of each one's first extra score.
static void offer_panels(TopLists& lists, const Products& job, int64_t begin, int64_t end,
                         float* tiles, int64_t* next_extra) {
  const int64_t columns = job.targets.columns;
  for (int64_t row = 0; row < end - begin; ++row) {
    float* to = tiles + (row - row % kTileRows) * columns + row % kTileRows;
    for (int64_t c = 0; c < columns; ++c)
      to[c * kTileRows] = job.sources[(begin + row) * columns + c];
  }
  const float* panel = job.targets.values;
  for (int64_t at = 0; at < job.targets.count; at += kPanel, panel += (columns + 1) * kPanel) {
    for (int64_t list = begin; list < end; list += kTileRows) {
      const int64_t rows = std::min<int64_t>(kTileRows, end - list), first = job.first + at;
      const float* tile = tiles + (list - begin) * columns;
      int64_t* next = next_extra + (list - begin);
      if (rows == 1) {
        offer_tile<1>(lists, job, list, rows, tile, panel, first, next);
      } else {
        offer_tile<kTileRows>(lists, job, list, rows, tile, panel, first, next);
      }
    }
  }
}
