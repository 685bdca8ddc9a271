#include "base/binding.h"
#include "base/simd.h"
#include "ranking/top_lists.h"

using namespace pgl;

namespace {

TopLists make_lists(int64_t top, const Array<int64_t>& offsets, const Array<int32_t>& excluded) {
  require_shape(offsets, {kAnySize}, "offsets");
  require_shape(excluded, {kAnySize}, "excluded");
  require(top >= 1 && top <= INT32_MAX, "top must be at least 1, and fit an int32");
  const int64_t *begin = offsets.data(), *end = begin + offsets.size();
  require(begin < end && *begin == 0 && end[-1] == excluded.size() && std::is_sorted(begin, end),
          "offsets must rise from 0 to the number of excluded targets");
  for (const int64_t* at = begin; at + 1 < end; ++at) {
    require(std::is_sorted(excluded.data() + at[0], excluded.data() + at[1]),
            "each list's excluded targets must ascend");
  }
  return {top, {begin, end}, {excluded.data(), excluded.data() + excluded.size()}};
}

void require_targets(int32_t first, int64_t count) {
  require(first >= 0 && first + count <= INT32_MAX, "targets must be rows that fit an int32");
}

void products(TopLists& lists, const Array<float>& sources, const Array<float>& targets,
              const Array<float>& bias, int32_t first, const std::string& simd, int threads) {
  require_shape(sources, {lists.size(), kAnySize}, "sources");
  require_shape(targets, {kAnySize, sources.shape(1)}, "targets");
  require_shape(bias, {targets.shape(0)}, "bias");
  require_targets(first, targets.shape(0));
  const Products job{sources.data(),   targets.data(),   bias.data(),
                     targets.shape(0), targets.shape(1), first};
  py::gil_scoped_release unlocked;
  offer_products(lists, job, simd, threads);
}

void scores(TopLists& lists, const Array<float>& values, int32_t first) {
  require_shape(values, {kAnySize, lists.size()}, "scores");
  const int64_t count = values.shape(0);
  require_targets(first, count);
  py::gil_scoped_release unlocked;
  offer_scores(lists, values.data(), count, first);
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
      .def("offer_scores", &scores)
      .def("best", &best);
}
