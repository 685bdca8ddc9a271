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

// `tile` is [columns, kTileRows]: the sources of the lists from `list` on, of which `rows` exist.
PGL_INLINE void offer_tile(TopLists& lists, int64_t list, int64_t rows, const float* tile,
                           const float* panel, int64_t columns, int64_t first) {
  Vec totals[kTileRows][kPanelVectors] = {};
#pragma GCC unroll 4
  for (int64_t c = 0; c < columns; ++c, tile += kTileRows, panel += kPanel) {
    Vec across[kPanelVectors];
    for (int v = 0; v < kPanelVectors; ++v) across[v] = load(panel + v * kLanes);
#pragma GCC unroll 6
    for (int row = 0; row < kTileRows; ++row) {
      const Vec down = splat(tile[row]);
      for (int v = 0; v < kPanelVectors; ++v) totals[row][v] += down * across[v];
    }
  }
  float scores[kTileRows][kPanel];
  IntVec beats = {};
#pragma GCC unroll 6
  for (int row = 0; row < kTileRows; ++row) {
    const Vec bar = splat(row < rows ? lists.bars()[list + row] : INFINITY);
#pragma GCC unroll 4
    for (int v = 0; v < kPanelVectors; ++v) {
      const Vec score = totals[row][v] + load(panel + v * kLanes);
      store(scores[row] + v * kLanes, score);
      beats |= score > bar;
    }
  }
  if (!any_lane(beats)) return;
  for (int row = 0; row < rows; ++row) {
    for (int at = 0; at < kPanel; ++at)
      lists.offer(list + row, static_cast<int32_t>(first + at), scores[row][at]);
  }
}

// `tiles` is zeros, with room for the sources from `begin` to `end` in whole tiles.
static void offer_panels(TopLists& lists, const Products& job, const float* panel, int64_t begin,
                         int64_t end, float* tiles) {
  const int64_t columns = job.columns;
  for (int64_t row = 0; row < end - begin; ++row) {
    float* to = tiles + (row - row % kTileRows) * columns + row % kTileRows;
    for (int64_t c = 0; c < columns; ++c)
      to[c * kTileRows] = job.sources[(begin + row) * columns + c];
  }
  for (int64_t at = 0; at < job.count; at += kPanel, panel += (columns + 1) * kPanel) {
    for (int64_t list = begin; list < end; list += kTileRows) {
      offer_tile(lists, list, std::min<int64_t>(kTileRows, end - list),
                 tiles + (list - begin) * columns, panel, columns, job.first + at);
    }
  }
}
