#include "embedding/tile_shape.h"

#include <algorithm>

namespace pgl {

TileShape::TileShape(const float* dense, TileSize size) {
  const int centres = size.centres(), positions = size.positions();
  std::vector<float> padded(static_cast<size_t>(centres) * positions), mass(positions);
  const auto at = [&](int centre, int context) -> float& {
    return padded[centre * positions + context];
  };
  for (int centre = 0; centre < size.walk; ++centre) {
    for (int column = 0; column < size.columns(); ++column) {
      const int context = size.context_position(column);
      const float weight = at(centre, context) = dense[centre * size.columns() + column];
      mass[centre] += weight;
      mass[context] += weight;
    }
  }
  for (int column = 0; column < size.columns(); ++column) {
    const int context = size.context_position(column);
    if (column < size.walk && mass[column] > 0)
      sides[0].uses.push_back({column, column, mass[column]});
    if (mass[context] > 0) sides[1].uses.push_back({context, column, mass[context]});
  }

  std::vector<float> packed;
  std::vector<std::vector<Term>> by_group(positions / kGroupRows);
  for (int centre = 0; centre < centres; centre += kGroupRows) {
    for (int context = centres; context < positions; context += kGroupRows) {
      float block[kBlockSize];
      bool centre_used[kGroupRows] = {}, context_used[kGroupRows] = {}, used = false;
      for (int cell = 0; cell < kBlockSize; ++cell) {
        const int i = cell % kGroupRows, j = cell / kGroupRows;
        block[cell] = at(centre + i, context + j);
        if (block[cell] > 0) centre_used[i] = context_used[j] = used = true;
      }
      if (!used) continue;
      const auto first = static_cast<int32_t>(packed.size());
      for (int k = 0; k < kGroupRows; ++k) {
        if (context_used[k])
          by_group[centre / kGroupRows].push_back({first + kGroupRows * k, context + k});
        if (centre_used[k]) by_group[context / kGroupRows].push_back({first + k, centre + k});
      }
      blocks.push_back({centre, context, context < size.first_negative() ? 1.0f : -1.0f});
      packed.insert(packed.end(), block, block + kBlockSize);
    }
  }
  std::copy(packed.begin(), packed.end(), weights.reserve(static_cast<int64_t>(packed.size())));

  for (int first = 0; first < positions; first += kGroupRows) {
    const auto& own = by_group[first / kGroupRows];
    if (own.empty()) continue;
    const auto begin = static_cast<int32_t>(terms.size());
    terms.insert(terms.end(), own.begin(), own.end());
    sides[first >= centres].groups.push_back({first, begin, static_cast<int32_t>(terms.size())});
  }
}

int best_shift(const float* dense, TileSize size) {
  size_t blocks[kGroupRows];
  for (size.shift = 0; size.shift < kGroupRows; ++size.shift)
    blocks[size.shift] = TileShape(dense, size).blocks.size();
  return static_cast<int>(std::min_element(blocks, blocks + kGroupRows) - blocks);
}

}  // namespace pgl
