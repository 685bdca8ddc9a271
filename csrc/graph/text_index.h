// Numbers distinct texts in the order of their first use, on all threads.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

#include "base/prefetch.h"
#include "graph/growing.h"

namespace pgl {

// Most ids are short. memcmp would load a whole vector, which may reach into one more cache line.
inline bool are_equal(std::string_view a, std::string_view b) {
  constexpr size_t kWord = sizeof(uint64_t);
  if (a.size() != b.size()) return false;
  if (a.size() < kWord) return std::mismatch(a.begin(), a.end(), b.begin()).first == a.end();
  const size_t last = a.size() - kWord;
  for (size_t at = 0; at < last; at += kWord) {
    if (std::memcmp(&a[at], &b[at], kWord)) return false;
  }
  return !std::memcmp(&a[last], &b[last], kWord);
}

// A hash table in shards. Any thread may look texts up. New texts are added in between, when each
// shard is given to one thread, so the table needs no lock.
class TextIndex {
 public:
  static constexpr int kShards = 64;

  struct Text {
    int64_t start;  // in its batch's bytes
    uint32_t length, hash;
    uint32_t column, row;  // where the caller met it
    int64_t slot;          // during `add`, its place in the table if this is its first use, or -1
  };

  // Texts in the order of their use.
  class Batch {
   public:
    void push(std::string_view text, uint32_t hash, uint32_t column, uint32_t row) {
      texts_.push({bytes_.size(), static_cast<uint32_t>(text.size()), hash, column, row, -1});
      std::copy_n(text.data(), text.size(), bytes_.extend(text.size()));
    }
    void clear() {
      texts_.truncate(0);
      bytes_.truncate(0);
    }
    int64_t size() const { return texts_.size(); }
    std::string_view view(const Text& text) const { return {&bytes_[text.start], text.length}; }

   private:
    friend class TextIndex;
    void group_by_shard();

    Growing<Text> texts_;
    Growing<char> bytes_;
    std::vector<uint32_t> grouped_;  // the places of the texts, shard by shard
    std::array<uint32_t, kShards + 1> shard_starts_;
  };

  // More than `most` distinct texts are an overflow_error.
  explicit TextIndex(int64_t most) : most_(most) {}

  // Calls visit(text, its number or -1) for each text, in order.
  template <class Visit>
  void look_up(const Batch& batch, Visit visit) const;

  // Numbers the texts that are new, in the order of the batches.
  void add(const std::vector<Batch*>& batches, int threads);

  Growing<int64_t> ends;  // of each text in `bytes`
  Growing<char> bytes;

 private:
  static constexpr int64_t kGroup = 64;  // look-ups whose cache misses overlap
  static constexpr uint32_t kLong = 0xffff;

  struct Slot {
    uint32_t hash;
    // 0 if it is free, and ~number if it has a text. During `add`, a new text's slot has 1 + the
    // place of its batch here, and its place in that batch as `start`.
    int32_t code;
    uint64_t start : 48, length : 16;  // kLong stands for any greater length too
  };

  int64_t home(uint32_t hash) const {
    return hash % kShards * shard_slots_ + (hash / kShards & (shard_slots_ - 1));
  }
  int64_t after(int64_t place) const {
    return (place & -shard_slots_) | ((place + 1) & (shard_slots_ - 1));
  }
  std::string_view view(const Slot& slot) const {
    const size_t length = slot.length < kLong ? slot.length : ends[~slot.code] - slot.start;
    return {&bytes[slot.start], length};
  }

  bool claim_slots(int shard, const std::vector<Batch*>& batches, size_t& next);
  void grow(const std::vector<Batch*>& batches, int threads);
  void number(const std::vector<Batch*>& batches, int threads);

  int64_t most_;
  Growing<Slot> slots_;
  int64_t shard_slots_ = 0;  // a power of two, once there is a text
  std::array<int64_t, kShards> filled_{};
};

template <class Visit>
void TextIndex::look_up(const Batch& batch, Visit visit) const {
  if (!shard_slots_) {
    for (const Text& text : batch.texts_) visit(text, -1);
    return;
  }
  const auto next_like = [&](int64_t place, uint32_t hash) {
    while (slots_[place].code && slots_[place].hash != hash) place = after(place);
    return place;
  };
  for (int64_t first = 0; first < batch.size(); first += kGroup) {
    const Text* texts = &batch.texts_[first];
    const int64_t count = std::min(kGroup, batch.size() - first);
    int64_t places[kGroup];
    for (int i = 0; i < count; ++i) {
      places[i] = home(texts[i].hash);
      __builtin_prefetch(&slots_[places[i]], 0, kToSecondLevel);
    }
    for (int i = 0; i < count; ++i) {
      places[i] = next_like(places[i], texts[i].hash);
      const Slot& slot = slots_[places[i]];
      __builtin_prefetch(bytes.data() + slot.start, 0, kToSecondLevel);
      __builtin_prefetch(bytes.data() + slot.start + slot.length, 0, kToSecondLevel);
    }
    for (int i = 0; i < count; ++i) {
      int64_t place = places[i];
      while (slots_[place].code && !are_equal(view(slots_[place]), batch.view(texts[i]))) {
        place = next_like(after(place), texts[i].hash);
      }
      visit(texts[i], ~slots_[place].code);
    }
  }
}

}  // namespace pgl
