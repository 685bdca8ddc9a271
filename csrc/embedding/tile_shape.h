// The weights of one kind of tile, compiled into the blocks that are not all zero.
//
// A tile scores L centres against L + K contexts: the walk itself, then its negatives. Both sides
// are cut into groups of 4 rows, and a block is one group against another. Inside a block, the
// value for centre i and context j lies at 4 * j + i. The walk is padded to whole groups, so a
// block holds only positives or only negatives.
#pragma once

#include <cstdint>
#include <vector>

#include "base/aligned.h"

namespace pgl {

constexpr int kGroupRows = 4;
constexpr int kBlockSize = kGroupRows * kGroupRows;

// Positions number a tile's padded rows: the centres, the walk as contexts, then the negatives.
struct TileSize {
  int walk, negatives;
  int shift = 0;  // padding before the walk as contexts, which can fit the band into fewer blocks

  int columns() const { return walk + negatives; }
  int centres() const { return static_cast<int>(round_up(walk, kGroupRows)); }
  int first_negative() const {
    return centres() + static_cast<int>(round_up(shift + walk, kGroupRows));
  }
  int positions() const {
    return first_negative() + static_cast<int>(round_up(negatives, kGroupRows));
  }
  int context_position(int column) const {
    return column < walk ? centres() + shift + column : first_negative() + column - walk;
  }
};

struct TileShape {
  struct Block {
    int32_t centre, context;  // the first position of each group
    float sign;               // 1 for positives, -1 for negatives
  };
  // One row's part in a group's gradient.
  struct Term {
    int32_t coefficient;  // the first of 4 among the tile's values; they lie 1 or 4 apart
    int32_t source;       // the position of the row that they multiply
  };
  struct Group {
    int32_t first;       // position
    int32_t begin, end;  // terms
  };
  // A position with weight.
  struct Use {
    int32_t position, column;
    float mass;  // the sum of its weights
  };
  struct Side {
    std::vector<Use> uses;
    std::vector<Group> groups;
  };

  // `dense` is [walk, walk + negatives].
  TileShape(const float* dense, TileSize size);

  std::vector<Block> blocks;
  AlignedFloats weights;  // kBlockSize a block
  std::vector<Term> terms;
  Side sides[2];  // centres, contexts
};

// The shift that leaves the fewest blocks of a shape's weights.
int best_shift(const float* dense, TileSize size);

}  // namespace pgl
