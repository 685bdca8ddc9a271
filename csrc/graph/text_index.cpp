#include "graph/text_index.h"

#include <atomic>
#include <numeric>
#include <stdexcept>

#include "base/parallel.h"

namespace pgl {

void TextIndex::Batch::group_by_shard() {
  shard_starts_.fill(0);
  for (const Text& text : texts_) ++shard_starts_[text.hash % kShards + 1];
  std::partial_sum(shard_starts_.begin(), shard_starts_.end(), shard_starts_.begin());
  auto next = shard_starts_;
  grouped_.resize(size());
  for (uint32_t i = 0; i < size(); ++i) grouped_[next[texts_[i].hash % kShards]++] = i;
}

void TextIndex::add(const std::vector<Batch*>& batches, int threads) {
  if (batches.empty()) return;
  threads = static_cast<int>(std::min<size_t>(threads, batches.size()));
  parallel_for(batches.size(), 1, threads,
               [&](int64_t batch, int64_t, int) { batches[batch]->group_by_shard(); });
  std::array<size_t, kShards> next{};
  for (std::atomic<bool> is_full{!shard_slots_};;) {
    if (is_full.exchange(false)) grow(batches, threads);
    parallel_for(kShards, 1, threads, [&](int64_t shard, int64_t, int) {
      if (!claim_slots(static_cast<int>(shard), batches, next[shard])) is_full = true;
    });
    if (!is_full) break;
  }
  number(batches, threads);
}

// Gives a slot to the first use of each of the shard's new texts, from the batch `next` on.
// Returns false if the shard is full, and leaves in `next` the batch to go through again.
bool TextIndex::claim_slots(int shard, const std::vector<Batch*>& batches, size_t& next) {
  const int64_t most_filled = shard_slots_ * 5 / 8;
  int64_t filled = filled_[shard];
  size_t at = next;
  for (; at < batches.size(); ++at) {
    const Batch& batch = *batches[at];
    const uint32_t* const first = batch.grouped_.data() + batch.shard_starts_[shard];
    const uint32_t* const end = batch.grouped_.data() + batch.shard_starts_[shard + 1];
    for (auto* i = first; i < end; ++i) __builtin_prefetch(&slots_[home(batch.texts_[*i].hash)]);
    for (auto* i = first; i < end && filled < most_filled; ++i) {
      Text& text = batch.texts_[*i];
      const auto holds_it = [&](const Slot& slot) {
        if (slot.hash != text.hash) return false;
        if (slot.code < 0) return view(slot) == batch.view(text);
        const Batch& other = *batches[slot.code - 1];
        return other.view(other.texts_[slot.start]) == batch.view(text);
      };
      int64_t place = home(text.hash);
      while (slots_[place].code && !holds_it(slots_[place])) place = after(place);
      if (slots_[place].code) continue;
      slots_[place] = {text.hash, static_cast<int32_t>(at + 1), *i, 0};
      text.slot = place;
      ++filled;
    }
    if (filled == most_filled) break;
  }
  filled_[shard] = filled;
  next = at;
  return at == batches.size();
}

void TextIndex::grow(const std::vector<Batch*>& batches, int threads) {
  constexpr int64_t kFirstSlots = 16, kManySlots = 1 << 14;
  Growing<Slot> old;
  old.swap(slots_);
  const int64_t old_slots = shard_slots_;
  shard_slots_ = std::max(kFirstSlots, old_slots * (old_slots < kManySlots ? 4 : 2));
  slots_.extend(kShards * shard_slots_);
  // Neighbouring shards may share a huge page, which one thread should fault in.
  const int64_t grain = std::max(1, kShards / threads);
  parallel_for(kShards, grain, threads, [&](int64_t begin, int64_t end, int) {
    std::fill_n(&slots_[begin * shard_slots_], (end - begin) * shard_slots_, Slot{});
    for (int64_t from = begin * old_slots; from < end * old_slots; ++from) {
      const Slot& slot = old[from];
      if (!slot.code) continue;
      int64_t place = home(slot.hash);
      while (slots_[place].code) place = after(place);
      slots_[place] = slot;
      if (slot.code > 0) batches[slot.code - 1]->texts_[slot.start].slot = place;
    }
  });
}

// Stores each text that has claimed a slot.
void TextIndex::number(const std::vector<Batch*>& batches, int threads) {
  std::vector<int64_t> numbers(batches.size() + 1), starts(batches.size() + 1);
  parallel_for(batches.size(), 1, threads, [&](int64_t batch, int64_t, int) {
    int64_t count = 0, length = 0;
    for (const Text& text : batches[batch]->texts_) {
      count += text.slot >= 0;
      length += text.slot >= 0 ? text.length : 0;
    }
    numbers[batch + 1] = count;
    starts[batch + 1] = length;
  });
  numbers[0] = ends.size();
  starts[0] = bytes.size();
  std::partial_sum(numbers.begin(), numbers.end(), numbers.begin());
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  if (numbers.back() > most_) throw std::overflow_error("too many distinct ids");
  ends.extend(numbers.back() - numbers[0]);
  bytes.extend(starts.back() - starts[0]);
  parallel_for(batches.size(), 1, threads, [&](int64_t batch, int64_t, int) {
    int64_t number = numbers[batch], start = starts[batch];
    for (const Text& text : batches[batch]->texts_) {
      if (text.slot < 0) continue;
      slots_[text.slot] = {text.hash, ~static_cast<int32_t>(number), static_cast<uint64_t>(start),
                           std::min(text.length, kLong)};
      std::copy_n(batches[batch]->view(text).data(), text.length, &bytes[start]);
      start += text.length;
      ends[number++] = start;
    }
  });
}

}  // namespace pgl
