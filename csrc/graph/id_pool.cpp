#include "graph/id_pool.h"

#include <cstring>
#include <functional>
#include <stdexcept>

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

void IdPool::add(int column, std::string_view text) {
  const int32_t value = plain_integer(text);
  if (value >= 0 && value < kSmall) {
    largest_ = std::max(largest_, value);
    return codes[column].push(value);
  }
  const auto hash = static_cast<uint32_t>(std::hash<std::string_view>{}(text));
  __builtin_prefetch(&slots_[hash & (slots_.size() - 1)]);
  waiting_.push_back({hash, static_cast<uint32_t>(waiting_bytes_.size()),
                      static_cast<uint32_t>(text.size()), column, codes[column].size()});
  waiting_bytes_ += text;
  codes[column].push(0);
  if (waiting_.size() == kBatch) resolve();
}

void IdPool::resolve() {
  if (2 * (text_ends.size() + kBatch) > slots_.size()) grow();
  const size_t mask = slots_.size() - 1;
  for (const Waiting& one : waiting_)
    __builtin_prefetch(text_bytes.data() + slots_[one.hash & mask].start);
  for (const Waiting& one : waiting_) {
    const char* text = waiting_bytes_.data() + one.start;
    for (size_t place = one.hash & mask;; place = (place + 1) & mask) {
      Slot& slot = slots_[place];
      if (!slot.code) {
        if (text_ends.size() >= INT32_MAX - kSmall)
          throw std::overflow_error("too many distinct ids");
        slot = {one.hash, ~static_cast<int32_t>(text_ends.size()),
                static_cast<uint64_t>(text_bytes.size()), one.length};
        std::memcpy(text_bytes.extend(one.length), text, one.length);
        text_ends.push(text_bytes.size());
      } else if (slot.hash != one.hash || slot.length != one.length ||
                 std::memcmp(text_bytes.data() + slot.start, text, one.length)) {
        continue;
      }
      codes[one.column][one.row] = slot.code;
      break;
    }
  }
  waiting_.clear();
  waiting_bytes_.clear();
}

void IdPool::grow() {
  std::vector<Slot> larger(2 * slots_.size());
  const size_t mask = larger.size() - 1;
  for (const Slot& slot : slots_) {
    if (!slot.code) continue;
    size_t place = slot.hash & mask;
    while (larger[place].code) place = (place + 1) & mask;
    larger[place] = slot;
  }
  slots_.swap(larger);
}

void IdPool::finish() {
  resolve();
  // A bit for each integer stays in the CPU's cache, where a table of their ranks would not.
  std::vector<uint64_t> present(largest_ / 64 + 1);
  for (const auto& column : codes) {
    for (int64_t row = 0; row < column.size(); ++row) {
      if (column[row] >= 0) present[column[row] / 64] |= uint64_t{1} << column[row] % 64;
    }
  }
  std::vector<int32_t> before(present.size());
  for (size_t word = 0; word < present.size(); ++word) {
    before[word] = static_cast<int32_t>(integers.size());
    for (uint64_t bits = present[word]; bits; bits &= bits - 1)
      integers.push(word * 64 + __builtin_ctzll(bits));
  }
  const auto count = static_cast<int32_t>(integers.size());
  if (count == largest_ + 1 && !text_ends.size()) return;
  for (auto& column : codes) {
    for (int64_t row = 0; row < column.size(); ++row) {
      int32_t& code = column[row];
      if (code < 0) {
        code = count + ~code;
      } else {
        code = before[code / 64] +
               __builtin_popcountll(present[code / 64] & ((uint64_t{1} << code % 64) - 1));
      }
    }
  }
}

}  // namespace pgl
