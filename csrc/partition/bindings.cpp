#include "base/binding.h"
#include "partition/greedy.h"

using namespace pgl;

namespace {

constexpr int64_t kNodesBetweenReports = 4096;

void require_search(const CsrView& graph, const Array<int32_t>& rows, int64_t hops) {
  require(hops >= 0, "hops must not be negative");
  require_shape(rows, {kAnySize}, "rows");
  require_range(rows, 0, graph.nodes, "rows");
}

Array<int32_t> assign(Array<int64_t> offsets, Array<int32_t> neighbors, const Array<int32_t>& train,
                      int32_t parts, int64_t hops, const py::function& advance) {
  const HeldCsr graph(offsets, neighbors, std::nullopt);
  require_search(graph.view, train, hops);
  require(hops <= kMostHops, "hops must be at most 254");
  require(parts > 0 && parts <= graph.view.nodes,
          "parts must be between 1 and the number of nodes");
  const size_t distinct = Neighborhoods(graph.view).around(train.data(), train.size(), 0).size();
  require(distinct == static_cast<size_t>(train.size()), "rows must not repeat");
  Array<int32_t> owners(train.size());
  int32_t* const owner = owners.mutable_data();
  GreedyParts greedy(graph.view, train.size(), parts, hops);
  for (int64_t begin = 0; begin < train.size(); begin += kNodesBetweenReports) {
    const int64_t end = std::min<int64_t>(begin + kNodesBetweenReports, train.size());
    {
      py::gil_scoped_release unlocked;
      for (int64_t i = begin; i < end; ++i) owner[i] = greedy.assign(train.data()[i]);
    }
    advance(end - begin);  // Python handles a waiting signal here
  }
  return owners;
}

Array<int32_t> reach(Array<int64_t> offsets, Array<int32_t> neighbors, const Array<int32_t>& rows,
                     int64_t hops) {
  const HeldCsr graph(offsets, neighbors, std::nullopt);
  require_search(graph.view, rows, hops);
  Neighborhoods neighborhoods(graph.view);
  const std::vector<int32_t>& found = neighborhoods.around(rows.data(), rows.size(), hops);
  return Array<int32_t>(found.size(), found.data());
}

}  // namespace

PYBIND11_MODULE(partition, module) {
  module.def("assign_greedily", assign);
  module.def("reach", reach);
}
