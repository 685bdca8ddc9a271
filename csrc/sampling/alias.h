// Builds the tables of Walker's alias method, which draws from a fixed discrete distribution in
// constant time.
#pragma once

#include <cmath>
#include <cstdint>
#include <stdexcept>
#include <vector>

#include "sampling/walk_steps.h"

namespace pgl {

inline const AliasEntry* entries_or_null(const std::vector<AliasEntry>& alias) {
  return alias.empty() ? nullptr : alias.data();
}

class AliasBuilder {
 public:
  void build(const float* weights, int64_t count, AliasEntry* entries) {
    double total = 0;
    int32_t heaviest = 0;
    for (int32_t i = 0; i < count; ++i) {
      if (!(weights[i] >= 0) || std::isinf(weights[i])) {
        throw std::invalid_argument("weights must be finite and not negative");
      }
      total += weights[i];
      if (weights[i] > weights[heaviest]) heaviest = i;
    }
    light_.clear();
    heavy_.clear();
    share_.resize(count);
    for (int32_t i = 0; i < count; ++i) {
      // What rounding leaves unpaired keeps this entry, so a zero weight is still never drawn.
      entries[i] = {total == 0 ? -1.0f : weights[i] > 0 ? 1.0f : 0.0f, heaviest};
      if (total == 0) continue;
      share_[i] = weights[i] / total * count;
      (share_[i] < 1 ? light_ : heavy_).push_back(i);
    }
    while (!light_.empty() && !heavy_.empty()) {
      const int32_t light = light_.back(), heavy = heavy_.back();
      light_.pop_back();
      entries[light] = {static_cast<float>(share_[light]), heavy};
      share_[heavy] -= 1 - share_[light];
      if (share_[heavy] < 1) {
        heavy_.pop_back();
        light_.push_back(heavy);
      }
    }
  }

 private:
  std::vector<int32_t> light_, heavy_;
  std::vector<double> share_;
};

}  // namespace pgl
