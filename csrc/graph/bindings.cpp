#include "base/binding.h"
#include "base/simd.h"
#include "graph/csr.h"

using namespace pgl;

namespace {

py::tuple build(const Array<int32_t>& sources, const Array<int32_t>& targets,
                const std::optional<Array<float>>& weights, int64_t nodes, bool directed, int threads) {
  require(nodes >= 0 && nodes <= INT32_MAX, "nodes must be between 0 and 2^31 - 1");
  require(threads > 0, "threads must be positive");
  require_shape(sources, {kAnySize}, "sources");
  require_shape(targets, {sources.size()}, "targets");
  if (weights) require_shape(*weights, {sources.size()}, "weights");
  require_range(sources, 0, nodes, "sources");
  require_range(targets, 0, nodes, "targets");

  const EdgeList edges{sources.data(), targets.data(), weights ? weights->data() : nullptr, sources.size()};
  const int64_t room = edges.count * (directed ? 1 : 2);
  Array<int64_t> offsets(nodes + 1);
  Array<int32_t> neighbors(room);
  Array<float> merged(weights ? room : 0);
  int64_t arcs;
  {
    py::gil_scoped_release unlocked;
    arcs = build_csr(edges, nodes, directed, threads, offsets.mutable_data(), neighbors.mutable_data(),
                     weights ? merged.mutable_data() : nullptr);
  }
  neighbors.resize({arcs}, false);
  if (!weights) return py::make_tuple(offsets, neighbors, py::none());
  merged.resize({arcs}, false);
  return py::make_tuple(offsets, neighbors, merged);
}

}  // namespace

PYBIND11_MODULE(graph, module) {
  module.def("build_csr", build);
  module.def("count_loops", [](Array<int64_t> offsets, Array<int32_t> neighbors) {
    return count_loops(HeldCsr(offsets, neighbors, std::nullopt).view);
  });
  module.def("simd_paths", simd_paths);
}
