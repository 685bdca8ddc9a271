// PaGraph's partitioner, and the k-hop neighbourhoods that it works on.
#pragma once

#include <cstdint>
#include <vector>

#include "base/csr_view.h"

namespace pgl {

// Breadth-first searches that cost what they reach, not what the graph holds.
class Neighborhoods {
 public:
  explicit Neighborhoods(const CsrView& graph) : graph_(graph), seen_(graph.nodes, 0) {}

  // The distinct `roots`, then every other node within `hops` arcs. Valid until the next call.
  const std::vector<int32_t>& around(const int32_t* roots, int64_t count, int64_t hops);

 private:
  CsrView graph_;
  std::vector<uint8_t> seen_;
  std::vector<int32_t> found_;
};

// Takes the distinct `train` nodes in turn. With N(v) the other nodes within `hops` arcs, v goes
// to the part i with the highest
//   (1 + |N(v) & Train_i|) * (|Train| / parts - |Train_i|) / (|Stored_i| + 1).
// Ties go to the part with fewer training nodes, then to the first. v and N(v) join Stored_i.
void assign_greedily(const CsrView& graph, const int32_t* train, int64_t count, int32_t parts,
                     int64_t hops, int32_t* owners);

}  // namespace pgl
