#include <algorithm>
#include <cmath>

#include "base/binding.h"
#include "history/history.h"

using namespace pgl;

namespace {

void require_ordered(const Array<double>& times) {
  const auto is_nan = [](double time) { return std::isnan(time); };
  require(std::none_of(times.data(), times.data() + times.size(), is_nan), "a time is NaN");
}

History make_history(const Array<int32_t>& children, const Array<int32_t>& parents,
                     const Array<double>& times, int64_t num_parents, int threads) {
  require(threads > 0 && num_parents >= 0, "threads or num_parents is too low");
  require_shape(children, {kAnySize}, "children");
  require_shape(parents, {children.size()}, "parents");
  require_shape(times, {kAnySize}, "times");
  require(children.size() <= INT32_MAX, "there are too many children");
  require_range(children, 0, times.size(), "children");
  require_range(parents, 0, num_parents, "parents");
  require_ordered(times);
  py::gil_scoped_release unlocked;
  return History(children.data(), parents.data(), children.size(), times.data(), num_parents,
                 threads);
}

py::tuple sample(const History& history, const Array<int32_t>& parents, const Array<double>& times,
                 int64_t fan_out, int threads) {
  require(threads > 0, "threads must be positive");
  require_shape(parents, {kAnySize}, "parents");
  require_shape(times, {parents.size()}, "times");
  require_range(parents, -1, history.num_parents(), "parents");
  require_ordered(times);
  const Questions questions{parents.data(), times.data(), parents.size()};
  Array<int32_t> counts(questions.count);
  Array<int64_t> offsets(questions.count + 1);
  int32_t* earlier = counts.mutable_data();
  int64_t* ends = offsets.mutable_data();
  {
    py::gil_scoped_release unlocked;
    history.count_earlier(questions, earlier, threads);
    ends[0] = 0;
    for (int64_t i = 0; i < questions.count; ++i)
      ends[i + 1] = ends[i] + (fan_out < 0 ? earlier[i] : std::min<int64_t>(earlier[i], fan_out));
  }
  const int64_t total = ends[questions.count];
  Array<int32_t> children(total), places(total);
  Array<float> weights(total);
  Array<double> ages(total);
  const Answers answers{ends, children.mutable_data(), places.mutable_data(),
                        weights.mutable_data(), ages.mutable_data()};
  {
    py::gil_scoped_release unlocked;
    history.choose(questions, earlier, answers, threads);
  }
  return py::make_tuple(counts, offsets, children, places, weights, ages);
}

}  // namespace

PYBIND11_MODULE(history, module) {
  py::class_<History>(module, "History").def(py::init(&make_history)).def("sample", &sample);
}
