#include <pybind11/functional.h>
#include <pybind11/stl.h>

#include "base/binding.h"
#include "host/collectives.h"
#include "host/watchdog.h"

using namespace pgl;

namespace {

Collectives make(Array<uint8_t> memory, int rank, int ranks, std::function<bool(int)> is_alive) {
  require(0 <= rank && rank < ranks, "rank must be at least 0 and below ranks");
  require_shape(memory, {Collectives::bytes_needed(ranks)}, "memory");
  require(reinterpret_cast<uintptr_t>(memory.data()) % 128 == 0, "memory must start on a page");
  return {reinterpret_cast<char*>(memory.mutable_data()), rank, ranks, std::move(is_alive)};
}

template <class T>
void all_reduce(Collectives& self, Array<T> values) {
  T* data = values.mutable_data();
  const int64_t count = values.size();
  py::gil_scoped_release unlocked;
  self.all_reduce(data, count);
}

Array<uint8_t> all_gather(Collectives& self, const Array<uint8_t>& own) {
  const int64_t bytes = own.size();
  Array<uint8_t> all({int64_t{self.ranks()}, bytes});
  const auto* from = reinterpret_cast<const char*>(own.data());
  auto* to = reinterpret_cast<char*>(all.mutable_data());
  {
    py::gil_scoped_release unlocked;
    self.all_gather(from, bytes, to);
  }
  return all;
}

std::vector<Collectives::Bytes> messages(const std::vector<Array<uint8_t>>& arrays, int ranks) {
  require(static_cast<int>(arrays.size()) == ranks, "there must be an array for each rank");
  std::vector<Collectives::Bytes> result;
  for (const auto& array : arrays) {
    result.push_back({reinterpret_cast<char*>(const_cast<uint8_t*>(array.data())), array.size()});
  }
  return result;
}

void all_to_all(Collectives& self, const std::vector<Array<uint8_t>>& outgoing,
                const std::vector<Array<uint8_t>>& incoming) {
  for (const auto& array : incoming) require(array.writeable(), "incoming must be writable");
  const auto sent = messages(outgoing, self.ranks()), received = messages(incoming, self.ranks());
  py::gil_scoped_release unlocked;
  self.all_to_all(sent, received);
}

}  // namespace

PYBIND11_MODULE(host, module) {
  py::class_<Watchdog>(module, "Watchdog")
      .def(py::init<std::vector<Watchdog::Link>, double>(), py::arg("links"),
           py::arg("grace_seconds"))
      .def("stop", &Watchdog::stop, py::call_guard<py::gil_scoped_release>());
  py::class_<Collectives>(module, "Collectives")
      .def(py::init(&make), py::arg("memory").noconvert(), py::arg("rank"), py::arg("ranks"),
           py::arg("is_alive"), py::keep_alive<1, 2>())
      .def_static("bytes_needed", &Collectives::bytes_needed)
      .def("barrier", &Collectives::barrier, py::call_guard<py::gil_scoped_release>())
      .def("all_to_all", all_to_all, py::arg("outgoing").noconvert(),
           py::arg("incoming").noconvert())
      .def("all_gather", all_gather, py::arg("own").noconvert())
      .def("all_reduce", all_reduce<float>, py::arg("values").noconvert())
      .def("all_reduce", all_reduce<double>, py::arg("values").noconvert())
      .def("all_reduce", all_reduce<int32_t>, py::arg("values").noconvert())
      .def("all_reduce", all_reduce<int64_t>, py::arg("values").noconvert());
}
