#include "graph/table_scanner.h"

#include <cmath>
#include <stdexcept>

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

TableScanner::TableScanner(TableForm form, int64_t first_line, int threads, Mend mend)
    : ids(count(form.roles, 'i')),
      texts(count(form.roles, 't')),
      line(first_line),
      form_(std::move(form)),
      mend_(std::move(mend)),
      splitter_(form_.separator),
      plain_(form_, threads),
      end_remarks_(form_.comment.find('#') != std::string::npos) {}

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

bool TableScanner::take(const std::vector<std::string_view>& cells, char decimal) {
  if (form_.ragged) return take_ragged(cells);
  const size_t width = form_.roles.size();
  if (cells.size() < width) return false;
  for (size_t i = width; i < cells.size(); ++i) {
    if (!cells[i].empty()) return false;
  }
  row_numbers_.clear();
  for (size_t i = 0; i < width; ++i) {
    const char role = form_.roles[i];
    std::string_view cell = cells[i];
    if (role == 'i' || role == 't') {
      if (!fits(cell, role)) return false;
    } else if (role == 'f' && cell.empty()) {
      row_numbers_.push_back(NAN);
    } else if (role != '-') {
      float& number = row_numbers_.emplace_back();
      const bool sound = role == 'a' ? attribute_weight(cell, number)
                                     : take_number(cell, decimal, number) && cell.empty() &&
                                           (role != 'w' || number >= 0);
      if (!sound) return false;
    }
  }
  int id = 0, text = 0;
  for (size_t i = 0; i < width; ++i) {
    if (form_.roles[i] == 'i') ids.add(id++, cells[i]);
    if (form_.roles[i] == 't') texts.add(text++, cells[i]);
  }
  for (const float number : row_numbers_) numbers.push(number);
  return true;
}

const char* TableScanner::take(const PlainRows::Run& run) {
  for (int column = 0; column < ids.columns(); ++column) {
    std::copy_n(run.ids[column].data(), run.rows, ids.add_small(column, run.rows));
  }
  const int64_t count = run.rows * run.weights_a_row;
  std::copy_n(run.weights.data(), count, numbers.extend(count));
  line += run.rows;
  return run.end;
}

bool TableScanner::take_ragged(const std::vector<std::string_view>& cells) {
  if (cells.empty() || !fits(cells[0], 'i')) return false;
  for (size_t i = 1; i < cells.size(); ++i) {
    if (!fits(cells[i], 't') || (end_remarks_ && cells[i] == "#")) return false;
  }
  bool alone = true;
  for (size_t i = 1; i < cells.size(); ++i) {
    if (cells[i].empty()) continue;
    alone = false;
    ids.add(0, cells[0]);
    form_.roles[1] == 'i' ? ids.add(1, cells[i]) : texts.add(0, cells[i]);
  }
  if (alone) heads.add(0, cells[0]);
  return true;
}

int64_t TableScanner::feed(std::string_view block, bool last) {
  const char *at = block.data(), *end = at + block.size();
  const auto is_mark = [&](char c) {
    return std::find(form_.comment.begin(), form_.comment.end(), c) != form_.comment.end();
  };
  const auto& runs = plain_.read(block);
  auto run = runs.begin();
  for (const char* next; at < end; at = next, line += splitter_.lines) {
    // A run that begins inside a row, as in a quoted cell of several lines, is passed over.
    for (; run != runs.end() && run->begin <= at; ++run) {
      if (run->begin == at) at = take(*run);
    }
    if (at == end) break;
    const char* first = at;
    while (first + 1 < end && (*first == ' ' || *first == '\t')) ++first;
    const bool marked = is_mark(*first);
    const bool remark =
        marked && (!form_.marked_ids || first + 1 == end ||
                   static_cast<unsigned char>(first[1]) <= ' ' || is_mark(first[1]));
    if (!(next = splitter_.split(at, end, last, !remark))) break;
    const auto& cells = splitter_.cells;
    if (remark) {
      ++comments;
    } else if (std::equal(cells.begin(), cells.end(), form_.header.begin(), form_.header.end()) ||
               std::all_of(cells.begin(), cells.end(), [](auto cell) { return cell.empty(); })) {
      continue;
    } else if (take(cells, form_.decimal)) {
      marked_rows += marked;
    } else if (marked && cells.size() != form_.roles.size()) {
      ++comments;
    } else if (const auto mended = mend_(line, splitter_.text, cells)) {
      if (!take({mended->begin(), mended->end()}, '.'))
        throw std::invalid_argument("the mended row does not fit");
    }
  }
  return at - block.data();
}

}  // namespace pgl
