// Reads a table of text, block by block, into coded columns and a matrix of numbers.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "graph/id_pool.h"
#include "graph/plain_rows.h"
#include "graph/row_splitter.h"
#include "graph/table_form.h"

namespace pgl {

// Threads read a block's pieces at once, each on the guess that its piece begins with a row. The
// pieces are then checked in order, so the result and the errors are those of a single thread.
class TableScanner {
 public:
  using Cells = std::vector<std::string>;
  // Is given the number, text and cells of a row that does not fit. It throws, or returns cells
  // that fit (with points as decimal marks), or nothing to skip the row.
  using Mend = std::function<std::optional<Cells>(int64_t, std::string_view,
                                                  const std::vector<std::string_view>&)>;

  TableScanner(TableForm form, int64_t first_line, int threads, Mend mend);
  ~TableScanner();

  // A block may end anywhere. Returns the bytes of the unfinished row that it keeps for the next.
  int64_t feed(std::string_view block, bool last);

  IdPool ids, texts;
  IdPool heads{1};        // the first cells of ragged rows that had no other
  Outbox<float> numbers;  // row by row
  int64_t line;           // the number of the next line
  int64_t marked_rows = 0, comments = 0;

 private:
  struct Piece;
  // What pieces are cut from.
  struct Text {
    const char* end;
    const char* plain_end;  // as PlainRows::limit gives it
    bool is_last;
  };

  std::string_view read(std::string_view text, bool last);
  void cut(std::string_view text);
  void collect();
  void read_rows(Piece& piece, const Text& text) const;
  bool take(Piece& piece, const std::vector<std::string_view>& cells, char decimal) const;
  bool take_ragged(Piece& piece, const std::vector<std::string_view>& cells) const;
  bool fits(std::string_view cell, char role) const;

  TableForm form_;
  int threads_;
  Mend mend_;
  PlainRows plain_;
  bool end_remarks_;  // a row may end in a # comment, which the mender cuts off
  std::vector<std::unique_ptr<Piece>> pieces_;
  size_t used_ = 0;  // the pieces that hold rows of this block
  std::string rest_;
};

}  // namespace pgl
