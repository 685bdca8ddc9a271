// Cuts UTF-8 text into rows of cells.
#pragma once

#include <array>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace pgl {

// A line ends at LF, CRLF or CR. Cells are trimmed. A cell in double quotes may hold separators,
// line breaks and doubled quotes. From the third cell on, {...} up to the line's end is one cell.
// Quotes that would join lines which each look like a row are plain text.
class RowSplitter {
 public:
  // The separator " " stands for any run of spaces and tabs, and "" keeps each line whole.
  explicit RowSplitter(std::string separator);

  // Reads the row at `begin`, and returns the start of the next. Returns null if the row may go
  // on past `end`, which it cannot if `last` is set. Without `quoting`, a quote is plain text.
  const char* split(const char* begin, const char* end, bool last, bool quoting = true);

  std::vector<std::string_view> cells;  // valid until the next split
  std::string_view text;                // the row without its line break
  int lines = 0;                        // that the row takes up

 private:
  const char* quoted(const char* row, const char* at, const char* end, bool last, bool& cut_short);
  bool are_rows(const char* begin, const char* end) const;
  const char* skip_blanks(const char* at, const char* end) const;
  const char* skip_text(const char* at, const char* end) const;
  bool ends_cell(const char* at, const char* end) const;

  std::string separator_;
  std::array<bool, 256> stops_{}, blank_{};
  std::deque<std::string> unescaped_;
};

}  // namespace pgl
