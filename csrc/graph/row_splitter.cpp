#include "graph/row_splitter.h"

#include <algorithm>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace pgl {
namespace {

// A quote that is not closed within this many bytes is part of the text.
constexpr std::ptrdiff_t kLongestQuote = 1 << 20;

bool is_break(char c) { return c == '\n' || c == '\r'; }
unsigned char byte(const char* at) { return static_cast<unsigned char>(*at); }

bool starts_with(const char* at, const char* end, std::string_view prefix) {
  return end - at >= static_cast<std::ptrdiff_t>(prefix.size()) &&
         !std::memcmp(at, prefix.data(), prefix.size());
}

constexpr std::string_view kNoBreakSpace = "\xC2\xA0", kByteOrderMark = "\xEF\xBB\xBF";

std::string_view trim_end(const char* begin, const char* end) {
  while (end > begin) {
    if (end[-1] == ' ' || end[-1] == '\t') {
      --end;
    } else if (end[-1] == kNoBreakSpace[1] && end - begin > 1 && end[-2] == kNoBreakSpace[0]) {
      end -= 2;
    } else {
      break;
    }
  }
  return {begin, static_cast<size_t>(end - begin)};
}

}  // namespace

RowSplitter::RowSplitter(std::string separator) : separator_(std::move(separator)) {
  stops_['\n'] = stops_['\r'] = true;
  if (!separator_.empty()) stops_[byte(separator_.data())] = true;
  if (separator_ == " ") stops_['\t'] = true;
  blank_[' '] = true;
  blank_['\t'] = separator_ != "\t";
}

const char* RowSplitter::skip_blanks(const char* at, const char* end) const {
  while (at < end) {
    if (blank_[byte(at)]) {
      ++at;
    } else if (byte(at) < 0x80) {
      break;
    } else if (starts_with(at, end, kNoBreakSpace)) {
      at += kNoBreakSpace.size();
    } else if (starts_with(at, end, kByteOrderMark)) {  // of a file that was appended to another
      at += kByteOrderMark.size();
    } else {
      break;
    }
  }
  return at;
}

// Passes bytes that cannot end a cell, 16 at a time. It may stop before the cell does.
inline const char* RowSplitter::skip_text(const char* at, [[maybe_unused]] const char* end) const {
#ifdef __SSE2__
  const __m128i separator = _mm_set1_epi8(separator_[0]), last_control = _mm_set1_epi8('\r');
  for (; end - at >= 16; at += 16) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(at));
    // Tabs and line breaks are all among the bytes up to CR.
    const __m128i controls = _mm_cmpeq_epi8(_mm_min_epu8(bytes, last_control), bytes);
    const int stops = _mm_movemask_epi8(_mm_or_si128(controls, _mm_cmpeq_epi8(bytes, separator)));
    if (stops) return at + __builtin_ctz(stops);
  }
#endif
  return at;
}

inline bool RowSplitter::ends_cell(const char* at, const char* end) const {
  if (at == end) return true;
  return stops_[byte(at)] &&
         (separator_.size() < 2 || is_break(*at) || starts_with(at, end, separator_));
}

// Whether each line has the same number of separators, and too many for that to be chance. Prose
// has commas and spaces, but seldom a tab.
bool RowSplitter::are_rows(const char* begin, const char* end) const {
  if (separator_.empty()) return false;
  std::ptrdiff_t each = 0, later = 0;
  for (const char* at = begin; at < end;) {
    const char* line_end = std::find(at, end, '\n');
    const std::ptrdiff_t count = std::count(at, line_end, separator_[0]);
    if (at == begin) {
      each = count;
    } else if (count == each) {
      later += count;
    } else {
      return false;
    }
    at = line_end + (line_end < end);
  }
  return later >= (separator_ == "\t" ? 1 : 4);
}

// Adds the quoted cell at `at` and returns its end, or returns null if it is not one.
const char* RowSplitter::quoted(const char* row, const char* at, const char* end, bool last,
                                bool& cut_short) {
  const char* limit = at + std::min(end - at, kLongestQuote);
  const char* close = at + 1;
  bool doubled = false;
  for (;; close += 2, doubled = true) {
    close = std::find(std::min(close, limit), limit, '"');
    if (close == limit || close + 1 == end || close[1] != '"') break;
  }
  if (close == limit) {
    cut_short = limit == end && !last;
    return nullptr;
  }
  const char* after = separator_ == " " ? close + 1 : skip_blanks(close + 1, end);
  if (!ends_cell(after, end)) return nullptr;
  std::string_view inside(at + 1, close - at - 1);
  if (const auto breaks = std::count(inside.begin(), inside.end(), '\n')) {
    const char* row_end = std::find(after, end, '\n');
    cut_short = row_end == end && !last;
    if (cut_short || are_rows(row, row_end)) return nullptr;
    lines += static_cast<int>(breaks);
  }
  if (doubled) {
    std::string& plain = unescaped_.emplace_back();
    for (size_t i = 0; i < inside.size(); i += inside[i] == '"' ? 2 : 1) plain += inside[i];
    inside = plain;
  }
  cells.push_back(inside);
  return after;
}

const char* RowSplitter::split(const char* begin, const char* end, bool last, bool quoting) {
  cells.clear();
  if (!unescaped_.empty()) unescaped_.clear();
  lines = 1;
  const bool runs = separator_.size() == 1 && separator_[0] == ' ';
  bool braces = true;
  const char* at = begin;
  for (;; at += runs ? 0 : separator_.size()) {
    at = skip_blanks(at, end);
    if (runs && (at == end || is_break(*at))) break;
    const char* stop = nullptr;
    if (at < end && *at == '"' && quoting) {
      bool cut_short = false;
      stop = quoted(begin, at, end, last, cut_short);
      if (cut_short) return nullptr;
    } else if (at < end && *at == '{' && cells.size() >= 2 && braces) {
      const char* line_end = std::find_if(at, end, is_break);
      const std::string_view rest = trim_end(at, line_end);
      if ((braces = rest.back() == '}')) cells.push_back(rest), stop = line_end;
    }
    if (!stop) {
      for (stop = skip_text(at, end); !ends_cell(stop, end);) ++stop;
      cells.push_back(trim_end(at, stop));
    }
    at = stop;
    if (at == end || is_break(*at)) break;
  }
  if (!last && (at == end || (*at == '\r' && at + 1 == end))) return nullptr;
  text = {begin, static_cast<size_t>(at - begin)};
  if (at < end && *at++ == '\r' && at < end && *at == '\n') ++at;
  return at;
}

}  // namespace pgl
