#include "graph/integer_set.h"

#include <algorithm>

#include "base/parallel.h"

// For instructions that count bits and take maxima. Arrow and Paddle need them too.
#if defined(__x86_64__)
#define PGL_SSE4 __attribute__((target("sse4.2,popcnt")))
#else
#define PGL_SSE4
#endif

namespace pgl {
namespace {

constexpr int64_t kMostWords = 1 << 24;  // of all threads together

PGL_SSE4 int32_t largest_of(const Growing<int32_t>& values) {
  int32_t largest = -1;
  for (const int32_t value : values) largest = std::max(largest, value);
  return largest;
}

PGL_SSE4 int count_bits(uint32_t bits) { return __builtin_popcount(bits); }

}  // namespace

void IntegerSet::add(const std::vector<const Growing<int32_t>*>& lists, int threads) {
  std::vector<int32_t> largest(lists.size());
  parallel_for(lists.size(), 1, threads,
               [&](int64_t i, int64_t, int) { largest[i] = largest_of(*lists[i]); });
  for (const int32_t value : largest) largest_ = std::max(largest_, value);

  const int64_t words = largest_ / 32 + 1;
  threads = static_cast<int>(std::clamp<int64_t>(kMostWords / words, 1, threads));
  bits_of_threads_.resize(std::max<size_t>(bits_of_threads_.size(), threads));
  parallel_for(lists.size(), 1, threads, [&](int64_t i, int64_t, int thread) {
    if (largest[i] < 0) return;
    bits_of_threads_[thread].resize(words);
    uint32_t* const bits = bits_of_threads_[thread].data();
    for (const int32_t value : *lists[i]) {
      if (value >= 0) bits[value >> 5] |= uint32_t{1} << (value & 31);
    }
  });
}

Growing<int64_t> IntegerSet::finish() {
  words_.resize(largest_ / 32 + 1);
  for (const auto& bits : std::exchange(bits_of_threads_, {})) {
    for (size_t i = 0; i < bits.size(); ++i) words_[i].bits |= bits[i];
  }
  size_ = 0;
  for (Word& word : words_) {
    word.before = static_cast<int32_t>(size_);
    size_ += count_bits(word.bits);
  }
  Growing<int64_t> members;
  int64_t* member = members.extend(size_);
  for (size_t i = 0; i < words_.size(); ++i) {
    for (uint32_t bits = words_[i].bits; bits; bits &= bits - 1) {
      *member++ = i * 32 + __builtin_ctz(bits);
    }
  }
  return members;
}

PGL_SSE4 bool IntegerSet::rank(const int32_t* codes, int64_t count, int64_t others,
                               int32_t* ranks) const {
  const Word* const words = words_.data();
  const size_t word_count = words_.size();
  for (int64_t i = 0; i < count; ++i) {
    const int32_t code = codes[i];
    const size_t place = static_cast<uint32_t>(code) >> 5;
    if (place < word_count) {
      const uint32_t below = (uint32_t{1} << (code & 31)) - 1;
      ranks[i] = words[place].before + count_bits(words[place].bits & below);
    } else if (code < 0 && ~code < others) {
      ranks[i] = static_cast<int32_t>(size_ + ~code);
    } else {
      return false;
    }
  }
  return true;
}

}  // namespace pgl
