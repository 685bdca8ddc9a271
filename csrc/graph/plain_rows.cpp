#include "graph/plain_rows.h"

#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "graph/numbers.h"

namespace pgl {
namespace {

constexpr size_t kWordBytes = sizeof(uint64_t);
constexpr uint64_t kOnes = 0x0101010101010101;
constexpr int kWindowBytes = 64;

unsigned char byte(char c) { return static_cast<unsigned char>(c); }

// Eight bytes, in which each digit has become its value.
uint64_t digits_at(const char* at) {
  uint64_t word;
  std::memcpy(&word, at, kWordBytes);
  return word ^ '0' * kOnes;
}

// The top bit of each byte that is above 9.
uint64_t other_bytes(uint64_t word) {
  return (word | ((word & 0x7f * kOnes) + 0x76 * kOnes)) & 0x80 * kOnes;
}

// The number that the word's first one to eight digits spell.
uint32_t value_of(uint64_t word, int digits) {
  word <<= (64 - 8 * digits) & 63;
  word = (word * (1 + (10 << 8)) >> 8) & 0x00ff00ff00ff00ff;
  word = (word * (1 + (100 << 16)) >> 16) & 0x0000ffff0000ffff;
  return static_cast<uint32_t>(word * (1 + (uint64_t{10000} << 32)) >> 32);
}

// Reads an integer as Python would print it, and returns its end, or null if there is none below
// IdPool::kSmall. It looks at eight bytes at once, since a loop would mispredict the length.
const char* take_small_integer(const char* at, int32_t& integer) {
  const uint64_t word = digits_at(at), others = other_bytes(word);
  int digits = others ? __builtin_ctzll(others) / 8 : 8;
  if (!digits || (*at == '0' && digits > 1)) return nullptr;
  integer = static_cast<int32_t>(value_of(word, digits));
  if (is_digit(at[digits])) integer = integer * 10 + (at[digits++] - '0');
  return integer < IdPool::kSmall ? at + digits : nullptr;
}

// A bit for each byte of the window that is no digit.
uint64_t others_in_window(const char* at) {
  uint64_t bits = 0;
#ifdef __SSE2__
  for (int i = 0; i < kWindowBytes; i += 16) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(at + i));
    const __m128i moved = _mm_add_epi8(bytes, _mm_set1_epi8(128 - '0'));  // '0' is now the least
    const uint64_t others = _mm_movemask_epi8(_mm_cmpgt_epi8(moved, _mm_set1_epi8(-128 + 9)));
    bits |= others << i;
  }
#else
  for (int i = 0; i < kWindowBytes; i += kWordBytes) {
    bits |= (other_bytes(digits_at(at + i)) * 0x0002040810204081 >> 56) << i;
  }
#endif
  return bits;
}

// By its number of digits, the least integer that has no leading zero. None has 0 or over 8.
constexpr auto kLeastOfLength = [] {
  std::array<uint64_t, kWindowBytes> least{};
  for (auto& one : least) one = UINT64_MAX;
  least[1] = 0;
  for (uint32_t digits = 2, power = 10; digits <= 8; ++digits, power *= 10) least[digits] = power;
  return least;
}();

bool has_plain_rows(const TableForm& form) {
  const size_t first_id = form.roles.find('i');
  if (form.ragged || first_id == std::string::npos || form.longest_id < 9 ||
      form.roles.find_first_not_of("iw-") != std::string::npos)
    return false;
  // A row that repeats the header is skipped, so no plain row may be able to.
  const bool header_of_numbers =
      first_id < form.header.size() && is_digit(form.header[first_id][0]);
  return __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && !header_of_numbers &&
         form.separator.size() == 1 && form.separator[0] != form.decimal &&
         form.separator.find_first_of(" \t,;|") == 0;
}

}  // namespace

PlainRows::PlainRows(const TableForm& form)
    : roles_(has_plain_rows(form) ? form.roles : ""),
      decimal_(form.decimal),
      has_pairs_(roles_ == "ii" &&
                 std::none_of(form.comment.begin(), form.comment.end(), is_digit)) {
  separates_[byte(form.separator[0])] = true;
  separates_['\t'] |= form.separator == " ";
  for (int c = '+'; c <= 'z'; ++c) in_word_[c] = !separates_[c];
  for (const char mark : form.comment) begins_comment_[byte(mark)] = true;
}

const char* PlainRows::limit(std::string_view text) const {
  if (roles_.empty() || text.size() <= kWordBytes) return text.data();
  return text.data() + (text.rfind('\n', text.size() - kWordBytes - 1) + 1);
}

int64_t PlainRows::read(const char*& at, const char* end, IdPool::Piece& ids,
                        Growing<float>& weights) const {
  constexpr int kSingleRows = 8;  // that are read before pairs are tried again
  const int64_t first_row = ids.codes[0].size();
  for (int64_t turn = 0; at < end; ++turn) {
    if (has_pairs_ && turn % kSingleRows == 0) at = read_pairs(at, end, ids);
    if (at == end) break;
    const int64_t rows = ids.codes[0].size(), numbers = weights.size();
    const char* next = read_row(at, end, ids, weights);
    if (!next) {
      for (auto& column : ids.codes) column.truncate(rows);
      weights.truncate(numbers);
      break;
    }
    at = next;
  }
  return ids.codes[0].size() - first_row;
}

// Returns the start of the next row, or null if this one is not plain.
inline const char* PlainRows::read_row(const char* at, const char* end, IdPool::Piece& ids,
                                       Growing<float>& weights) const {
  if (begins_comment_[byte(*at)]) return nullptr;
  auto codes = ids.codes.begin();
  for (size_t column = 0; column < roles_.size(); ++column) {
    if (column && !separates_[byte(*at++)]) return nullptr;
    if (roles_[column] == 'i') {
      if (!(at = take_small_integer(at, *(codes++)->extend(1)))) return nullptr;
    } else if (roles_[column] == 'w') {
      std::string_view rest(at, end - at);
      float& weight = *weights.extend(1);
      if (!take_number(rest, decimal_, weight) || !(weight >= 0)) return nullptr;
      at = rest.data();
    } else {
      if (!in_word_[byte(*at)]) return nullptr;
      while (in_word_[byte(*at)]) ++at;
    }
  }
  at += *at == '\r';
  return *at == '\n' ? at + 1 : nullptr;
}

// Reads rows of two ids of up to eight digits, and returns the start of the first row that it
// leaves. One mask has the ends of several rows' cells, so no row waits for the one before it.
const char* PlainRows::read_pairs(const char* at, const char* end, IdPool::Piece& ids) const {
  constexpr int kShortestRow = 4;
  const int64_t first_row = ids.codes[0].size(), room = (end - at) / kShortestRow;
  int32_t *sources = ids.codes[0].extend(room), *targets = ids.codes[1].extend(room);
  int64_t rows = 0;
  while (end - at >= kWindowBytes) {
    int start = 0;
    for (uint64_t others = others_in_window(at); others & (others - 1); ++rows) {
      const int middle = __builtin_ctzll(others);
      others &= others - 1;
      int stop = __builtin_ctzll(others);
      others &= others - 1;
      const int source_digits = middle - start, target_digits = stop - middle - 1;
      const uint32_t source = value_of(digits_at(at + start), source_digits);
      const uint32_t target = value_of(digits_at(at + middle + 1), target_digits);
      if (at[stop] != '\n') {
        if (at[stop] != '\r' || at[++stop] != '\n') break;
        others &= others - 1;
      }
      if (!separates_[byte(at[middle])] || source < kLeastOfLength[source_digits] ||
          target < kLeastOfLength[target_digits])
        break;
      sources[rows] = static_cast<int32_t>(source);
      targets[rows] = static_cast<int32_t>(target);
      start = stop + 1;
    }
    if (!start) break;
    at += start;
  }
  for (auto& column : ids.codes) column.truncate(first_row + rows);
  return at;
}

}  // namespace pgl
