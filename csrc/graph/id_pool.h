// Turns columns of text into int32 codes and one dictionary of the distinct values.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "graph/growing.h"
#include "graph/integer_set.h"
#include "graph/text_index.h"

namespace pgl {

// While ids are added, each has a draft code that never changes, so that the codes can be taken
// away piece by piece. Once all are known, `rank` turns draft codes into places in the dictionary.
class IdPool {
 public:
  // An integer below it is its own draft code. Text number i has the code ~i.
  static constexpr int32_t kSmall = 1 << 27;

  // Rows that one thread reads. It leaves the pool as it is, so many can be filled at once.
  class Piece {
   public:
    explicit Piece(const IdPool& pool) : codes(pool.codes.size()), index_(pool.texts) {}

    void add(int column, std::string_view text);
    void add(int column, int64_t integer) {
      if (integer < 0 || integer >= kSmall) return add_as_text(column, integer);
      codes[column].push(static_cast<int32_t>(integer));
    }
    // Call it after the last `add`.
    void close() { look_up(); }
    void clear();

    // By column. Integers that are at least 0 and below kSmall may be put here directly.
    std::vector<Growing<int32_t>> codes;

   private:
    friend class IdPool;
    void add_as_text(int column, int64_t integer);
    void look_up();

    const TextIndex& index_;
    TextIndex::Batch waiting_, unknown_;
  };

  explicit IdPool(int columns) : codes(columns) {}
  IdPool(const IdPool&) = delete;

  // Moves the rows of these closed pieces, in order, to `codes`.
  void append(const std::vector<Piece*>& pieces, int threads);

  // These two need `integers` to be finished. The dictionary is its members, then the texts.
  bool drafts_are_ranks() const { return !texts.ends.size() && integers.has_no_gaps(); }
  // False if a code is not one of this pool's. `ranks` may be `drafts`.
  bool rank(const int32_t* drafts, int64_t count, int threads, int32_t* ranks) const;

  std::vector<Outbox<int32_t>> codes;  // the draft codes of each column
  IntegerSet integers;
  TextIndex texts{INT32_MAX - kSmall};
};

}  // namespace pgl
