// Sorts texts by their bytes, on all threads.
#pragma once

#include <cstdint>
#include <string_view>

#include "graph/growing.h"

namespace pgl {

struct Texts {
  const int64_t* offsets;  // [count + 1]
  const char* bytes;
  int64_t count;

  std::string_view operator[](int64_t i) const {
    return {bytes + offsets[i], static_cast<size_t>(offsets[i + 1] - offsets[i])};
  }
};

// Fills `offsets` and `bytes` with the distinct texts in order, and ranks[count] with each text's
// place among them.
void rank_texts(const Texts& texts, int threads, Growing<int64_t>& offsets, Growing<char>& bytes,
                int32_t* ranks);

}  // namespace pgl
