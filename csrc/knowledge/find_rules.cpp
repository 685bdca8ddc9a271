// Collects the paths that join the ends of sampled triples, and then counts how often each is
// right.
#include <numeric>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "base/parallel.h"
#include "base/random.h"
#include "knowledge/paths.h"
#include "knowledge/rules.h"

namespace pgl {
namespace {

// Of all relations together. Each takes a share by the root of its number of queries.
constexpr double kSearchedQueries = 12000, kCountedQueries = 50000, kFewestQueries = 16;
constexpr size_t kMostPathsCounted = 128, kMostRules = 48;  // of a relation
constexpr int64_t kMostArcsSearched = 2048;                 // from either end of a triple
constexpr int kLeastHits = 2;
constexpr float kDoubt = 5;  // misses that every rule is taken to have had

// The paths that join the two ends of triples, and for how many triples each has done so.
class PathSearch {
 public:
  explicit PathSearch(const Facts& facts) : facts_(facts) {}

  void add(int32_t head, int32_t relation, int32_t tail, Random& random) {
    ++triples_;
    list_last_hops(head, tail);
    std::vector<Hop> firsts;
    facts_.each_relation(head, [&](int32_t first, Facts::Arcs arcs) {
      if (first != relation && arcs.size() <= kMostWalksAtEnd && facts_.has_end(arcs, tail))
        note({first, -1, -1});
      for (int64_t arc = arcs.begin; arcs.size() <= kMostWalksInside && arc < arcs.end; ++arc) {
        const int32_t end = facts_.ends[arc];
        if (end != head && end != tail) firsts.push_back({end, first});
      }
    });
    for (const Hop& first : firsts)
      each_last_hop(first.entity, [&](int32_t last) { note({first.relation, last, -1}); });

    // Paths of three hops are many, so first hops are taken at random for as long as work is left.
    for (int64_t work = 0; !firsts.empty() && work < kMostArcsSearched; firsts.pop_back()) {
      std::swap(firsts.back(), firsts[random.below(firsts.size())]);
      const Hop first = firsts.back();
      facts_.each_relation(first.entity, [&](int32_t second, Facts::Arcs arcs) {
        ++work;
        for (int64_t arc = arcs.begin; arcs.size() <= kMostWalksInside && arc < arcs.end; ++arc) {
          ++work;
          if (facts_.ends[arc] == first.entity) continue;
          each_last_hop(facts_.ends[arc],
                        [&](int32_t last) { note({first.relation, second, last}); });
        }
      });
    }
  }

  // In their own order. Short paths come before all others, since they are few and cheap.
  std::vector<Path> commonest(size_t most) const {
    std::vector<std::tuple<bool, int32_t, Path>> ranked;
    for (const auto& [path, support] : supports_) {
      if (support.triples >= kLeastHits) ranked.emplace_back(path[2] >= 0, -support.triples, path);
    }
    std::sort(ranked.begin(), ranked.end());
    std::vector<Path> paths;
    size_t short_ones = 0;
    for (const auto& [is_long, _, path] : ranked) {
      if (is_long ? paths.size() < most : short_ones++ < most / 2) paths.push_back(path);
    }
    std::sort(paths.begin(), paths.end());
    return paths;
  }

 private:
  struct Hop {
    int32_t entity, relation;
    bool operator<(const Hop& other) const { return entity < other.entity; }
  };
  struct Support {
    int32_t triples = 0, last_triple = 0;
  };
  struct PathHash {
    size_t operator()(const Path& path) const {
      return (uint64_t(path[0]) * 0x9e3779b1 + uint64_t(path[1])) * 0x85ebca6b + uint64_t(path[2]);
    }
  };

  // The arcs that lead to the tail, by the entity that they come from.
  void list_last_hops(int32_t head, int32_t tail) {
    last_hops_.clear();
    may_lead_.assign(kMarks, false);
    facts_.each_relation(tail, [&](int32_t relation, Facts::Arcs arcs) {
      if (static_cast<int64_t>(last_hops_.size()) + arcs.size() > kMostArcsSearched) return;
      for (int64_t arc = arcs.begin; arc < arcs.end; ++arc) {
        const int32_t from = facts_.ends[arc];
        if (from == head || from == tail) continue;
        last_hops_.push_back({from, relation ^ 1});
        may_lead_[from % kMarks] = true;
      }
    });
    std::sort(last_hops_.begin(), last_hops_.end());
  }

  template <class Visit>
  void each_last_hop(int32_t from, Visit visit) const {
    if (!may_lead_[from % kMarks]) return;
    const auto run = std::equal_range(last_hops_.begin(), last_hops_.end(), Hop{from, 0});
    for (auto hop = run.first; hop != run.second; ++hop) visit(hop->relation);
  }

  void note(const Path& path) {
    Support& support = supports_[path];
    support.triples += std::exchange(support.last_triple, triples_) != triples_;
  }

  static constexpr int kMarks = 1 << 14;  // of a filter that spares most searches of `last_hops_`
  const Facts& facts_;
  int32_t triples_ = 0;
  std::vector<Hop> last_hops_;
  std::vector<bool> may_lead_;
  std::unordered_map<Path, Support, PathHash> supports_;
};

struct Counts {
  std::array<float, kBands> hits{}, reached{};
};

std::vector<Counts> count_paths(const Facts& facts, int32_t relation, const int32_t* heads,
                                int64_t count, const std::vector<Path>& paths) {
  std::vector<Counts> counts(paths.size());
  PathWalker walker(facts);
  for (int64_t at = 0; at < count && !paths.empty(); ++at) {
    const Facts::Arcs answers = facts.arcs_of(heads[at], relation);
    walker.start(heads[at]);
    for (size_t number = 0; number < paths.size(); ++number) {
      walker.follow(paths[number], [&](int32_t entity, int band) {
        counts[number].reached[band] += 1;
        counts[number].hits[band] += facts.has_end(answers, entity);
      });
    }
  }
  return counts;
}

// Those that are right most often and most surely. A band with few cases leans on its rule's mean.
std::vector<Rule> best_rules(int32_t relation, const std::vector<Path>& paths,
                             const std::vector<Counts>& counts) {
  std::vector<std::pair<float, Rule>> ranked;
  for (size_t number = 0; number < paths.size(); ++number) {
    const auto& [hits, reached] = counts[number];
    const float all_hits = std::accumulate(hits.begin(), hits.end(), 0.0f);
    if (all_hits < kLeastHits) continue;
    const float mean = all_hits / std::accumulate(reached.begin(), reached.end(), kDoubt);
    Rule rule{relation, paths[number], {}};
    float worth = 0;
    for (int band = 0; band < kBands; ++band) {
      rule.confidences[band] = (hits[band] + kDoubt * mean) / (reached[band] + kDoubt);
      worth += std::sqrt(hits[band]) * rule.confidences[band];
    }
    ranked.emplace_back(worth, rule);
  }
  std::stable_sort(ranked.begin(), ranked.end(),
                   [](const auto& a, const auto& b) { return a.first > b.first; });
  std::vector<Rule> rules;
  for (size_t at = 0; at < std::min(ranked.size(), kMostRules); ++at)
    rules.push_back(ranked[at].second);
  std::sort(rules.begin(), rules.end(),
            [](const Rule& a, const Rule& b) { return a.path < b.path; });
  return rules;
}

// `heads` are those of the relation's queries, and `share` is its part of the work.
std::vector<Rule> rules_of(const Facts& facts, int32_t relation, std::vector<int32_t>& heads,
                           double share, Random random) {
  const auto part_of = [&](double all) {
    return std::min<int64_t>(heads.size(), std::max(kFewestQueries, share * all));
  };
  const int64_t counted = part_of(kCountedQueries);
  for (int64_t at = 0; at < counted; ++at)
    std::swap(heads[at], heads[at + random.below(heads.size() - at)]);
  PathSearch search(facts);
  for (int64_t at = 0; at < part_of(kSearchedQueries); ++at) {
    const Facts::Arcs arcs = facts.arcs_of(heads[at], relation);
    const int32_t tail = facts.ends[arcs.begin + random.below(arcs.size())];
    if (tail != heads[at]) search.add(heads[at], relation, tail, random);
  }
  const std::vector<Path> paths = search.commonest(kMostPathsCounted);
  return best_rules(relation, paths, count_paths(facts, relation, heads.data(), counted, paths));
}

}  // namespace

std::vector<Rule> find_rules(const Facts& facts, const std::vector<int32_t>& relations,
                             uint64_t key, int threads) {
  std::vector<std::vector<int32_t>> heads(facts.num_relations);
  for (int32_t entity = 0; entity < facts.num_entities; ++entity) {
    facts.each_relation(entity,
                        [&](int32_t relation, Facts::Arcs) { heads[relation].push_back(entity); });
  }
  double roots = 0;
  for (const auto& some : heads) roots += std::sqrt(some.size());

  std::vector<std::vector<Rule>> found(relations.size());
  parallel_for(relations.size(), 1, threads, [&](int64_t at, int64_t, int) {
    const int32_t relation = relations[at];
    if (heads[relation].empty()) return;
    const double share = std::sqrt(heads[relation].size()) / roots;
    found[at] = rules_of(facts, relation, heads[relation], share, Random(key, relation));
  });
  std::vector<Rule> rules;
  for (const auto& some : found) rules.insert(rules.end(), some.begin(), some.end());
  return rules;
}

}  // namespace pgl
