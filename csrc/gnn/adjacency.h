// The checked arcs of a block, and their reverse.
#pragma once

#include <utility>

#include "base/binding.h"
#include "gnn/kernels.h"

namespace pgl {

class Adjacency {
 public:
  Adjacency(Array<int64_t> offsets, Array<int32_t> sources, std::optional<Array<float>> weights,
            int64_t num_sources);

  // The same arcs by source and, if it is wanted, the place here of each of them.
  std::pair<Adjacency, std::optional<Array<int64_t>>> reversed(bool with_order) const;

  // The offsets, sources and weights of the arcs between chosen rows. Source s becomes numbers[s],
  // or is left out if that is negative. Destination d stays if source d does. The weights of arcs
  // from sources that are no destinations are multiplied by `outer_factor`.
  py::tuple restricted(const Array<int32_t>& numbers, float outer_factor) const;

  // The summed weight of each destination's arcs.
  Array<float> totals() const;

  Arcs arcs;
  int64_t num_sources;

 private:
  Array<int64_t> offsets_;
  Array<int32_t> sources_;
  std::optional<Array<float>> weights_;
};

}  // namespace pgl
