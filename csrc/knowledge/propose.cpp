// Applies path rules to queries.
#include <tuple>

#include "base/parallel.h"
#include "knowledge/paths.h"
#include "knowledge/rules.h"

namespace pgl {
namespace {

constexpr size_t kMostProposals = 256;  // of a query

struct Proposal {
  int32_t entity;
  float doubt;  // the chance that all of its rules are wrong
};

class Proposer {
 public:
  Proposer(const Facts& facts, const std::vector<Rule>& rules)
      : facts_(facts), rules_(rules), walker_(facts) {}

  std::vector<Proposal> propose(int32_t head, int32_t relation, bool keeps_known) {
    const auto is_before = [](const Rule& rule, int32_t other) { return rule.relation < other; };
    auto rule = std::lower_bound(rules_.begin(), rules_.end(), relation, is_before);
    votes_.clear();
    for (walker_.start(head); rule != rules_.end() && rule->relation == relation; ++rule) {
      walker_.follow(rule->path, [&](int32_t entity, int band) {
        votes_.push_back({entity, 1 - rule->confidences[band]});
      });
    }
    std::vector<Proposal> proposals;
    slots_.reset(static_cast<int64_t>(votes_.size()));
    for (const Proposal& vote : votes_) {
      const size_t slot = slots_.slot_of(vote.entity);
      if (slot == proposals.size()) proposals.push_back({vote.entity, 1});
      proposals[slot].doubt *= vote.doubt;
    }

    // Known answers take none of the places, so the others are the same with and without them.
    const Facts::Arcs known = facts_.arcs_of(head, relation);
    const auto first_new =
        std::partition(proposals.begin(), proposals.end(),
                       [&](const Proposal& one) { return facts_.has_end(known, one.entity); });
    const auto last = first_new + std::min<size_t>(kMostProposals, proposals.end() - first_new);
    std::nth_element(first_new, last, proposals.end(), [](const Proposal& a, const Proposal& b) {
      return std::tie(a.doubt, a.entity) < std::tie(b.doubt, b.entity);
    });
    std::vector<Proposal> kept(keeps_known ? proposals.begin() : first_new, last);
    std::sort(kept.begin(), kept.end(),
              [](const Proposal& a, const Proposal& b) { return a.entity < b.entity; });
    return kept;
  }

 private:
  const Facts& facts_;
  const std::vector<Rule>& rules_;
  PathWalker walker_;
  std::vector<Proposal> votes_;
  RowIndex slots_;
};

}  // namespace

Proposals propose(const Facts& facts, const std::vector<Rule>& rules, const int32_t* heads,
                  const int32_t* relations, int64_t count, bool keeps_known, int threads) {
  std::vector<std::vector<Proposal>> found(count);
  parallel_for(count, 64, threads, [&](int64_t begin, int64_t end, int) {
    Proposer proposer(facts, rules);
    for (int64_t at = begin; at < end; ++at)
      found[at] = proposer.propose(heads[at], relations[at], keeps_known);
  });
  Proposals all{{0}, {}, {}};
  for (const auto& some : found) {
    for (const Proposal& one : some) {
      all.entities.push_back(one.entity);
      all.confidences.push_back(1 - one.doubt);
    }
    all.offsets.push_back(static_cast<int64_t>(all.entities.size()));
  }
  return all;
}

}  // namespace pgl
