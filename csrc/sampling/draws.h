// Keyed draws of indices: `each` for every item, from that item's own stream.
#pragma once

#include <cstdint>

#include "sampling/alias.h"

namespace pgl {

struct DrawJob {
  const int64_t* items;  // [count]
  int64_t count, each;
  uint64_t key;
  int32_t* drawn;  // [count, each]
};

// From [0, size): by the alias table, or uniformly if it is null.
inline void draw_indices(const AliasEntry* table, int64_t size, const DrawJob& job) {
  for (int64_t i = 0; i < job.count; ++i) {
    Random random(job.key, job.items[i]);
    int32_t* drawn = job.drawn + i * job.each;
    for (int64_t k = 0; k < job.each; ++k) {
      drawn[k] = static_cast<int32_t>(table ? draw_alias(table, size, random) : random.below(size));
    }
  }
}

}  // namespace pgl
