#include "base/binding.h"
#include "base/parallel.h"
#include "base/prefetch.h"
#include "base/simd.h"
#include "graph/csr.h"
#include "graph/table_scanner.h"

using namespace pgl;

namespace {

// Checks the edges and counts their arcs once. The rows are then built in any runs.
class RowBuilder {
 public:
  RowBuilder(Array<int32_t> sources, Array<int32_t> targets, std::optional<Array<float>> weights,
             int64_t nodes, bool directed, int threads)
      : sources_(sources), targets_(targets), weights_(weights), threads_(threads) {
    require(nodes >= 0 && nodes <= INT32_MAX, "nodes must be between 0 and 2^31 - 1");
    require(threads > 0, "threads must be positive");
    require_shape(sources, {kAnySize}, "sources");
    require_shape(targets, {sources.size()}, "targets");
    if (weights) require_shape(*weights, {sources.size()}, "weights");
    require_range(sources, 0, nodes, "sources");
    require_range(targets, 0, nodes, "targets");
    edges_ = {sources.data(), targets.data(), weights ? weights->data() : nullptr, sources.size(),
              directed};
    starts_ = Array<int64_t>(nodes + 1);
    int64_t* starts = starts_.mutable_data();
    py::gil_scoped_release unlocked;
    count_arcs(edges_, nodes, threads, starts);
  }

  int64_t arcs() const { return starts_.at(nodes()); }

  // The longest run from `begin` on with at most `arcs` arcs, but at least one row.
  int64_t run_end(int64_t begin, int64_t arcs) const {
    require(0 <= begin && begin < nodes(), "begin must be a row");
    const int64_t* first = starts_.data();
    return std::upper_bound(first + begin + 2, first + nodes() + 1, first[begin] + arcs) - first -
           1;
  }

  py::tuple build(int64_t begin, int64_t end) const {
    require(0 <= begin && begin <= end && end <= nodes(), "begin and end must bound some rows");
    const int64_t room = starts_.at(end) - starts_.at(begin);
    Array<int64_t> degrees(end - begin);
    Array<int32_t> neighbors(room);
    Array<float> weights(weights_ ? room : 0);
    int64_t kept;
    {
      py::gil_scoped_release unlocked;
      kept = build_rows(edges_, starts_.data(), begin, end, threads_, degrees.mutable_data(),
                        neighbors.mutable_data(), weights_ ? weights.mutable_data() : nullptr);
    }
    neighbors.resize({kept}, false);
    if (!weights_) return py::make_tuple(degrees, neighbors, py::none());
    weights.resize({kept}, false);
    return py::make_tuple(degrees, neighbors, weights);
  }

 private:
  int64_t nodes() const { return starts_.size() - 1; }

  Array<int32_t> sources_, targets_;
  std::optional<Array<float>> weights_;
  int threads_;
  EdgeList edges_;
  Array<int64_t> starts_;
};

Array<int32_t> gather(const Array<int32_t>& table, const Array<int32_t>& places, int threads) {
  constexpr int64_t kAhead = 32;
  require_range(places, 0, table.size(), "places");
  Array<int32_t> found(places.size());
  const int32_t *from = table.data(), *at = places.data();
  int32_t* to = found.mutable_data();
  parallel_for(places.size(), 1 << 16, threads, [&](int64_t begin, int64_t end, int) {
    for (int64_t i = begin; i < end; ++i) {
      __builtin_prefetch(from + at[std::min(i + kAhead, end - 1)], 0, kToSecondLevel);
      to[i] = from[at[i]];
    }
  });
  return found;
}

// Hands the memory over to NumPy.
template <class T>
Array<T> release(Growing<T>& values) {
  auto* held = new Growing<T>(std::move(values));
  const py::capsule owner(held, [](void* array) { delete static_cast<Growing<T>*>(array); });
  return Array<T>(held->size(), held->data(), owner);
}

void add_integers(IdPool& pool, int column, const Array<int64_t>& integers) {
  require(0 <= column && column < pool.columns(), "the pool has no such column");
  const int64_t *first = integers.data(), count = integers.size();
  uint64_t bits = 0;
  for (int64_t i = 0; i < count; ++i) bits |= first[i];
  if (bits < IdPool::kSmall) {
    std::copy_n(first, count, pool.add_small(column, count));
  } else {
    for (int64_t i = 0; i < count; ++i) pool.add(column, first[i]);
  }
}

void add_texts(IdPool& pool, int column, const Array<int64_t>& offsets,
               const Array<uint8_t>& bytes) {
  require(0 <= column && column < pool.columns(), "the pool has no such column");
  const int64_t *first = offsets.data(), *end = first + offsets.size();
  require(first < end && *first >= 0 && end[-1] <= bytes.size() && std::is_sorted(first, end),
          "offsets must rise within the bytes");
  const auto* text = reinterpret_cast<const char*>(bytes.data());
  for (; first + 1 < end; ++first)
    pool.add(column, std::string_view(text + first[0], first[1] - first[0]));
}

py::list take_codes(IdPool& pool) {
  py::list codes;
  for (auto& column : pool.take()) codes.append(release(column));
  return codes;
}

template <class T, class Stored>
Array<T> copy_of(const Growing<Stored>& values) {
  return Array<T>(values.size(), reinterpret_cast<const T*>(values.data()));
}

py::tuple finish(IdPool& pool) {
  pool.finish();
  return py::make_tuple(copy_of<int64_t>(pool.integers), copy_of<int64_t>(pool.text_ends),
                        copy_of<uint8_t>(pool.text_bytes));
}

Array<int32_t> rank(const IdPool& pool, const Array<int32_t>& drafts, int threads) {
  Array<int32_t> ranks(drafts.size());
  require(pool.rank(drafts.data(), drafts.size(), threads, ranks.mutable_data()),
          "the codes must come from this pool, which must be finished");
  return ranks;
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

std::unique_ptr<TableScanner> make_scanner(const TableForm& form, int64_t first_line, int threads,
                                           const py::function& mend) {
  require(form.roles.find_first_not_of("itnfwa-") == std::string::npos,
          "roles has an unknown letter");
  require(!form.ragged || form.roles == "ii" || form.roles == "it",
          "ragged rows have the roles ii or it");
  require(form.longest_id > 0 && form.longest_id < 1 << 16,
          "longest_id must be between 1 and 65535");
  return std::make_unique<TableScanner>(
      form, first_line, threads, [mend](int64_t line, std::string_view text, const auto& cells) {
        return mend(line, text, cells).template cast<std::optional<TableScanner::Cells>>();
      });
}

}  // namespace

PYBIND11_MODULE(graph, module) {
  py::class_<RowBuilder>(module, "RowBuilder")
      .def(py::init<Array<int32_t>, Array<int32_t>, std::optional<Array<float>>, int64_t, bool,
                    int>())
      .def_property_readonly("arcs", &RowBuilder::arcs)
      .def("run_end", &RowBuilder::run_end)
      .def("build", &RowBuilder::build);
  module.def("gather", gather);
  module.def("count_loops", [](Array<int64_t> offsets, Array<int32_t> neighbors) {
    return count_loops(HeldCsr(offsets, neighbors, std::nullopt).view);
  });
  py::class_<TableForm>(module, "TableForm")
      .def(py::init<std::string, std::string, bool, std::string, bool, char,
                    std::vector<std::string>, int64_t>(),
           py::arg("separator"), py::arg("roles"), py::arg("ragged"), py::arg("comment"),
           py::arg("marked_ids"), py::arg("decimal"), py::arg("header"), py::arg("longest_id"))
      .def_readonly("roles", &TableForm::roles);
  module.def("split_rows", split_rows);
  py::class_<IdPool>(module, "IdPool")
      .def(py::init<int>())
      .def("add_integers", add_integers)
      .def("add_texts", add_texts)
      .def("take", take_codes)
      .def("finish", finish)
      .def("rank", rank)
      .def_property_readonly("drafts_are_ranks", &IdPool::drafts_are_ranks);
  py::class_<TableScanner>(module, "TableScanner")
      .def(py::init(&make_scanner))
      .def("feed", &TableScanner::feed)
      .def("take_numbers", [](TableScanner& self) { return release(self.numbers); })
      .def_readonly("ids", &TableScanner::ids)
      .def_readonly("texts", &TableScanner::texts)
      .def_readonly("heads", &TableScanner::heads)
      .def_readonly("line", &TableScanner::line)
      .def_readonly("marked_rows", &TableScanner::marked_rows)
      .def_readonly("comments", &TableScanner::comments);
  module.def("simd_paths", simd_paths);
}
