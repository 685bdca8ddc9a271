#include <memory>

#include "base/binding.h"
#include "knowledge/facts.h"
#include "knowledge/ranking.h"
#include "knowledge/rules.h"
#include "knowledge/sampler.h"
#include "knowledge/step.h"

using namespace pgl;

namespace {

using Integers = Array<int32_t>;
using Floats = Array<float>;

template <class T>
Array<T> copy_of(const std::vector<T>& values) {
  return Array<T>(static_cast<py::ssize_t>(values.size()), values.data());
}

// Binds a vector of `Owner` as a read-only array, which keeps its owner alive.
template <class Owner, class T>
void bind_array(py::class_<Owner>& owner, const char* name, std::vector<T> Owner::* member) {
  owner.def_property_readonly(name, [member](py::object self) {
    const std::vector<T>& values = self.cast<const Owner&>().*member;
    Array<T> view(static_cast<py::ssize_t>(values.size()), values.data(), self);
    py::detail::array_proxy(view.ptr())->flags &= ~py::detail::npy_api::NPY_ARRAY_WRITEABLE_;
    return view;
  });
}

void require_queries(const Facts& facts, const Integers& heads, const Integers& relations) {
  require_shape(heads, {kAnySize}, "heads");
  require_shape(relations, {heads.size()}, "relations");
  require_range(heads, 0, facts.num_entities, "heads");
  require_range(relations, 0, facts.num_relations, "relations");
}

Facts make_facts(const Integers& heads, const Integers& relations, const Integers& tails,
                 const std::optional<Floats>& weights, int32_t num_entities, int32_t num_relations,
                 int threads) {
  require(num_entities >= 0 && num_relations >= 0 && num_relations < 1 << 30, "bad counts");
  require_shape(heads, {kAnySize}, "heads");
  require_shape(relations, {heads.size()}, "relations");
  require_shape(tails, {heads.size()}, "tails");
  if (weights) require_shape(*weights, {heads.size()}, "weights");
  require_range(heads, 0, num_entities, "heads");
  require_range(relations, 0, num_relations, "relations");
  require_range(tails, 0, num_entities, "tails");
  py::gil_scoped_release unlocked;
  return Facts(heads.data(), relations.data(), tails.data(), weights ? weights->data() : nullptr,
               heads.size(), num_entities, num_relations, threads);
}

Array<bool> has_arcs(const Facts& facts, const Integers& heads, const Integers& relations,
                     const Integers& ends) {
  require_queries(facts, heads, relations);
  require_shape(ends, {heads.size()}, "ends");
  Array<bool> found(heads.size());
  for (int64_t at = 0; at < heads.size(); ++at) {
    const Facts::Arcs arcs = facts.arcs_of(heads.data()[at], relations.data()[at]);
    found.mutable_data()[at] = facts.has_end(arcs, ends.data()[at]);
  }
  return found;
}

Array<int64_t> count_answers(const Facts& facts, const Integers& heads, const Integers& relations) {
  require_queries(facts, heads, relations);
  Array<int64_t> counts(heads.size());
  for (int64_t at = 0; at < heads.size(); ++at)
    counts.mutable_data()[at] = facts.arcs_of(heads.data()[at], relations.data()[at]).size();
  return counts;
}

py::tuple answers_of(const Facts& facts, const Integers& heads, const Integers& relations) {
  require_queries(facts, heads, relations);
  std::vector<int64_t> offsets{0};
  std::vector<int32_t> ends;
  for (int64_t at = 0; at < heads.size(); ++at) {
    const Facts::Arcs arcs = facts.arcs_of(heads.data()[at], relations.data()[at]);
    ends.insert(ends.end(), facts.ends.begin() + arcs.begin, facts.ends.begin() + arcs.end);
    offsets.push_back(static_cast<int64_t>(ends.size()));
  }
  return py::make_tuple(copy_of(offsets), copy_of(ends));
}

Sampler make_sampler(const Facts& facts, const Integers& places, int32_t rank_rows, int rank,
                     int ranks, const std::optional<Array<bool>>& chosen,
                     const std::optional<Floats>& scales, float unit_weight, float by_degree) {
  require(rank_rows > 0 && rank >= 0 && rank < ranks && int64_t{rank_rows} * ranks <= INT32_MAX,
          "the ranks' rows must be counted in 31 bits");
  require(unit_weight > 0 && by_degree >= 0 && by_degree < 1, "bad shares");
  require_shape(places, {facts.num_entities}, "places");
  require_range(places, -1, int64_t{rank_rows} * ranks, "places");
  const auto arcs = static_cast<int64_t>(facts.ends.size());
  if (chosen) require_shape(*chosen, {arcs}, "chosen");
  if (scales) require_shape(*scales, {arcs}, "scales");
  py::gil_scoped_release unlocked;
  return Sampler(facts, {places.data(), rank_rows, rank, ranks}, chosen ? chosen->data() : nullptr,
                 scales ? scales->data() : nullptr, unit_weight, by_degree);
}

Batch make_batch(Sampler& sampler, const Integers& queries, int pool, float share, uint64_t key) {
  require_shape(queries, {kAnySize}, "queries");
  require_range(queries, 0, sampler.size(), "queries");
  require(pool > 0 && share > 0 && queries.size() < 1 << 26, "bad sizes");
  py::gil_scoped_release unlocked;
  return sampler.batch(queries.data(), queries.size(), pool, share, key);
}

std::unique_ptr<Step> make_step(const Floats& terms, bool unit_relations, bool by_distance,
                                int width, float penalty, float epsilon, const std::string& simd,
                                int threads) {
  require_shape(terms, {2, 3, 3}, "terms");
  require(width > 0 && width % 2 == 0 && threads > 0, "the width must be even");
  Scoring scoring{{}, unit_relations, by_distance};
  std::memcpy(scoring.terms, terms.data(), sizeof(scoring.terms));
  return std::make_unique<Step>(scoring, width, penalty, epsilon, simd, threads);
}

void gather(const Step& step, const Floats& table, const Integers& rows, Floats out) {
  require_shape(table, {kAnySize, step.width()}, "table");
  require_shape(out, {rows.size(), step.width()}, "out");
  require_range(rows, 0, table.shape(0), "rows");
  float* to = out.mutable_data();
  py::gil_scoped_release unlocked;
  step.gather(table.data(), rows.data(), rows.size(), to);
}

double gradients(Step& step, const Batch& batch, const Floats& entities, const Floats& relations,
                 Floats by_entity, Floats by_relation) {
  const int64_t relation_slots = batch.relation_rows.size();
  require_shape(entities, {batch.slots, step.width()}, "entities");
  require_shape(by_entity, {batch.slots, step.width()}, "by_entity");
  require_shape(relations, {relation_slots, step.width()}, "relations");
  require_shape(by_relation, {relation_slots, step.width()}, "by_relation");
  float *first = by_entity.mutable_data(), *second = by_relation.mutable_data();
  py::gil_scoped_release unlocked;
  return step.gradients(batch, entities.data(), relations.data(), first, second);
}

void apply(Step& step, Floats values, Floats squares, const Integers& rows,
           const std::vector<Floats>& pieces, const Integers& slots, float rate) {
  require_shape(values, {kAnySize, step.width()}, "values");
  require_shape(squares, {values.shape(0), step.width()}, "squares");
  require_range(rows, 0, values.shape(0), "rows");
  require_range(slots, 0, rows.size(), "slots");
  std::vector<const float*> each;
  for (const Floats& piece : pieces) {
    require_shape(piece, {kAnySize, step.width()}, "gradients");
    for (int64_t at = 0; at < piece.shape(0); ++at)
      each.push_back(piece.data() + at * step.width());
  }
  require_shape(slots, {static_cast<int64_t>(each.size())}, "slots");
  const AdagradTable table{values.mutable_data(), squares.mutable_data(), step.width()};
  py::gil_scoped_release unlocked;
  step.apply(table, rows.data(), rows.size(), each, slots.data(), rate);
}

py::tuple find_some_rules(const Facts& facts, const Integers& relations, uint64_t key,
                          int threads) {
  require_range(relations, 0, facts.num_relations, "relations");
  const std::vector<int32_t> wanted(relations.data(), relations.data() + relations.size());
  require(std::adjacent_find(wanted.begin(), wanted.end(), std::greater_equal<>()) == wanted.end(),
          "relations must ascend");
  std::vector<Rule> rules;
  {
    py::gil_scoped_release unlocked;
    rules = find_rules(facts, wanted, key, threads);
  }
  const auto count = static_cast<py::ssize_t>(rules.size());
  Integers paths({count, py::ssize_t{4}});
  Floats confidences({count, py::ssize_t{kBands}});
  for (py::ssize_t at = 0; at < count; ++at) {
    *paths.mutable_data(at) = rules[at].relation;
    std::copy_n(rules[at].path.data(), 3, paths.mutable_data(at) + 1);
    std::copy_n(rules[at].confidences.data(), kBands, confidences.mutable_data(at));
  }
  return py::make_tuple(paths, confidences);
}

py::tuple propose_answers(const Facts& facts, const Integers& paths, const Floats& confidences,
                          const Integers& heads, const Integers& relations, bool keeps_known,
                          int threads) {
  require_queries(facts, heads, relations);
  require_shape(paths, {kAnySize, 4}, "paths");
  require_shape(confidences, {paths.shape(0), kBands}, "confidences");
  std::vector<Rule> rules(paths.shape(0));
  for (size_t at = 0; at < rules.size(); ++at) {
    const int32_t* row = paths.data() + 4 * at;
    rules[at] = {row[0], {row[1], row[2], row[3]}, {}};
    std::copy_n(confidences.data() + kBands * at, kBands, rules[at].confidences.data());
    require(at == 0 || rules[at - 1].relation <= rules[at].relation, "rules must be in order");
  }
  Proposals found;
  {
    py::gil_scoped_release unlocked;
    found =
        propose(facts, rules, heads.data(), relations.data(), heads.size(), keeps_known, threads);
  }
  return py::make_tuple(copy_of(found.offsets), copy_of(found.entities),
                        copy_of(found.confidences));
}

using ListArrays = std::pair<Array<int64_t>, Integers>;

EntityLists checked_lists(const ListArrays& arrays, int64_t lists) {
  require_shape(arrays.first, {lists + 1}, "offsets");
  const int64_t* offsets = arrays.first.data();
  require(offsets[0] == 0 && offsets[lists] == arrays.second.size() &&
              std::is_sorted(offsets, offsets + lists + 1),
          "offsets must rise from 0 to the number of entities");
  return {offsets, arrays.second.data()};
}

void require_ascending(const int32_t* first, const int32_t* last) {
  require(std::adjacent_find(first, last, std::greater_equal<>()) == last, "entities must ascend");
}

// Keeps the arrays of a Ranking alive, and its counts.
class HeldRanking {
 public:
  HeldRanking(const Facts& known, Integers heads, Integers relations, Integers answers,
              Floats queries, Floats answer_vectors, ListArrays taken, Floats shifts,
              ListArrays proposed, Floats bonuses,
              const std::vector<std::pair<float, float>>& weighings)
      : arrays_(py::make_tuple(heads, relations, answers, queries, answer_vectors, taken, shifts,
                               proposed, bonuses)),
        ranking_{known,
                 heads.data(),
                 relations.data(),
                 answers.data(),
                 queries.data(),
                 answer_vectors.data(),
                 heads.size(),
                 queries.shape(1),
                 checked_lists(taken, known.num_relations),
                 shifts.data(),
                 checked_lists(proposed, heads.size()),
                 bonuses.data(),
                 {}},
        passed_(heads.size() * weighings.size()) {
    require_queries(known, heads, relations);
    require_shape(answers, {heads.size()}, "answers");
    require_shape(queries, {heads.size(), kAnySize}, "queries");
    require_shape(answer_vectors, {heads.size(), ranking_.width}, "answer_vectors");
    require_shape(shifts, {known.num_relations}, "shifts");
    require_shape(bonuses, {proposed.second.size()}, "bonuses");
    for (const ListArrays& lists : {taken, proposed}) {
      const int64_t* offsets = lists.first.data();
      for (int64_t at = 1; at < lists.first.size(); ++at)
        require_ascending(lists.second.data() + offsets[at - 1], lists.second.data() + offsets[at]);
    }
    for (const auto& [of_shifts, of_bonuses] : weighings)
      ranking_.weighings.push_back({of_shifts, of_bonuses});
  }

  void add(const Integers& entities, const Floats& vectors, const std::string& simd, int threads) {
    require_shape(vectors, {entities.size(), ranking_.width}, "vectors");
    require_ascending(entities.data(), entities.data() + entities.size());
    require_range(entities, 0, ranking_.known.num_entities, "entities");
    py::gil_scoped_release unlocked;
    count_better(ranking_, entities.data(), vectors.data(), entities.size(), passed_.data(), simd,
                 threads);
  }

  Array<double> passed() const { return copy_of(passed_); }

 private:
  py::tuple arrays_;
  Ranking ranking_;
  std::vector<double> passed_;
};

}  // namespace

PYBIND11_MODULE(knowledge, module) {
  module.attr("MOST_ANSWERS") = kMostAnswers;
  module.attr("BANDS") = kBands;

  py::class_<Facts> facts(module, "Facts");
  facts.def(py::init(&make_facts)).def("has", &has_arcs);
  facts.def("count", &count_answers).def("answers", &answers_of);
  facts.def_readonly("num_entities", &Facts::num_entities);
  facts.def_readonly("num_relations", &Facts::num_relations);
  bind_array(facts, "offsets", &Facts::offsets);
  bind_array(facts, "relations", &Facts::relations);
  bind_array(facts, "ends", &Facts::ends);
  bind_array(facts, "weights", &Facts::weights);

  py::class_<Batch> batch(module, "Batch");
  bind_array(batch, "heads", &Batch::heads);
  bind_array(batch, "relations", &Batch::relations);
  bind_array(batch, "answers", &Batch::answers);
  bind_array(batch, "weights", &Batch::weights);
  bind_array(batch, "log_chances", &Batch::log_chances);
  bind_array(batch, "relation_rows", &Batch::relation_rows);
  bind_array(batch, "lent_rows", &Batch::lent_rows);
  bind_array(batch, "lent_slots", &Batch::lent_slots);
  bind_array(batch, "changed_rows", &Batch::changed_rows);
  batch.def_readonly("borrowed_counts", &Batch::borrowed_counts);
  batch.def_readonly("lent_counts", &Batch::lent_counts);
  batch.def_readonly("slots", &Batch::slots);
  batch.def_readonly("arcs", &Batch::arcs);
  batch.def_readonly("weight", &Batch::weight);

  py::class_<Sampler>(module, "Sampler")
      .def(py::init(&make_sampler))
      .def("__len__", &Sampler::size)
      .def("batch", &make_batch);

  const auto written = [](const char* name) { return py::arg(name).noconvert(); };
  py::class_<Step>(module, "Step")
      .def(py::init(&make_step))
      .def("gather", &gather, written("table"), py::arg("rows"), written("out"))
      .def("gradients", &gradients, py::arg("batch"), py::arg("entities"), py::arg("relations"),
           written("by_entity"), written("by_relation"))
      .def("apply", &apply, written("values"), written("squares"), py::arg("rows"),
           py::arg("gradients"), py::arg("slots"), py::arg("rate"));

  module.def("find_rules", &find_some_rules);
  module.def("propose", &propose_answers);
  py::class_<HeldRanking>(module, "Ranking")
      .def(py::init<const Facts&, Integers, Integers, Integers, Floats, Floats, ListArrays, Floats,
                    ListArrays, Floats, const std::vector<std::pair<float, float>>&>(),
           py::keep_alive<1, 2>())
      .def("add", &HeldRanking::add)
      .def("passed", &HeldRanking::passed);
}
