// Collects small integers on all threads, and then gives each its place among them.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/growing.h"

namespace pgl {

// A bit for each integer stays in the CPU's cache, where a table of their ranks would not.
class IntegerSet {
 public:
  // Adds the values of these lists that are at least 0.
  void add(const std::vector<const Growing<int32_t>*>& lists, int threads);

  // Call it after the last `add`. Returns the members, ascending.
  Growing<int64_t> finish();
  int64_t size() const { return size_; }
  // Whether each member is its own rank.
  bool has_no_gaps() const { return size_ == largest_ + 1; }

  // A member's rank is the number of smaller ones. The code ~i, for i below `others`, has the rank
  // size() + i. Returns false if a code is beyond both. `ranks` may be `codes`.
  bool rank(const int32_t* codes, int64_t count, int64_t others, int32_t* ranks) const;

 private:
  struct Word {
    uint32_t bits;   // of 32 integers that follow each other
    int32_t before;  // the bits that are set in all earlier words
  };

  std::vector<std::vector<uint32_t>> bits_of_threads_;  // shared ones would move between the cores
  std::vector<Word> words_;
  int32_t largest_ = -1;
  int64_t size_ = 0;
};

}  // namespace pgl
