#include "base/binding.h"
#include "sampling/biased_walks.h"
#include "sampling/draws.h"
#include "sampling/held_walks.h"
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

  // `slots` and `shift` are a Hand's.
  Array<int32_t> walk_in_hand(const Array<int32_t>& starts, const Array<int64_t>& items, int length,
                              uint64_t key, const Array<int32_t>& slots, int shift,
                              int most_passes) const {
    require(0 <= shift && shift < 31, "shift must be between 0 and 30");
    require_shape(slots, {kAnySize}, "slots");
    require(slots.size() << shift >= graph_.view.nodes, "slots must cover every node");
    require_range(slots, -1, int64_t{1} << (31 - shift), "slots");
    const Hand hand{slots.data(), shift};
    return walk_checked(graph_.view, starts, items, length, key, [&](const WalkJob& job) {
      const auto is_held = [&](int32_t node) { return hand.row_of(node) >= 0; };
      require(std::all_of(job.starts, job.starts + job.count, is_held), "starts must be held");
      walk_held(walker_.step(), hand, most_passes, job, threads_);
    });
  }

  template <class... Route>
  static py::class_<BoundWalker> bind(py::module_& module, const char* name) {
    return py::class_<BoundWalker>(module, name)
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

// Draws rows of any hand, by the weights of their nodes.
class HeldDistribution {
 public:
  // `weights` is [chunks, 2^shift].
  HeldDistribution(const Array<float>& weights, int shift, int threads) : shift_(shift) {
    require(0 <= shift && shift < 31, "shift must be between 0 and 30");
    require_shape(weights, {kAnySize, int64_t{1} << shift}, "weights");
    table_.resize(weights.size());
    py::gil_scoped_release unlocked;
    build_aliases(weights.data(), weights.shape(0), weights.shape(1), threads, table_.data());
  }

  // `by_slot` has the summed weight of each of the hand's `chunks`.
  Array<int32_t> draw(const Distribution& by_slot, const Array<int32_t>& chunks,
                      const Array<int64_t>& items, py::ssize_t each, uint64_t key) const {
    const int64_t slots = by_slot.alias().size();
    require(slots > 0 && slots << shift_ <= INT32_MAX, "by_slot must have weights for a hand");
    require_shape(chunks, {slots}, "chunks");
    require_range(chunks, 0, table_.size() >> shift_, "chunks");
    require(each >= 0, "each must not be negative");
    require_shape(items, {kAnySize}, "items");
    Array<int32_t> drawn({items.size(), each});
    const HeldDraw held{by_slot.alias().data(), chunks.data(), slots, table_.data(), shift_};
    const DrawJob job{items.data(), items.size(), each, key, drawn.mutable_data()};
    py::gil_scoped_release unlocked;
    draw_held(held, job);
    return drawn;
  }

  const std::vector<AliasEntry>& alias() const { return table_; }

 private:
  int shift_;
  std::vector<AliasEntry> table_;
};

}  // namespace

PYBIND11_MODULE(sampling, module) {
  BoundWalker<Walker>::bind(module, "Walker")
      .def("walk_in_hand", &BoundWalker<Walker>::walk_in_hand);
  BoundWalker<BiasedWalker, double, double>::bind(module, "BiasedWalker");
  BoundWalker<TypedWalker, std::vector<int64_t>>::bind<std::vector<int>>(module, "TypedWalker");
  py::class_<Distribution>(module, "Distribution")
      .def(py::init<int64_t>())
      .def_static("weighted", &Distribution::weighted)
      .def("draw", &Distribution::draw)
      .def("alias", [](const py::object& self) {
        return alias_view(self.cast<const Distribution&>().alias(), self);
      });
  py::class_<HeldDistribution>(module, "HeldDistribution")
      .def(py::init<const Array<float>&, int, int>())
      .def("draw", &HeldDistribution::draw)
      .def("alias", [](const py::object& self) {
        return alias_view(self.cast<const HeldDistribution&>().alias(), self);
      });
}
