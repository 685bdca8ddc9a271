#include "graph/id_pool.h"

#include <atomic>
#include <charconv>
#include <cstring>
#include <functional>
#include <stdexcept>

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

// The builtin is a call into a library, unless the build may assume a newer CPU.
int count_bits(uint64_t bits) {
  bits -= bits >> 1 & 0x5555555555555555;
  bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
  return static_cast<int>(((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56);
}

}  // namespace

void IdPool::add(int column, std::string_view text) {
  const int32_t value = plain_integer(text);
  if (value >= 0 && value < kSmall) return codes_[column].push(value);
  const auto hash = static_cast<uint32_t>(std::hash<std::string_view>{}(text));
  __builtin_prefetch(&slots_[hash & (slots_.size() - 1)]);
  waiting_.push_back({hash, static_cast<uint32_t>(waiting_bytes_.size()),
                      static_cast<uint32_t>(text.size()), column, codes_[column].size()});
  waiting_bytes_ += text;
  codes_[column].push(0);
  if (waiting_.size() == kBatch) resolve();
}

void IdPool::add(int column, int64_t integer) {
  if (integer >= 0 && integer < kSmall) return codes_[column].push(static_cast<int32_t>(integer));
  char digits[20];
  const char* end = std::to_chars(digits, digits + sizeof digits, integer).ptr;
  add(column, std::string_view(digits, end - digits));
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
      codes_[one.column][one.row] = slot.code;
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

std::vector<Growing<int32_t>> IdPool::take() {
  resolve();
  for (const auto& column : codes_) {
    const int32_t *first = column.data(), *end = first + column.size();
    int32_t largest = largest_;
    for (const int32_t* code = first; code < end; ++code) largest = std::max(largest, *code);
    largest_ = largest;
    present_.resize(largest / 64 + 1);
    uint64_t* words = present_.data();
    for (const int32_t* code = first; code < end; ++code) {
      if (*code >= 0) words[*code >> 6] |= uint64_t{1} << (*code & 63);
    }
  }
  return std::exchange(codes_, std::vector<Growing<int32_t>>(codes_.size()));
}

void IdPool::finish() {
  for (size_t word = before_.size(); word < present_.size(); ++word) {
    before_.push_back(static_cast<int32_t>(integers.size()));
    for (uint64_t bits = present_[word]; bits; bits &= bits - 1)
      integers.push(word * 64 + __builtin_ctzll(bits));
  }
}

bool IdPool::rank(const int32_t* drafts, int64_t count, int threads, int32_t* ranks) const {
  const auto first_text = static_cast<int32_t>(integers.size());
  std::atomic<bool> known{true};
  parallel_for(count, 1 << 16, threads, [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin; row < end; ++row) {
      const int32_t code = drafts[row];
      const size_t word = static_cast<uint32_t>(code) >> 6;
      if (word < before_.size()) {
        const uint64_t below = (uint64_t{1} << (code & 63)) - 1;
        ranks[row] = before_[word] + count_bits(present_[word] & below);
      } else if (code < 0 && ~code < text_ends.size()) {
        ranks[row] = first_text + ~code;
      } else {
        known = false;
      }
    }
  });
  return known;
}

}  // namespace pgl
