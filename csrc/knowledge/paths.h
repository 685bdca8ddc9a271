// Follows paths of relations from one entity.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

#include "base/row_index.h"
#include "knowledge/facts.h"
#include "knowledge/rules.h"

namespace pgl {

// A path that branches into more walks than these is given up, which bounds a query's cost. What
// passes through such hubs says little about any one entity, and the vectors have learned it.
constexpr int kMostWalksInside = 64, kMostWalksAtEnd = 256;

using Path = std::array<int32_t, 3>;

class PathWalker {
 public:
  explicit PathWalker(const Facts& facts) : facts_(facts) {}

  void start(int32_t head) {
    head_ = head;
    walks_[0] = {{head, head, 1}};
    taken_ = {-1, -1, -1};
  }

  // Calls visit(entity, band) for each entity that the path reaches. It is fastest if paths come in
  // their order, since the walks of their first relations are kept.
  template <class Visit>
  void follow(const Path& path, Visit visit) {
    int hops = 0;
    for (; hops < 3 && path[hops] >= 0; ++hops) {
      if (path[hops] == taken_[hops]) continue;
      extend(hops, path[hops]);
      taken_[hops] = path[hops];
      std::fill(taken_.begin() + hops + 1, taken_.end(), -1);
    }
    const std::vector<Walk>& walks = walks_[hops];
    if (walks.empty()) return;
    reached_.reset(static_cast<int64_t>(walks.size()));
    chances_.assign(walks.size(), 0);
    for (const Walk& walk : walks) chances_[reached_.slot_of(walk.at)] += walk.chance;
    for (int64_t slot = 0; slot < reached_.size(); ++slot) {
      const int band = -1 - std::ilogb(0.999f * chances_[slot]);
      visit(reached_.rows()[slot], std::clamp(band, 0, kBands - 1));
    }
  }

 private:
  struct Walk {
    int32_t at, before;
    float chance;
  };

  void extend(int hops, int32_t relation) {
    std::vector<Walk>& longer = walks_[hops + 1];
    longer.clear();
    if (static_cast<int>(walks_[hops].size()) > kMostWalksInside) return;
    for (const Walk& walk : walks_[hops]) {
      const Facts::Arcs arcs = facts_.arcs_of(walk.at, relation);
      if (static_cast<int64_t>(longer.size()) + arcs.size() > kMostWalksAtEnd)
        return longer.clear();
      for (int64_t arc = arcs.begin; arc < arcs.end; ++arc) {
        const int32_t end = facts_.ends[arc];
        if (end == head_ || end == walk.before || end == walk.at) continue;
        longer.push_back({end, walk.at, walk.chance / arcs.size()});
      }
    }
  }

  const Facts& facts_;
  int32_t head_ = 0;
  Path taken_{};
  std::vector<Walk> walks_[4];  // by their number of hops
  RowIndex reached_;
  std::vector<float> chances_;
};

}  // namespace pgl
