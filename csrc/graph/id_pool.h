// Turns columns of text into int32 codes and one dictionary of the distinct values.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "graph/growing.h"

namespace pgl {

class IdPool {
 public:
  explicit IdPool(int columns) : codes(columns) {}

  void add(int column, std::string_view text);

  // Afterwards a code below integers.size() is a place in `integers`, which ascend, and each
  // other code is integers.size() plus a place among the texts.
  void finish();

  std::vector<Growing<int32_t>> codes;
  Growing<int64_t> integers;
  Growing<int64_t> text_ends;
  Growing<char> text_bytes;

 private:
  // Until `finish`, a small integer is its own code and text number i has the code ~i.
  static constexpr int32_t kSmall = 1 << 27;
  // Texts are looked up in batches, so that their cache misses overlap.
  static constexpr size_t kBatch = 128;

  struct Slot {
    uint32_t hash = 0;
    int32_t code = 0;  // 0 if free
    uint64_t start : 48, length : 16;
  };
  struct Waiting {
    uint32_t hash, start, length;
    int column;
    int64_t row;
  };

  void resolve();
  void grow();

  std::vector<Slot> slots_ = std::vector<Slot>(4 * kBatch);
  std::vector<Waiting> waiting_;
  std::string waiting_bytes_;
  int32_t largest_ = -1;
};

}  // namespace pgl
