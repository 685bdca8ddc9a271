// Sorts items by an integer key, from its lowest digit up.
#pragma once

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <utility>

#include "graph/growing.h"

namespace pgl {

template <class Item>
class RadixSorter {
 public:
  // Sorts item_at(0) to item_at(count - 1) by their member `key`, which is below 2^bits. The result
  // is valid until the next call.
  template <class ItemAt>
  Item* sort(int64_t count, int bits, ItemAt item_at) {
    if (count > UINT32_MAX) throw std::length_error("a node has more than 2^32 edges");
    switch ((bits + kDigitBits - 1) / kDigitBits) {
      case 0:
      case 1:
        return sort_in<1>(count, item_at);
      case 2:
        return sort_in<2>(count, item_at);
      case 3:
        return sort_in<3>(count, item_at);
      case 4:
        return sort_in<4>(count, item_at);
      default:
        return sort_in<5>(count, item_at);
    }
  }

 private:
  static constexpr int kDigitBits = 11, kDigits = 1 << kDigitBits;

  static size_t digit(const Item& item, int pass) {
    return uint64_t{item.key} >> pass * kDigitBits & (kDigits - 1);
  }

  template <int kPasses, class ItemAt>
  Item* sort_in(int64_t count, ItemAt item_at) {
    uint32_t places[kPasses][kDigits] = {};
    for (int64_t i = 0; i < count; ++i) {
      const Item item = item_at(i);
      for (int pass = 0; pass < kPasses; ++pass) ++places[pass][digit(item, pass)];
    }
    for (auto& of_pass : places) {
      uint32_t next = 0;
      for (uint32_t& place : of_pass) next += std::exchange(place, next);
    }
    room_.truncate(0);
    Item* from = room_.extend(2 * count);
    Item* to = from + count;
    for (int64_t i = 0; i < count; ++i) {
      const Item item = item_at(i);
      from[places[0][digit(item, 0)]++] = item;
    }
#pragma GCC unroll 4
    for (int pass = 1; pass < kPasses; ++pass) {
      for (int64_t i = 0; i < count; ++i) {
        const Item item = from[i];
        to[places[pass][digit(item, pass)]++] = item;
      }
      std::swap(from, to);
    }
    return from;
  }

  Growing<Item> room_;
};

}  // namespace pgl
