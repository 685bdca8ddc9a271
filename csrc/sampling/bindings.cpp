#include "base/binding.h"
#include "sampling/biased_walks.h"
#include "sampling/draws.h"
#include "sampling/typed_walks.h"
#include "sampling/walks.h"

using namespace pgl;

namespace {

// Checks a call's arrays, and lets `run` fill the walks without the GIL.
template <class Run>
Array<int32_t> walk_checked(const CsrView& graph, const Array<int32_t>& starts,
                            const Array<int64_t>& items, int length, uint64_t key, Run run) {
  require(length > 0 && length <= 1 << 20, "length must be between 1 and 2^20");
  require_shape(starts, {kAnySize}, "starts");
  require_shape(items, {starts.size()}, "items");
  require_range(starts, 0, graph.nodes, "starts");
  Array<int32_t> walks({starts.size(), py::ssize_t{length}});
  const WalkJob job{starts.data(), items.data(), starts.size(), length, key, walks.mutable_data()};
  {
    py::gil_scoped_release unlocked;
    run(job);
  }
  return walks;
}

// A view of an alias table as one opaque number for each entry, which keeps `owner` alive.
Array<uint64_t> alias_view(const std::vector<AliasEntry>& alias, const py::object& owner) {
  static_assert(sizeof(AliasEntry) == sizeof(uint64_t));
  return Array<uint64_t>(alias.size(), reinterpret_cast<const uint64_t*>(alias.data()), owner);
}

// `Settings` are what the kind of walker takes between the graph and the threads.
template <class Kind, class... Settings>
class BoundWalker {
 public:
  BoundWalker(Array<int64_t> offsets, Array<int32_t> neighbors, std::optional<Array<float>> weights,
              Settings... settings, int threads)
      : graph_(offsets, neighbors, weights),
        walker_(graph_.view, settings..., threads),
        threads_(threads) {}

  template <class... Route>
  Array<int32_t> walk(const Array<int32_t>& starts, const Array<int64_t>& items, int length,
                      uint64_t key, const Route&... route) const {
    return walk_checked(graph_.view, starts, items, length, key,
                        [&](const WalkJob& job) { walker_.walk(job, route..., threads_); });
  }

  template <class... Route>
  static void bind(py::module_& module, const char* name) {
    py::class_<BoundWalker>(module, name)
        .def(py::init<Array<int64_t>, Array<int32_t>, std::optional<Array<float>>, Settings...,
                      int>())
        .def("walk", &BoundWalker::walk<Route...>)
        .def("alias", [](const py::object& self) {
          return alias_view(self.cast<const BoundWalker&>().walker_.alias(), self);
        });
  }

 private:
  HeldCsr graph_;
  Kind walker_;
  int threads_;
};

class Distribution {
 public:
  explicit Distribution(int64_t size) : size_(size) {
    require(size > 0 && size <= INT32_MAX, "a distribution needs between 1 and 2^31 - 1 outcomes");
  }

  static Distribution weighted(const Array<float>& weights) {
    require_shape(weights, {kAnySize}, "weights");
    Distribution result(weights.size());
    result.table_.resize(weights.size());
    AliasBuilder().build(weights.data(), weights.size(), result.table_.data());
    require(result.table_[0].keep >= 0, "all weights are zero");
    return result;
  }

  Array<int32_t> draw(const Array<int64_t>& items, py::ssize_t each, uint64_t key) const {
    require(each >= 0, "each must not be negative");
    require_shape(items, {kAnySize}, "items");
    Array<int32_t> drawn({items.size(), each});
    const DrawJob job{items.data(), items.size(), each, key, drawn.mutable_data()};
    py::gil_scoped_release unlocked;
    draw_indices(entries_or_null(table_), size_, job);
    return drawn;
  }

  const std::vector<AliasEntry>& alias() const { return table_; }

 private:
  int64_t size_;
  std::vector<AliasEntry> table_;
};

}  // namespace

PYBIND11_MODULE(sampling, module) {
  BoundWalker<Walker>::bind(module, "Walker");
  BoundWalker<BiasedWalker, double, double>::bind(module, "BiasedWalker");
  BoundWalker<TypedWalker, std::vector<int64_t>>::bind<std::vector<int>>(module, "TypedWalker");
  py::class_<Distribution>(module, "Distribution")
      .def(py::init<int64_t>())
      .def_static("weighted", &Distribution::weighted)
      .def("draw", &Distribution::draw)
      .def("alias", [](const py::object& self) {
        return alias_view(self.cast<const Distribution&>().alias(), self);
      });
}
