#include "graph/plain_rows.h"

#include <cstring>

#include "base/parallel.h"
#include "graph/id_pool.h"
#include "graph/numbers.h"

namespace pgl {
namespace {

// A row that is not plain leaves the rest of its run to the slower scanner.
constexpr size_t kRunBytes = 1 << 15;
constexpr size_t kWordBytes = sizeof(uint64_t);

unsigned char byte(char c) { return static_cast<unsigned char>(c); }

// Reads an integer as Python would print it, and returns its end, or null if there is none below
// IdPool::kSmall. It looks at eight bytes at once, since a loop would mispredict the length.
const char* take_small_integer(const char* at, int32_t& integer) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  uint64_t word;
  std::memcpy(&word, at, kWordBytes);
  word ^= '0' * kOnes;
  const uint64_t others = (word | (word + 0x76 * kOnes)) & 0x80 * kOnes;  // of the bytes above 9
  int digits = others ? __builtin_ctzll(others) / 8 : 8;
  if (!digits || (*at == '0' && digits > 1)) return nullptr;
  word <<= 64 - 8 * digits;
  word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ff;
  word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffff;
  word = (word * 10000 + (word >> 32)) & 0xffffffff;
  if (is_digit(at[digits])) word = word * 10 + (at[digits++] - '0');
  integer = static_cast<int32_t>(word);
  return word < IdPool::kSmall ? at + digits : nullptr;
}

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

PlainRows::PlainRows(const TableForm& form, int threads)
    : roles_(has_plain_rows(form) ? form.roles : ""), decimal_(form.decimal), threads_(threads) {
  separates_[byte(form.separator[0])] = true;
  separates_['\t'] |= form.separator == " ";
  for (int c = '+'; c <= 'z'; ++c) in_word_[c] = !separates_[c];
  for (const char mark : form.comment) begins_comment_[byte(mark)] = true;
}

void PlainRows::read_run(Run& run) const {
  const char *at = run.begin, *const end = run.end;
  const size_t width = roles_.size(), most_rows = (end - at) / (2 * width) + 1;
  run.ids.resize(std::count(roles_.begin(), roles_.end(), 'i'));
  run.weights_a_row = static_cast<int>(std::count(roles_.begin(), roles_.end(), 'w'));
  for (auto& column : run.ids) column.resize(std::max(column.size(), most_rows));
  run.weights.resize(std::max(run.weights.size(), most_rows * run.weights_a_row));
  float* weight = run.weights.data();
  for (run.rows = 0, run.end = at; at < end && !begins_comment_[byte(*at)];
       ++run.rows, run.end = ++at) {
    auto ids = run.ids.begin();
    for (size_t column = 0; column < width; ++column) {
      if (column && !separates_[byte(*at++)]) return;
      if (roles_[column] == 'i') {
        if (!(at = take_small_integer(at, (*ids++)[run.rows]))) return;
      } else if (roles_[column] == 'w') {
        std::string_view rest(at, end - at);
        if (!take_number(rest, decimal_, *weight) || !(*weight++ >= 0)) return;
        at = rest.data();
      } else {
        if (!in_word_[byte(*at)]) return;
        while (in_word_[byte(*at)]) ++at;
      }
    }
    at += *at == '\r';
    if (*at != '\n') return;
  }
}

const std::vector<PlainRows::Run>& PlainRows::read(std::string_view block) {
  // Each run ends with a line feed, and a word can be read from any place in it.
  const bool usable = !roles_.empty() && block.size() > kWordBytes;
  block = block.substr(0, usable ? block.rfind('\n', block.size() - kWordBytes) + 1 : 0);
  size_t count = 0;
  for (size_t begin = 0, end; begin < block.size(); begin = end, ++count) {
    end = block.find('\n', std::min(begin + kRunBytes, block.size() - 1)) + 1;
    if (count == runs_.size()) runs_.emplace_back();
    runs_[count].begin = block.data() + begin;
    runs_[count].end = block.data() + end;
  }
  runs_.resize(count);
  parallel_for(count, 1, threads_, [&](int64_t run, int64_t, int) { read_run(runs_[run]); });
  return runs_;
}

}  // namespace pgl
