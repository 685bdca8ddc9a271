#include "graph/text_order.h"

#include <numeric>
#include <vector>

#include "base/parallel.h"

namespace pgl {
namespace {

constexpr int64_t kBucketTexts = 1 << 14, kMostBuckets = 1 << 10, kSamplesABucket = 16;
constexpr size_t kKeyBytes = 7;
constexpr int kAhead = 16;

struct Item {
  uint64_t key;  // once its bucket is sorted, whether it differs from the text before it
  int64_t text;
};

// Seven bytes from `depth` on, then how many are left, up to 8. Keys compare as their texts do.
uint64_t key_of(std::string_view text, size_t depth) {
  const size_t left = text.size() - depth;
  uint64_t key = std::min(left, kKeyBytes + 1);
  for (size_t i = 0; i < std::min(left, kKeyBytes); ++i) {
    key |= uint64_t{static_cast<unsigned char>(text[depth + i])} << (56 - 8 * i);
  }
  return key;
}

// Calls visit(item) in order, with the texts of later items on their way to the cache.
template <class Visit>
void for_each_text(const Texts& texts, Item* item, Item* end, Visit visit) {
  for (; item < end; ++item) {
    if (end - item > 2 * kAhead) {
      __builtin_prefetch(texts.offsets + item[2 * kAhead].text);
      __builtin_prefetch(texts.bytes + texts.offsets[item[kAhead].text]);
    }
    visit(*item);
  }
}

// Sorts by one key, and then each run of equal keys by the next.
void sort_bucket(const Texts& texts, Item* first, Item* last) {
  struct Run {
    Item *begin, *end;
    size_t depth;
  };
  for (std::vector<Run> runs{{first, last, 0}}; !runs.empty();) {
    const Run run = runs.back();
    runs.pop_back();
    for_each_text(texts, run.begin, run.end,
                  [&](Item& item) { item.key = key_of(texts[item.text], run.depth); });
    const auto by_key = [](const Item& a, const Item& b) { return a.key < b.key; };
    if (!std::is_sorted(run.begin, run.end, by_key)) std::sort(run.begin, run.end, by_key);
    for (Item *begin = run.begin, *end; begin < run.end; begin = end) {
      end = std::find_if(begin, run.end, [&](const Item& item) { return item.key != begin->key; });
      if (end - begin > 1 && (begin->key & 0xff) > kKeyBytes) {
        runs.push_back({begin, end, run.depth + kKeyBytes});
      } else {
        for (Item* item = begin; item < end; ++item) item->key = item == begin;
      }
    }
  }
}

// Deals the texts into buckets that follow each other, and returns where each starts.
std::vector<int64_t> deal(const Texts& texts, int threads, Item* items, int32_t* bucket_of) {
  const int64_t buckets = std::clamp<int64_t>(texts.count / kBucketTexts, 1, kMostBuckets);
  const int64_t samples = buckets > 1 ? buckets * kSamplesABucket : 0;
  std::vector<std::string_view> sample, bounds;
  for (int64_t i = 0; i < samples; ++i) sample.push_back(texts[i * texts.count / samples]);
  std::sort(sample.begin(), sample.end());
  for (int64_t i = 1; i < buckets; ++i) bounds.push_back(sample[i * kSamplesABucket]);

  const int64_t grain = texts.count / std::min<int64_t>(threads, buckets) + 1;
  std::vector<std::vector<int64_t>> places(texts.count / grain + 1, std::vector<int64_t>(buckets));
  parallel_for(texts.count, grain, threads, [&](int64_t begin, int64_t end, int) {
    auto& counts = places[begin / grain];
    for (int64_t i = begin; i < end; ++i) {
      const auto bound = std::upper_bound(bounds.begin(), bounds.end(), texts[i]);
      bucket_of[i] = static_cast<int32_t>(bound - bounds.begin());
      ++counts[bucket_of[i]];
    }
  });
  std::vector<int64_t> starts{0};
  for (int64_t bucket = 0, place = 0; bucket < buckets; ++bucket) {
    for (auto& part : places) place += std::exchange(part[bucket], place);
    starts.push_back(place);
  }
  parallel_for(texts.count, grain, threads, [&](int64_t begin, int64_t end, int) {
    auto& next = places[begin / grain];
    for (int64_t i = begin; i < end; ++i) items[next[bucket_of[i]]++].text = i;
  });
  return starts;
}

}  // namespace

void rank_texts(const Texts& texts, int threads, Growing<int64_t>& offsets, Growing<char>& bytes,
                int32_t* ranks) {
  Growing<Item> all;
  Item* items = all.extend(texts.count);
  const std::vector<int64_t> starts = deal(texts, threads, items, ranks);
  const int64_t buckets = starts.size() - 1;

  std::vector<int64_t> first_ranks(buckets + 1), first_bytes(buckets + 1);
  parallel_for(buckets, 1, threads, [&](int64_t bucket, int64_t, int) {
    Item *begin = items + starts[bucket], *end = items + starts[bucket + 1];
    sort_bucket(texts, begin, end);
    int64_t distinct = 0, length = 0;
    for (const Item* item = begin; item < end; ++item) {
      distinct += item->key;
      length += item->key * texts[item->text].size();
    }
    first_ranks[bucket + 1] = distinct;
    first_bytes[bucket + 1] = length;
  });
  std::partial_sum(first_ranks.begin(), first_ranks.end(), first_ranks.begin());
  std::partial_sum(first_bytes.begin(), first_bytes.end(), first_bytes.begin());

  *offsets.extend(first_ranks.back() + 1) = 0;
  bytes.extend(first_bytes.back());
  parallel_for(buckets, 1, threads, [&](int64_t bucket, int64_t, int) {
    int64_t distinct = first_ranks[bucket], length = first_bytes[bucket];
    for_each_text(texts, items + starts[bucket], items + starts[bucket + 1], [&](const Item& item) {
      if (item.key) {
        const std::string_view text = texts[item.text];
        std::copy(text.begin(), text.end(), bytes.data() + length);
        length += text.size();
        offsets[++distinct] = length;
      }
      ranks[item.text] = static_cast<int32_t>(distinct - 1);
    });
  });
}

}  // namespace pgl
