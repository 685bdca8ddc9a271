#include <cmath>

#include "base/binding.h"
#include "base/simd.h"
#include "propagation/smooth.h"

using namespace pgl;

namespace {

class Smoother {
 public:
  Smoother(Array<int64_t> offsets, Array<int32_t> neighbors, std::optional<Array<float>> weights,
           float own_weight, const std::string& simd, int threads)
      : graph_(offsets, neighbors, weights),
        own_weight_(own_weight),
        simd_(require_simd_path(simd)),
        threads_(threads) {
    require(own_weight > 0 && std::isfinite(own_weight),
            "own_weight must be finite and above zero");
  }

  Array<float> step(const Array<float>& in, float mean_factor, const Array<float>& add,
                    float add_factor) const {
    require_shape(in, {graph_.view.nodes, kStripColumns}, "strip");
    require_shape(add, {graph_.view.nodes, kStripColumns}, "add");
    Array<float> out({py::ssize_t{graph_.view.nodes}, py::ssize_t{kStripColumns}});
    const SmoothJob job{graph_.view, own_weight_, in.data(),         add.data(),
                        mean_factor, add_factor,  out.mutable_data()};
    {
      py::gil_scoped_release unlocked;
      smooth(job, simd_, threads_);
    }
    return out;
  }

 private:
  HeldCsr graph_;
  float own_weight_;
  std::string simd_;
  int threads_;
};

}  // namespace

PYBIND11_MODULE(propagation, module) {
  module.attr("STRIP_COLUMNS") = kStripColumns;
  py::class_<Smoother>(module, "Smoother")
      .def(py::init<Array<int64_t>, Array<int32_t>, std::optional<Array<float>>, float,
                    const std::string&, int>())
      .def("step", &Smoother::step);
}
