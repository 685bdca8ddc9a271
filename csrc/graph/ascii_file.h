// Reads a file of ASCII lines on all threads.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include "base/parallel.h"

namespace pgl {

// Whether all bytes are from 1 to 127.
inline bool is_ascii_text(const char* bytes, int64_t count) {
  unsigned char highest = 0;
  for (int64_t i = 0; i < count; ++i) {
    highest = std::max(highest, static_cast<unsigned char>(bytes[i] - 1));
  }
  return highest < 127;
}

// Fills the buffer with the file's blocks from `offset` on. Returns the bytes of the leading blocks
// that were read whole, are ASCII text, and have a line feed.
inline int64_t read_ascii(int file, int64_t offset, char* buffer, int64_t size, int64_t block,
                          int threads) {
  constexpr int64_t kPartBytes = 1 << 17;  // which stay in the cache from the read to the check
  std::vector<int64_t> sound(threads, size);
  parallel_for(size, kPartBytes, threads, [&](int64_t begin, int64_t end, int thread) {
    const int64_t count = pread(file, buffer + begin, end - begin, offset + begin);
    if (count != end - begin || !is_ascii_text(buffer + begin, count))
      sound[thread] = std::min(sound[thread], begin / block * block);
  });
  const int64_t end = *std::min_element(sound.begin(), sound.end());
  for (int64_t begin = 0; begin < end; begin += block) {
    if (!std::memchr(buffer + begin, '\n', std::min(block, end - begin))) return begin;
  }
  return end;
}

}  // namespace pgl
