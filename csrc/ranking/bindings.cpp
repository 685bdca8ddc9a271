#include "base/binding.h"
#include "base/simd.h"
#include "ranking/neighborhoods.h"
#include "ranking/smooth_ndcg.h"
#include "ranking/top_lists.h"

using namespace pgl;

namespace {

Sets checked_sets(const Array<int64_t>& offsets, const Array<int32_t>& rows) {
  require_shape(offsets, {kAnySize}, "offsets");
  require_shape(rows, {kAnySize}, "rows");
  const int64_t *begin = offsets.data(), *end = begin + offsets.size();
  require(begin < end && *begin == 0 && end[-1] == rows.size() && std::is_sorted(begin, end),
          "offsets must rise from 0 to the number of rows");
  return {begin, rows.data(), offsets.size() - 1};
}

TopLists make_lists(int64_t top, const Array<int64_t>& offsets, const Array<int32_t>& excluded) {
  require(top >= 1 && top <= INT32_MAX, "top must be at least 1, and fit an int32");
  const Sets sets = checked_sets(offsets, excluded);
  for (int64_t list = 0; list < sets.count; ++list) {
    require(std::is_sorted(sets.begin(list), sets.end(list)),
            "each list's excluded targets must ascend");
  }
  return {
      top, {sets.offsets, sets.offsets + offsets.size()}, {sets.rows, sets.rows + excluded.size()}};
}

Panels make_panels(const Array<float>& targets, const Array<float>& bias, const std::string& simd,
                   int threads) {
  require_shape(targets, {kAnySize, kAnySize}, "targets");
  require_shape(bias, {targets.shape(0)}, "bias");
  py::gil_scoped_release unlocked;
  return {targets.data(), bias.data(), targets.shape(0), targets.shape(1), simd, threads};
}

void products(TopLists& lists, const Array<float>& sources, const Panels& targets, int32_t first,
              const SparseRows* extra, int threads) {
  require_shape(sources, {lists.size(), targets.columns}, "sources");
  require(first >= 0 && first + targets.count <= INT32_MAX,
          "targets must be rows that fit an int32");
  require(!extra || extra->size() == lists.size(), "extra must have a row for each list");
  py::gil_scoped_release unlocked;
  offer_products(lists, {sources.data(), targets, first, extra}, threads);
}

Array<float> entries_at(const SparseRows& sparse, const Array<int64_t>& rows,
                        const Array<int32_t>& items) {
  require_shape(rows, {kAnySize}, "rows");
  require_shape(items, {rows.size()}, "items");
  require_range(rows, 0, sparse.size(), "rows");
  Array<float> values(rows.size());
  float* out = values.mutable_data();
  for (int64_t at = 0; at < rows.size(); ++at) {
    const int64_t row = rows.data()[at], place = sparse.find(row, items.data()[at]);
    const bool found = place < sparse.offsets[row + 1] && sparse.items[place] == items.data()[at];
    out[at] = found ? sparse.values[place] : 0;
  }
  return values;
}

Array<float> dense_row(const SparseRows& sparse, int64_t row, int32_t length) {
  require(row >= 0 && row < sparse.size() && length >= 0, "there is no such row");
  Array<float> values(length);
  float* out = values.mutable_data();
  std::fill_n(out, length, 0.0f);
  for (int64_t at = sparse.offsets[row], end = sparse.find(row, length); at < end; ++at)
    out[sparse.items[at]] = sparse.values[at];
  return values;
}

// Keeps a log's arrays alive beside the kernel that borrows them.
class HeldNeighborhoods {
 public:
  HeldNeighborhoods(Array<int64_t> offsets, Array<int32_t> items, Array<float> user_scales,
                    Array<float> item_scales, bool users_are_items, std::array<int64_t, 3> reach)
      : arrays_(py::make_tuple(offsets, items, user_scales, item_scales)),
        num_items_(item_scales.size()) {
    const Sets sets = checked_sets(offsets, items);
    require_shape(user_scales, {sets.count}, "user_scales");
    require_shape(item_scales, {kAnySize}, "item_scales");
    require_range(items, 0, num_items_, "items");
    require(std::max(sets.count, num_items_) < INT32_MAX - 1, "the log must fit an int32");
    require(!users_are_items || sets.count == num_items_, "users must be as many as the items");
    require(reach[0] >= 1 && reach[1] >= 1 && reach[2] >= 1, "the reach must be at least 1");
    py::gil_scoped_release unlocked;
    kernel_ =
        std::make_unique<Neighborhoods>(sets, num_items_, user_scales.data(), item_scales.data(),
                                        users_are_items, Reach{reach[0], reach[1], reach[2]});
  }

  SparseRows scores(const Array<int64_t>& offsets, const Array<int32_t>& items,
                    const Array<float>& strengths, const Array<float>& weights,
                    const Array<float>& factors) const {
    const Histories histories = checked(offsets, items, strengths);
    require_shape(weights, {histories.views, kTerms}, "weights");
    require_shape(factors, {num_items_}, "factors");
    py::gil_scoped_release unlocked;
    return kernel_->scores(histories, weights.data(), factors.data());
  }

  Array<float> terms(const Array<int64_t>& offsets, const Array<int32_t>& items,
                     const Array<float>& strengths, const Array<int32_t>& wanted) const {
    const Histories histories = checked(offsets, items, strengths);
    require_shape(wanted, {histories.items.count, kAnySize}, "wanted");
    require_range(wanted, 0, num_items_, "wanted");
    const int64_t width = wanted.shape(1);
    Array<float> terms({histories.items.count, histories.views * kTerms, width});
    float* out = terms.mutable_data();
    {
      py::gil_scoped_release unlocked;
      kernel_->terms(histories, wanted.data(), width, out);
    }
    return terms;
  }

 private:
  Histories checked(const Array<int64_t>& offsets, const Array<int32_t>& items,
                    const Array<float>& strengths) const {
    const Sets sets = checked_sets(offsets, items);
    require_range(items, 0, num_items_, "items");
    for (int64_t set = 0; set < sets.count; ++set) {
      require(std::adjacent_find(sets.begin(set), sets.end(set), std::greater_equal<>()) ==
                  sets.end(set),
              "a history's items must ascend, with no repeat");
    }
    require_shape(strengths, {items.size(), kAnySize}, "strengths");
    require(strengths.shape(1) >= 1, "a history must have a view");
    return {sets, strengths.data(), strengths.shape(1)};
  }

  py::tuple arrays_;
  int64_t num_items_;
  std::unique_ptr<Neighborhoods> kernel_;
};

Array<double> ndcg(const Array<float>& terms, const Array<float>& log_degrees,
                   const Array<float>& filled, const Array<float>& gains,
                   const Array<float>& constants, int64_t hops, int64_t bands, float softness,
                   float cut, const std::string& simd, int threads) {
  require_shape(terms, {kAnySize, kAnySize, kAnySize}, "terms");
  const int64_t users = terms.shape(0), weights = terms.shape(1), width = terms.shape(2);
  for (const auto* line : {&log_degrees, &filled, &gains})
    require_shape(*line, {users, width}, "a shortlist's array");
  require_shape(constants, {weights + 2}, "constants");
  require(width % kMaxLanes == 0, "a shortlist's length must be a multiple of 16");
  require(hops >= 0 && bands >= 0 && hops + bands <= weights, "the groups must fit the weights");
  const Shortlists lists{terms.data(),
                         log_degrees.data(),
                         filled.data(),
                         gains.data(),
                         users,
                         weights,
                         width,
                         hops,
                         bands,
                         softness,
                         cut};
  Array<double> result(weights + 3);
  double* out = result.mutable_data();
  {
    py::gil_scoped_release unlocked;
    smooth_ndcg(lists, constants.data(), out, simd, threads);
  }
  return result;
}

py::tuple best(const TopLists& lists) {
  Array<int32_t> targets({lists.size(), lists.top()});
  Array<float> values({lists.size(), lists.top()});
  lists.write(targets.mutable_data(), values.mutable_data());
  return py::make_tuple(targets, values);
}

}  // namespace

PYBIND11_MODULE(ranking, module) {
  py::class_<TopLists>(module, "TopLists")
      .def(py::init(&make_lists))
      .def("offer_products", &products)
      .def("best", &best);
  py::class_<Panels>(module, "Panels").def(py::init(&make_panels));
  py::class_<SparseRows>(module, "SparseRows").def("at", &entries_at).def("dense", &dense_row);
  py::class_<HeldNeighborhoods>(module, "Neighborhoods")
      .def(py::init<Array<int64_t>, Array<int32_t>, Array<float>, Array<float>, bool,
                    std::array<int64_t, 3>>())
      .def("scores", &HeldNeighborhoods::scores)
      .def("terms", &HeldNeighborhoods::terms);
  module.def("smooth_ndcg", &ndcg);
}
