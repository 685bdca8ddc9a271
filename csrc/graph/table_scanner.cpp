#include "graph/table_scanner.h"

#include <cmath>
#include <stdexcept>

#include "base/parallel.h"
#include "graph/numbers.h"

namespace pgl {
namespace {

// From NetworkX's {'weight': 2.5, ...}. Any other spelling is left to the mender.
bool attribute_weight(std::string_view cell, float& weight) {
  if (cell.empty() || cell[0] != '{')
    return take_number(cell, '.', weight) && cell.empty() && weight >= 0;
  constexpr std::string_view kKey = "{'weight': ";
  weight = -1;
  if (cell.find("weight") == cell.npos) return true;
  if (cell.substr(0, kKey.size()) != kKey) return false;
  cell.remove_prefix(kKey.size());
  return take_number(cell, '.', weight) && weight >= 0 && !cell.empty() &&
         (cell[0] == '}' || cell[0] == ',');
}

int count(const std::string& roles, char role) {
  return static_cast<int>(std::count(roles.begin(), roles.end(), role));
}

}  // namespace

// What one thread reads: the rows that begin from `begin` on and before `end`.
struct alignas(64) TableScanner::Piece {
  enum class State { kDone, kAtUnfitRow, kAtCutRow };

  explicit Piece(const TableScanner& scanner)
      : ids(scanner.ids),
        texts(scanner.texts),
        heads(scanner.heads),
        splitter(scanner.form_.separator) {}

  // Forgets its rows.
  void start_at(const char* first) {
    begin = at = first;
    for (auto* cells : {&ids, &texts, &heads}) cells->clear();
    numbers.truncate(0);
    lines = marked_rows = comments = 0;
  }

  const char *begin, *end;
  const char* at;  // the first row that it has not read
  State state;
  IdPool::Piece ids, texts, heads;
  Growing<float> numbers;
  int64_t lines, marked_rows, comments;
  RowSplitter splitter;
  const char* after_row;  // of the row that the splitter holds
};

TableScanner::TableScanner(TableForm form, int64_t first_line, int threads, Mend mend)
    : ids(count(form.roles, 'i')),
      texts(count(form.roles, 't')),
      line(first_line),
      form_(std::move(form)),
      threads_(threads),
      mend_(std::move(mend)),
      plain_(form_),
      end_remarks_(form_.comment.find('#') != std::string::npos) {}

TableScanner::~TableScanner() = default;

inline bool TableScanner::fits(std::string_view cell, char role) const {
  if (static_cast<int64_t>(cell.size()) > form_.longest_id || (role == 'i' && cell.empty()))
    return false;
  // A quoted line break would break nodes.txt. Among integer ids, "7 # why" ends in a comment.
  bool number = end_remarks_ && !form_.marked_ids;
  for (size_t i = 0; i < cell.size(); ++i) {
    if (is_digit(cell[i])) continue;
    if (cell[i] == '\n' || cell[i] == '\r') return false;
    if (number && cell[i] == '#' && i > 1 && is_digit(cell[0]) && cell[i - 1] == ' ') return false;
    number &= cell[i] == ' ';
  }
  return true;
}

bool TableScanner::take(Piece& piece, const std::vector<std::string_view>& cells,
                        char decimal) const {
  if (form_.ragged) return take_ragged(piece, cells);
  const size_t width = form_.roles.size();
  if (cells.size() < width) return false;
  for (size_t i = width; i < cells.size(); ++i) {
    if (!cells[i].empty()) return false;
  }
  const int64_t numbers_before = piece.numbers.size();
  for (size_t i = 0; i < width; ++i) {
    const char role = form_.roles[i];
    std::string_view cell = cells[i];
    bool sound = true;
    if (role == 'i' || role == 't') {
      sound = fits(cell, role);
    } else if (role == 'f' && cell.empty()) {
      piece.numbers.push(NAN);
    } else if (role != '-') {
      float& number = *piece.numbers.extend(1);
      sound = role == 'a' ? attribute_weight(cell, number)
                          : take_number(cell, decimal, number) && cell.empty() &&
                                (role != 'w' || number >= 0);
    }
    if (!sound) {
      piece.numbers.truncate(numbers_before);
      return false;
    }
  }
  int id = 0, text = 0;
  for (size_t i = 0; i < width; ++i) {
    if (form_.roles[i] == 'i') piece.ids.add(id++, cells[i]);
    if (form_.roles[i] == 't') piece.texts.add(text++, cells[i]);
  }
  return true;
}

bool TableScanner::take_ragged(Piece& piece, const std::vector<std::string_view>& cells) const {
  if (cells.empty() || !fits(cells[0], 'i')) return false;
  for (size_t i = 1; i < cells.size(); ++i) {
    if (!fits(cells[i], 't') || (end_remarks_ && cells[i] == "#")) return false;
  }
  bool alone = true;
  for (size_t i = 1; i < cells.size(); ++i) {
    if (cells[i].empty()) continue;
    alone = false;
    piece.ids.add(0, cells[0]);
    form_.roles[1] == 'i' ? piece.ids.add(1, cells[i]) : piece.texts.add(0, cells[i]);
  }
  if (alone) piece.heads.add(0, cells[0]);
  return true;
}

// Reads on to the piece's end, or to a row that does not fit or that may go on past the text.
void TableScanner::read_rows(Piece& piece, const Text& text) const {
  constexpr int kOtherRows = 16;  // that are read before plain rows are tried again
  const auto is_mark = [&](char c) {
    return std::find(form_.comment.begin(), form_.comment.end(), c) != form_.comment.end();
  };
  const char* const plain_end = std::min(piece.end, text.plain_end);
  RowSplitter& splitter = piece.splitter;
  const auto& cells = splitter.cells;
  piece.state = Piece::State::kDone;
  for (int wait = 0; piece.at < piece.end; piece.at = piece.after_row) {
    if (piece.at < plain_end && --wait < 0) {
      const int64_t rows = plain_.read(piece.at, plain_end, piece.ids, piece.numbers);
      piece.lines += rows;
      wait = rows ? 0 : kOtherRows;
      if (piece.at == piece.end) break;
    }
    const char* first = piece.at;
    while (first + 1 < text.end && (*first == ' ' || *first == '\t')) ++first;
    const bool marked = is_mark(*first);
    const bool remark =
        marked && (!form_.marked_ids || first + 1 == text.end ||
                   static_cast<unsigned char>(first[1]) <= ' ' || is_mark(first[1]));
    piece.after_row = splitter.split(piece.at, text.end, text.is_last, !remark);
    if (!piece.after_row) {
      piece.state = Piece::State::kAtCutRow;
      break;
    }
    if (remark) {
      ++piece.comments;
    } else if (std::equal(cells.begin(), cells.end(), form_.header.begin(), form_.header.end()) ||
               std::all_of(cells.begin(), cells.end(), [](auto cell) { return cell.empty(); })) {
      // A repeated header and an empty row are skipped.
    } else if (take(piece, cells, form_.decimal)) {
      piece.marked_rows += marked;
    } else if (marked && cells.size() != form_.roles.size()) {
      ++piece.comments;
    } else {
      piece.state = Piece::State::kAtUnfitRow;
      return;
    }
    piece.lines += splitter.lines;
  }
  for (auto* some : {&piece.ids, &piece.texts, &piece.heads}) some->close();
}

// Cuts the text into new pieces, after line feeds.
void TableScanner::cut(std::string_view text) {
  constexpr size_t kPiecesAThread = 16, kLeastBytes = 1 << 15, kMostBytes = 1 << 17;
  const size_t size =
      std::clamp(text.size() / (kPiecesAThread * threads_), kLeastBytes, kMostBytes);
  for (size_t begin = 0, end; begin < text.size(); begin = end) {
    end = std::min(text.find('\n', begin + size), text.size() - 1) + 1;
    if (used_ == pieces_.size()) pieces_.push_back(std::make_unique<Piece>(*this));
    Piece& piece = *pieces_[used_++];
    piece.start_at(text.data() + begin);
    piece.end = text.data() + end;
  }
}

// Reads the text into new pieces, and returns the part of it that is not a whole row yet.
std::string_view TableScanner::read(std::string_view view, bool last) {
  const Text text{view.data() + view.size(), plain_.limit(view), last};
  const size_t first = used_;
  cut(view);
  parallel_for(used_ - first, 1, threads_,
               [&](int64_t i, int64_t, int) { read_rows(*pieces_[first + i], text); });
  const char* at = view.data();
  for (size_t i = first; i < used_; ++i) {
    Piece& piece = *pieces_[i];
    if (piece.begin != at) {  // it began inside a row, as in a quoted cell of several lines
      piece.start_at(at);
      read_rows(piece, text);
    }
    while (piece.state == Piece::State::kAtUnfitRow) {
      const auto mended = mend_(line + piece.lines, piece.splitter.text, piece.splitter.cells);
      if (mended && !take(piece, {mended->begin(), mended->end()}, '.'))
        throw std::invalid_argument("the mended row does not fit");
      piece.lines += piece.splitter.lines;
      piece.at = piece.after_row;
      read_rows(piece, text);
    }
    at = piece.at;
    line += piece.lines;
    marked_rows += piece.marked_rows;
    comments += piece.comments;
    if (piece.state == Piece::State::kAtCutRow) used_ = i + 1;
  }
  return view.substr(at - view.data());
}

// Moves the rows of the pieces to the columns.
void TableScanner::collect() {
  const auto append = [&](IdPool& pool, IdPool::Piece Piece::* cells) {
    std::vector<IdPool::Piece*> all;
    for (size_t i = 0; i < used_; ++i) all.push_back(&(*pieces_[i].*cells));
    pool.append(all, threads_);
  };
  append(ids, &Piece::ids);
  append(texts, &Piece::texts);
  append(heads, &Piece::heads);
  std::vector<int64_t> starts{0};
  for (size_t i = 0; i < used_; ++i) starts.push_back(starts[i] + pieces_[i]->numbers.size());
  float* all = numbers.extend(starts.back());
  parallel_for(starts.back() ? used_ : 0, 1, threads_, [&](int64_t i, int64_t, int) {
    std::copy(pieces_[i]->numbers.begin(), pieces_[i]->numbers.end(), all + starts[i]);
  });
}

int64_t TableScanner::feed(std::string_view block, bool last) {
  used_ = 0;
  // The block's first line usually ends the row that was cut, and the rest needs no copy.
  const size_t line_feed = block.find('\n');
  if (!rest_.empty() && line_feed != block.npos) {
    rest_ += block.substr(0, line_feed + 1);
    block.remove_prefix(line_feed + 1);
    rest_ = std::string(read(rest_, false));
  }
  if (!rest_.empty()) block = rest_ += block;
  rest_ = std::string(read(block, last));
  collect();
  return static_cast<int64_t>(rest_.size());
}

}  // namespace pgl
