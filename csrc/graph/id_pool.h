// Turns columns of text into int32 codes and one dictionary of the distinct values.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "graph/growing.h"

namespace pgl {

// While ids are added, each has a draft code that never changes, so that the codes can be taken
// away piece by piece. Once all are known, `rank` turns draft codes into places in the dictionary.
class IdPool {
 public:
  // An integer below it is its own draft code. Text number i has the code ~i.
  static constexpr int32_t kSmall = 1 << 27;

  explicit IdPool(int columns) : codes_(columns) {}
  IdPool(const IdPool&) = delete;

  void add(int column, std::string_view text);
  void add(int column, int64_t integer);
  // Room for `count` integers, which must be at least 0 and below kSmall.
  int32_t* add_small(int column, int64_t count) { return codes_[column].extend(count); }

  // The draft codes of each column, since the last call.
  std::vector<Growing<int32_t>> take();

  // Call it after the last `take`. The dictionary is `integers`, which ascend, then the texts.
  void finish();
  bool drafts_are_ranks() const { return !text_ends.size() && integers.size() == largest_ + 1; }
  // False if a code is not one of this pool's.
  bool rank(const int32_t* drafts, int64_t count, int threads, int32_t* ranks) const;

  int columns() const { return static_cast<int>(codes_.size()); }

  Growing<int64_t> integers;
  Growing<int64_t> text_ends;
  Growing<char> text_bytes;

 private:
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

  std::vector<Growing<int32_t>> codes_;
  // A bit for each small integer stays in the CPU's cache, where a table of their ranks would not.
  std::vector<uint64_t> present_;
  std::vector<int32_t> before_;  // the bits that are set before each word
  std::vector<Slot> slots_ = std::vector<Slot>(4 * kBatch);
  std::vector<Waiting> waiting_;
  std::string waiting_bytes_;
  int32_t largest_ = -1;
};

}  // namespace pgl
