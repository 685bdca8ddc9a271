#include <deque>

#include "base/binding.h"
#include "base/parallel.h"
#include "base/prefetch.h"
#include "base/simd.h"
#include "graph/ascii_file.h"
#include "graph/csr.h"
#include "graph/table_scanner.h"
#include "graph/text_order.h"

using namespace pgl;

namespace {

void require_threads(int threads) { require(threads > 0, "threads must be positive"); }

// Keeps the edges alive beside their builder, and builds the rows in order.
class RowBuilder {
 public:
  RowBuilder(Array<int32_t> sources, Array<int32_t> targets, std::optional<Array<float>> weights,
             int64_t nodes, bool directed, int64_t run_bytes, int threads)
      : sources_(sources), targets_(targets), weights_(weights) {
    require(nodes >= 0 && nodes <= INT32_MAX, "nodes must be between 0 and 2^31 - 1");
    require_threads(threads);
    require_shape(sources, {kAnySize}, "sources");
    require_shape(targets, {sources.size()}, "targets");
    if (weights) require_shape(*weights, {sources.size()}, "weights");
    const EdgeList edges{sources.data(), targets.data(), weights ? weights->data() : nullptr,
                         sources.size(), directed};
    offsets = Array<int64_t>(nodes + 1);
    offsets.mutable_at(0) = 0;
    py::gil_scoped_release unlocked;
    builder_.emplace(edges, nodes, run_bytes, threads);
  }

  int64_t bytes() const { return builder_->bytes(0, builder_->buckets()); }
  int64_t rows_built() const { return builder_->first_row(next_); }

  py::tuple build(bool all) {
    const int64_t buckets = builder_->buckets();
    const int64_t end = all || next_ == buckets ? buckets : builder_->run_end(next_);
    const int64_t room = builder_->arcs(next_, end);
    Array<int32_t> neighbors(room);
    Array<float> weights(weights_ ? room : 0);
    CsrBuilder::Built built;
    {
      py::gil_scoped_release unlocked;
      built = builder_->build(next_, end, offsets.mutable_data(), neighbors.mutable_data(),
                              weights_ ? weights.mutable_data() : nullptr);
    }
    next_ = end;
    loops += built.loops;
    neighbors.resize({built.arcs}, false);
    if (!weights_) return py::make_tuple(neighbors, py::none());
    weights.resize({built.arcs}, false);
    return py::make_tuple(neighbors, weights);
  }

  Array<int64_t> offsets;
  int64_t loops = 0;

 private:
  Array<int32_t> sources_, targets_;
  std::optional<Array<float>> weights_;
  std::optional<CsrBuilder> builder_;
  int64_t next_ = 0;  // the first bucket that is not built
};

Array<int32_t> gather(const Array<int32_t>& table, const Array<int32_t>& places, int threads) {
  constexpr int64_t kAhead = 32;
  Array<int32_t> found(places.size());
  const int32_t *from = table.data(), *at = places.data();
  const int64_t size = table.size();
  int32_t* to = found.mutable_data();
  parallel_for(places.size(), 1 << 16, threads, [=](int64_t begin, int64_t end, int) {
    for (int64_t i = begin; i < end; ++i) {
      __builtin_prefetch(from + at[std::min(i + kAhead, end - 1)], 0, kToSecondLevel);
      if (at[i] < 0 || at[i] >= size) throw std::out_of_range("places must be within the table");
      to[i] = from[at[i]];
    }
  });
  return found;
}

// An array that shares the memory.
template <class T, class Stored>
Array<T> shared(const std::shared_ptr<Growing<Stored>>& values) {
  using Owner = std::shared_ptr<Growing<Stored>>;
  const py::capsule owner(new Owner(values), [](void* held) { delete static_cast<Owner*>(held); });
  return Array<T>(values->size(), reinterpret_cast<const T*>(values->data()), owner);
}

Texts checked_texts(const Array<int64_t>& offsets, const Array<uint8_t>& bytes) {
  const int64_t *first = offsets.data(), *end = first + offsets.size();
  require(first < end && *first >= 0 && end[-1] <= bytes.size() && std::is_sorted(first, end),
          "offsets must rise within the bytes");
  return {first, reinterpret_cast<const char*>(bytes.data()), offsets.size() - 1};
}

// Adds ids[0] to ids[count - 1] to the pool's only column.
template <class Ids>
void add_ids(IdPool& pool, const Ids& ids, int64_t count, int threads) {
  constexpr int64_t kPieceIds = 1 << 13, kRoundIds = 1 << 20;
  require(pool.codes.size() == 1, "the pool must have one column");
  require_threads(threads);
  py::gil_scoped_release unlocked;
  std::deque<IdPool::Piece> held;
  for (int64_t first = 0; first < count; first += kRoundIds) {
    const int64_t size = std::min(kRoundIds, count - first);
    std::vector<IdPool::Piece*> pieces((size + kPieceIds - 1) / kPieceIds);
    while (held.size() < pieces.size()) held.emplace_back(pool);
    for (size_t i = 0; i < pieces.size(); ++i) pieces[i] = &held[i];
    parallel_for(size, kPieceIds, threads, [&](int64_t begin, int64_t end, int) {
      IdPool::Piece& piece = *pieces[begin / kPieceIds];
      for (int64_t i = first + begin; i < first + end; ++i) piece.add(0, ids[i]);
      piece.close();
    });
    pool.append(pieces, threads);
  }
}

void add_integers(IdPool& pool, const Array<int64_t>& integers, int threads) {
  add_ids(pool, integers.data(), integers.size(), threads);
}

void add_texts(IdPool& pool, const Array<int64_t>& offsets, const Array<uint8_t>& bytes,
               int threads) {
  const Texts texts = checked_texts(offsets, bytes);
  add_ids(pool, texts, texts.count, threads);
}

py::list take_codes(IdPool& pool) {
  py::list codes;
  for (auto& column : pool.codes) codes.append(shared<int32_t>(column.take()));
  return codes;
}

py::tuple sort_texts(const Array<int64_t>& offsets, const Array<uint8_t>& bytes, int threads) {
  require_threads(threads);
  const Texts texts = checked_texts(offsets, bytes);
  const auto sorted_offsets = std::make_shared<Growing<int64_t>>();
  const auto sorted_bytes = std::make_shared<Growing<char>>();
  Array<int32_t> ranks(texts.count);
  {
    py::gil_scoped_release unlocked;
    rank_texts(texts, threads, *sorted_offsets, *sorted_bytes, ranks.mutable_data());
  }
  return py::make_tuple(shared<int64_t>(sorted_offsets), shared<uint8_t>(sorted_bytes), ranks);
}

int64_t read_ascii_into(int file, int64_t offset, Array<uint8_t> buffer, int64_t block,
                        int threads) {
  require(block > 0, "block must be positive");
  require_threads(threads);
  char* bytes = reinterpret_cast<char*>(buffer.mutable_data());
  const int64_t size = buffer.size();
  py::gil_scoped_release unlocked;
  return read_ascii(file, offset, bytes, size, block, threads);
}

template <class T, class Stored>
Array<T> copy_of(const Growing<Stored>& values) {
  return Array<T>(values.size(), reinterpret_cast<const T*>(values.data()));
}

py::tuple finish(IdPool& pool) {
  const auto integers = std::make_shared<Growing<int64_t>>(pool.integers.finish());
  return py::make_tuple(shared<int64_t>(integers), copy_of<int64_t>(pool.texts.ends),
                        copy_of<uint8_t>(pool.texts.bytes));
}

void rank(const IdPool& pool, const Array<int32_t>& drafts, Array<int32_t> ranks, int threads) {
  require_shape(ranks, {drafts.size()}, "ranks");
  require(pool.rank(drafts.data(), drafts.size(), threads, ranks.mutable_data()),
          "the codes must come from this pool, which must be finished");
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
  require_threads(threads);
  return std::make_unique<TableScanner>(
      form, first_line, threads, [mend](int64_t line, std::string_view text, const auto& cells) {
        py::gil_scoped_acquire locked;
        return mend(line, text, cells).template cast<std::optional<TableScanner::Cells>>();
      });
}

int64_t feed(TableScanner& scanner, const py::buffer& block, bool last) {
  const py::buffer_info bytes = block.request();
  require(bytes.ndim == 1 && bytes.itemsize == 1 && bytes.strides[0] == 1, "a block must be bytes");
  py::gil_scoped_release unlocked;
  return scanner.feed({static_cast<const char*>(bytes.ptr), static_cast<size_t>(bytes.size)}, last);
}

}  // namespace

PYBIND11_MODULE(graph, module) {
  py::class_<RowBuilder>(module, "RowBuilder")
      .def(py::init<Array<int32_t>, Array<int32_t>, std::optional<Array<float>>, int64_t, bool,
                    int64_t, int>())
      .def_property_readonly("bytes", &RowBuilder::bytes)
      .def_property_readonly("rows_built", &RowBuilder::rows_built)
      .def_readonly("offsets", &RowBuilder::offsets)
      .def_readonly("loops", &RowBuilder::loops)
      .def("build_all", [](RowBuilder& self) { return self.build(true); })
      .def("build_run", [](RowBuilder& self) { return self.build(false); });
  module.def("sort_texts", sort_texts);
  module.def("read_ascii", read_ascii_into, py::arg(), py::arg(), py::arg().noconvert(), py::arg(),
             py::arg());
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
      .def("rank", rank, py::arg(), py::arg().noconvert(), py::arg())
      .def_property_readonly("drafts_are_ranks", &IdPool::drafts_are_ranks);
  py::class_<TableScanner>(module, "TableScanner")
      .def(py::init(&make_scanner))
      .def("feed", feed)
      .def("take_numbers", [](TableScanner& self) { return shared<float>(self.numbers.take()); })
      .def_readonly("ids", &TableScanner::ids)
      .def_readonly("texts", &TableScanner::texts)
      .def_readonly("heads", &TableScanner::heads)
      .def_readonly("line", &TableScanner::line)
      .def_readonly("marked_rows", &TableScanner::marked_rows)
      .def_readonly("comments", &TableScanner::comments);
  module.def("simd_paths", simd_paths);
}
