#include "graph/id_pool.h"

#include <atomic>
#include <charconv>
#include <functional>

#include "base/parallel.h"

namespace pgl {
namespace {

// The value of up to nine digits as Python would print them, or -1.
int32_t plain_integer(std::string_view text) {
  if (text.empty() || text.size() > 9 || (text[0] == '0' && text.size() > 1)) return -1;
  int32_t value = 0;
  for (const char digit : text) {
    if (digit < '0' || digit > '9') return -1;
    value = value * 10 + (digit - '0');
  }
  return value;
}

}  // namespace

void IdPool::Piece::add(int column, std::string_view text) {
  constexpr int64_t kMostWaiting = 256;
  const int32_t value = plain_integer(text);
  if (value >= 0 && value < kSmall) return codes[column].push(value);
  const auto hash = static_cast<uint32_t>(std::hash<std::string_view>{}(text));
  waiting_.push(text, hash, column, static_cast<uint32_t>(codes[column].size()));
  codes[column].push(-1);
  if (waiting_.size() == kMostWaiting) look_up();
}

void IdPool::Piece::add_as_text(int column, int64_t integer) {
  char digits[20];
  const char* end = std::to_chars(digits, digits + sizeof digits, integer).ptr;
  add(column, std::string_view(digits, end - digits));
}

void IdPool::Piece::look_up() {
  index_.look_up(waiting_, [&](const TextIndex::Text& text, int32_t number) {
    if (number >= 0) {
      codes[text.column][text.row] = ~number;
    } else {
      unknown_.push(waiting_.view(text), text.hash, text.column, text.row);
    }
  });
  waiting_.clear();
}

void IdPool::Piece::clear() {
  for (auto& column : codes) column.truncate(0);
  waiting_.clear();
  unknown_.clear();
}

void IdPool::append(const std::vector<Piece*>& pieces, int threads) {
  std::vector<TextIndex::Batch*> unknown;
  std::vector<const Growing<int32_t>*> lists;
  for (Piece* piece : pieces) {
    if (piece->unknown_.size()) unknown.push_back(&piece->unknown_);
    for (const auto& column : piece->codes) {
      if (column.size()) lists.push_back(&column);
    }
  }
  if (lists.empty()) return;
  texts.add(unknown, threads);
  integers.add(lists, threads);

  const size_t columns = codes.size();
  std::vector<int32_t*> places(pieces.size() * columns);
  for (size_t column = 0; column < columns; ++column) {
    int64_t rows = 0;
    for (const Piece* piece : pieces) rows += piece->codes[column].size();
    int32_t* place = codes[column].extend(rows);
    for (size_t i = 0; i < pieces.size(); ++i) {
      places[i * columns + column] = place;
      place += pieces[i]->codes[column].size();
    }
  }
  parallel_for(pieces.size(), 1, threads, [&](int64_t i, int64_t, int) {
    Piece& piece = *pieces[i];
    texts.look_up(piece.unknown_, [&](const TextIndex::Text& text, int32_t number) {
      piece.codes[text.column][text.row] = ~number;
    });
    for (size_t column = 0; column < columns; ++column) {
      const auto& drafts = piece.codes[column];
      std::copy(drafts.begin(), drafts.end(), places[i * columns + column]);
    }
    piece.clear();
  });
}

bool IdPool::rank(const int32_t* drafts, int64_t count, int threads, int32_t* ranks) const {
  std::atomic<bool> known{true};
  parallel_for(count, 1 << 16, threads, [&](int64_t begin, int64_t end, int) {
    if (!integers.rank(drafts + begin, end - begin, texts.ends.size(), ranks + begin))
      known = false;
  });
  return known;
}

}  // namespace pgl
