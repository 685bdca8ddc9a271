#include "base/binding.h"
#include "base/simd.h"
#include "graph/csr.h"
#include "graph/table_scanner.h"

using namespace pgl;

namespace {

py::tuple build(const Array<int32_t>& sources, const Array<int32_t>& targets,
                const std::optional<Array<float>>& weights, int64_t nodes, bool directed,
                int threads) {
  require(nodes >= 0 && nodes <= INT32_MAX, "nodes must be between 0 and 2^31 - 1");
  require(threads > 0, "threads must be positive");
  require_shape(sources, {kAnySize}, "sources");
  require_shape(targets, {sources.size()}, "targets");
  if (weights) require_shape(*weights, {sources.size()}, "weights");
  require_range(sources, 0, nodes, "sources");
  require_range(targets, 0, nodes, "targets");

  const EdgeList edges{sources.data(), targets.data(), weights ? weights->data() : nullptr,
                       sources.size()};
  const int64_t room = edges.count * (directed ? 1 : 2);
  Array<int64_t> offsets(nodes + 1);
  Array<int32_t> neighbors(room);
  Array<float> merged(weights ? room : 0);
  int64_t arcs;
  {
    py::gil_scoped_release unlocked;
    arcs = build_csr(edges, nodes, directed, threads, offsets.mutable_data(),
                     neighbors.mutable_data(), weights ? merged.mutable_data() : nullptr);
  }
  neighbors.resize({arcs}, false);
  if (!weights) return py::make_tuple(offsets, neighbors, py::none());
  merged.resize({arcs}, false);
  return py::make_tuple(offsets, neighbors, merged);
}

// Hands the memory over to NumPy.
template <class T>
Array<T> release(Growing<T>& values) {
  auto* held = new Growing<T>(std::move(values));
  const py::capsule owner(held, [](void* array) { delete static_cast<Growing<T>*>(array); });
  return Array<T>(held->size(), held->data(), owner);
}

py::tuple release(IdPool& pool) {
  pool.finish();
  py::list codes;
  for (auto& column : pool.codes) codes.append(release(column));
  const py::bytes text(pool.text_bytes.data(), pool.text_bytes.size());
  return py::make_tuple(codes, release(pool.integers), release(pool.text_ends), text);
}

py::list split_rows(std::string_view text, const std::string& separator, bool last, int64_t limit) {
  RowSplitter splitter(separator);
  py::list rows;
  const char *at = text.data(), *end = at + text.size();
  for (const char* next; at < end && limit-- > 0 && (next = splitter.split(at, end, last));
       at = next) {
    rows.append(py::make_tuple(at - text.data(), splitter.text, splitter.cells));
  }
  return rows;
}

py::tuple scan_table(const py::iterable& blocks, const TableForm& form, int64_t first_line,
                     int64_t longest_line, const py::function& mend) {
  require(form.roles.find_first_not_of("itnfwa-") == std::string::npos,
          "roles has an unknown letter");
  require(!form.ragged || form.roles == "ii" || form.roles == "it",
          "ragged rows have the roles ii or it");
  require(form.longest_id > 0 && form.longest_id < 1 << 16,
          "longest_id must be between 1 and 65535");
  TableScanner scanner(
      form, first_line, [&](int64_t line, std::string_view text, const auto& cells) {
        return mend(line, text, cells).template cast<std::optional<TableScanner::Cells>>();
      });
  std::string unread;
  for (const py::handle block : blocks) {
    unread += block.cast<std::string_view>();
    unread.erase(0, scanner.feed(unread, false));
    if (static_cast<int64_t>(unread.size()) > longest_line)
      throw py::buffer_error(std::to_string(scanner.line));
    if (PyErr_CheckSignals()) throw py::error_already_set();
  }
  scanner.feed(unread, true);
  return py::make_tuple(release(scanner.ids), release(scanner.texts), release(scanner.heads),
                        release(scanner.numbers), scanner.marked_rows, scanner.comments);
}

}  // namespace

PYBIND11_MODULE(graph, module) {
  module.def("build_csr", build);
  module.def("count_loops", [](Array<int64_t> offsets, Array<int32_t> neighbors) {
    return count_loops(HeldCsr(offsets, neighbors, std::nullopt).view);
  });
  py::class_<TableForm>(module, "TableForm")
      .def(py::init<std::string, std::string, bool, std::string, bool, char,
                    std::vector<std::string>, int64_t>(),
           py::arg("separator"), py::arg("roles"), py::arg("ragged"), py::arg("comment"),
           py::arg("marked_ids"), py::arg("decimal"), py::arg("header"), py::arg("longest_id"));
  module.def("split_rows", split_rows);
  module.def("scan_table", scan_table);
  module.def("simd_paths", simd_paths);
}
