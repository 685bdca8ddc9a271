#include "ranking/neighborhoods.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>

namespace pgl {

namespace {

// Four vectors hop for the price of one. In the lanes from kNear on, near neighbours count more.
typedef float Lanes __attribute__((vector_size(16)));
constexpr int kNear = 2;
constexpr float kMostNearness = 8;  // so that one neighbour cannot drown out the rest

struct Lead {  // an item whose users may become neighbours
  int32_t item, place;
  int64_t users;
  float weight;
};

struct Neighbor {
  int32_t user;
  float nearness;
  bool operator<(const Neighbor& other) const {  // is nearer
    return nearness > other.nearness || (nearness == other.nearness && user < other.user);
  }
};

// Keeps the `count` nearest, in no order. A histogram first drops most others without a comparison.
void keep_nearest(std::vector<Neighbor>& all, size_t count) {
  if (all.size() <= count) return;
  constexpr int kBins = 2048;
  const auto bin = [](const Neighbor& one) {  // the exponent and three more bits
    uint32_t bits;
    std::memcpy(&bits, &one.nearness, sizeof bits);
    return bits >> 20 & (kBins - 1);
  };
  uint32_t sizes[kBins] = {}, lowest = kBins;
  for (const Neighbor& one : all) ++sizes[bin(one)];
  for (size_t above = 0; above < count;) above += sizes[--lowest];
  size_t kept = 0;
  for (const Neighbor one : all) all[kept] = one, kept += bin(one) >= lowest;
  std::nth_element(all.begin(), all.begin() + count, all.begin() + kept);
  all.resize(count);
}

// So that the near hop is about as large as the first hop, for any history. The nearest of all is
// left out of the measure, since it is mostly the history's own user.
void scale_nearness(std::vector<Neighbor>& all) {
  double sum = 0, squares = 0, most = 0;
  for (const Neighbor& one : all) {
    const double nearness = one.nearness;
    sum += nearness, squares += nearness * nearness, most = std::max(most, nearness);
  }
  sum -= most, squares -= most * most;
  const float scale = sum > 1e-4 * most ? static_cast<float>(sum / squares) : 0;
  for (Neighbor& one : all) one.nearness = std::min(one.nearness * scale, kMostNearness);
}

}  // namespace

// One history's neighbours, and a vector that hops over them. Their items are given places in the
// order of meeting, after the history's own, so that hops run on small arrays.
class Neighborhoods::Around {
 public:
  explicit Around(const Neighborhoods& log)
      : log_(log),
        likeness_(log.by_user_.count),
        flags_(log.by_user_.count),
        met_(log.by_user_.count + 1),
        places_(log.by_item_.count, -1),
        items_(log.by_item_.count + 1),
        marks_((log.by_item_.count + 63) / 64) {}

  // Finds the neighbours: first those who share an item, and while there is room, theirs.
  void open(const Histories& histories, int64_t history) {
    size_ = histories.items.size(history), views_ = histories.views;
    strengths_ = histories.strengths + histories.items.offsets[history] * views_;
    lead_from(histories.items.begin(history));
    own_leads_ = leads_;
    for (int ring = 0; ring < kHops && !leads_.empty(); ++ring) add_ring(ring + 1 < kHops);
    if (log_.users_are_items_) visit(own_leads_, [&](int32_t user, const Lead&) { place(user); });
    scales_.resize(count_);
    for (int32_t at = 0; at < count_; ++at) scales_[at] = log_.item_scales_[items_[at]];
    input_.resize(count_);
    clear();
  }

  void close() {
    for (const Neighbor& one : neighbors_) flags_[one.user] = 0;
    for (int32_t at = 0; at < count_; ++at) places_[items_[at]] = -1;
    neighbors_.clear();
    count_ = 0, edge_count_ = 0;
  }

  void clear() { vector_.assign(count_, Lanes{}); }
  Lanes value(int32_t item) const { return places_[item] < 0 ? Lanes{} : vector_[places_[item]]; }

  // Adds the history to a lane, with its views mixed by `weights[view * kTerms]`.
  void add_history(int lane, const float* weights) {
    for (int64_t entry = 0; entry < size_; ++entry) vector_[entry][lane] += mixed(weights, entry);
  }

  // Adds N times that mix to the first lane, where the users stand for themselves as items.
  void add_half_hop(const float* weights) {
    if (!log_.users_are_items_) return;
    for (Lead& lead : own_leads_) lead.weight = scales_[lead.place] * mixed(weights, lead.place);
    visit(own_leads_, [&](int32_t user, const Lead& lead) {
      vector_[places_[user]][0] += log_.user_scales_[user] * lead.weight;
    });
  }

  // Each neighbour collects the vector from its items, and hands the sum back to them.
  void hop() {
    Lanes *input = input_.data(), *output = vector_.data();
    for (int32_t at = 0; at < count_; ++at)
      input[at] = output[at] * scales_[at], output[at] = Lanes{};
    const int32_t* edges = edges_.data();
    for (const Neighbor& one : neighbors_) {
      const int64_t size = log_.by_user_.size(one.user);
      Lanes even = {}, odd = size % 2 ? input[edges[size - 1]] : Lanes{};
      for (int64_t at = 0; at + 1 < size; at += 2)
        even += input[edges[at]], odd += input[edges[at + 1]];
      const float scale = log_.user_scales_[one.user];
      const Lanes share = (even + odd) * Lanes{1, 1, one.nearness, one.nearness} * (scale * scale);
      for (int64_t at = 0; at < size; ++at) output[edges[at]] += share;
      edges += size;
    }
    for (int32_t at = 0; at < count_; ++at) output[at] *= scales_[at];
  }

  // Calls action(item) for the items that any term reaches, ascending.
  template <class Action>
  void for_each_item(Action action) {
    for (int32_t at = 0; at < count_; ++at)
      marks_[items_[at] / 64] |= uint64_t{1} << items_[at] % 64;
    for (size_t word = 0; word < marks_.size(); ++word) {
      for (uint64_t bits = std::exchange(marks_[word], 0); bits; bits &= bits - 1)
        action(static_cast<int32_t>(word * 64 + __builtin_ctzll(bits)));
    }
  }

 private:
  static constexpr int32_t kMet = 1, kNeighbor = 2;  // a user's flags

  float mixed(const float* weights, int64_t entry) const {
    float sum = 0;
    for (int64_t view = 0; view < views_; ++view)
      sum += strengths_[entry * views_ + view] * weights[view * kTerms];
    return sum;
  }

  void place(int32_t item) {
    if (places_[item] < 0) items_[count_] = item, places_[item] = count_++;
  }

  // Every view has an equal say in who is near.
  void lead_from(const int32_t* history) {
    std::vector<float> say(views_ * kTerms);
    for (int64_t view = 0; view < views_; ++view) {
      double squares = 0;
      for (int64_t entry = 0; entry < size_; ++entry)
        squares += std::pow(strengths_[entry * views_ + view], 2);
      say[view * kTerms] = squares > 1e-30 ? static_cast<float>(1 / std::sqrt(squares)) : 0;
    }
    pull_.resize(size_);
    for (int64_t entry = 0; entry < size_; ++entry) {
      place(history[entry]);
      pull_[entry] = mixed(say.data(), entry);
    }
    make_leads(0);
  }

  // Of the items from the place `first` on, by their `pull_`. Rare items come first.
  void make_leads(int32_t first) {
    leads_.clear();
    for (int32_t at = first; at < count_; ++at) {
      const int32_t item = items_[at];
      leads_.push_back({item, at, log_.by_item_.size(item), log_.item_scales_[item] * pull_[at]});
    }
    std::sort(leads_.begin(), leads_.end(), [](const Lead& a, const Lead& b) {
      return a.users < b.users || (a.users == b.users && a.item < b.item);
    });
  }

  // Each lead has an equal share of the visits, and passes on what it does not need. A hub gives
  // an evenly spaced sample of its users.
  template <class Action>
  void visit(const std::vector<Lead>& leads, Action action) const {
    int64_t visits = log_.reach_.visits, waiting = static_cast<int64_t>(leads.size());
    for (const Lead lead : leads) {
      const int64_t share = std::min(lead.users, std::max<int64_t>(1, visits / waiting--));
      if (share == 0) continue;
      const int32_t* users = log_.by_item_.begin(lead.item);
      // In 32.32 fixed point. Each item starts elsewhere, or all hubs would give their first user.
      const uint64_t step = (static_cast<uint64_t>(lead.users) << 32) / share;
      uint64_t at = lead.item * 0x9e3779b97f4a7c15 % step;
      for (int64_t left = share; left > 0; --left, at += step) action(users[at >> 32], lead);
      visits -= share;
    }
  }

  // The users of the leads who are no neighbours yet, with how near each is.
  void find_candidates() {
    int64_t count = 0;
    int32_t *met = met_.data(), *flags = flags_.data();
    float* likeness = likeness_.data();
    visit(leads_, [&](int32_t user, const Lead& lead) {
      met[count] = user;
      count += !(flags[user] & kMet);
      flags[user] |= kMet;
      likeness[user] += lead.weight;
    });
    ring_.clear();
    for (int64_t at = 0; at < count; ++at) {
      const int32_t user = met[at];
      // One item is shared and so no news, which puts a user with no other last.
      const float news = 1 - 1 / static_cast<float>(log_.by_user_.size(user));
      const float nearness = std::exchange(likeness[user], 0) * log_.user_scales_[user] * news;
      flags[user] &= ~kMet;
      if (!flags[user]) ring_.push_back({user, nearness > 0 ? nearness : 0});
    }
  }

  // Makes every user a candidate, which spares the search for further rings.
  void add_strangers() {
    for (const Neighbor& one : ring_) likeness_[one.user] = one.nearness;
    ring_.clear();
    for (int32_t user = 0; user < log_.by_user_.count; ++user)
      ring_.push_back({user, std::exchange(likeness_[user], 0)});
  }

  // Keeps the nearest candidates that the reach has room for. Returns how many edges they have.
  int64_t keep_within_reach() {
    keep_nearest(ring_, log_.reach_.users - neighbors_.size());
    const int64_t room = log_.reach_.edges - edge_count_;
    int64_t edges = 0;
    for (const Neighbor& one : ring_) edges += log_.by_user_.size(one.user);
    if (edges <= room) return edges;
    std::sort(ring_.begin(), ring_.end());
    size_t kept = 0;
    edges = 0;
    for (const Neighbor one : ring_) {
      const int64_t size = log_.by_user_.size(one.user);
      if (edges + size <= room) edges += size, ring_[kept++] = one;
    }
    ring_.resize(kept);
    return edges;
  }

  // Makes the leads' nearest users neighbours. Their new items are the next leads, if any are due.
  void add_ring(bool may_go_on) {
    find_candidates();
    const int64_t first_edge = edge_count_;
    const int32_t first_place = count_;
    const bool takes_all = log_.is_within_reach();
    if (takes_all) add_strangers();
    edge_count_ += keep_within_reach();
    if (neighbors_.empty()) scale_nearness(ring_);
    neighbors_.insert(neighbors_.end(), ring_.begin(), ring_.end());
    edges_.resize(std::max<size_t>(edges_.size(), edge_count_));
    int32_t *edge = edges_.data() + first_edge, *places = places_.data(), count = count_;
    for (const Neighbor& one : ring_) {
      flags_[one.user] = kNeighbor;
      // As `place`, but with no branch, which would go either way at random.
      const int32_t* end = log_.by_user_.end(one.user);
      for (const int32_t* at = log_.by_user_.begin(one.user); at < end; ++at) {
        const int32_t item = *at, known = places[item], is_new = known < 0;
        items_[count] = item;
        *edge++ = places[item] = known + is_new * (count + 1);
        count += is_new;
      }
    }
    count_ = count;

    leads_.clear();
    const bool is_full = static_cast<int64_t>(neighbors_.size()) == log_.reach_.users;
    if (!may_go_on || takes_all || is_full || edge_count_ > log_.reach_.edges / 2) return;
    pull_.assign(count_, 0);
    edge = edges_.data() + first_edge;
    for (const Neighbor& one : ring_) {
      const float share = one.nearness * log_.user_scales_[one.user];
      for (int64_t left = log_.by_user_.size(one.user); left > 0; --left, ++edge)
        pull_[*edge] += share * log_.item_scales_[items_[*edge]];
    }
    make_leads(first_place);
  }

  const Neighborhoods& log_;
  const float* strengths_ = nullptr;  // of the history
  int64_t size_ = 0, views_ = 0;
  std::vector<Lead> leads_, own_leads_;
  std::vector<Neighbor> ring_, neighbors_;
  std::vector<int32_t> edges_;  // the places of each neighbour's items in turn
  int64_t edge_count_ = 0;
  // These are as long as there are users or items, and `close` leaves them as they began.
  std::vector<float> likeness_;
  std::vector<int32_t> flags_, met_, places_, items_;
  std::vector<uint64_t> marks_;
  // By place, of which there are `count_`.
  int32_t count_ = 0;
  std::vector<float> pull_, scales_;
  std::vector<Lanes> input_, vector_;
};

Neighborhoods::Neighborhoods(Sets items_by_user, int64_t num_items, const float* user_scales,
                             const float* item_scales, bool users_are_items, Reach reach)
    : by_user_(items_by_user),
      item_offsets_(num_items + 2),
      item_users_(by_user_.offsets[by_user_.count]),
      user_scales_(user_scales),
      item_scales_(item_scales),
      users_are_items_(users_are_items),
      reach_(reach) {
  // A counting sort. Counts start two places up, so that filling moves each offset into its place.
  for (size_t edge = 0; edge < item_users_.size(); ++edge) ++item_offsets_[by_user_.rows[edge] + 2];
  std::partial_sum(item_offsets_.begin(), item_offsets_.end(), item_offsets_.begin());
  for (int32_t user = 0; user < by_user_.count; ++user) {
    for (const int32_t* item = by_user_.begin(user); item < by_user_.end(user); ++item)
      item_users_[item_offsets_[*item + 1]++] = user;
  }
  by_item_ = {item_offsets_.data(), item_users_.data(), num_items};
}

Neighborhoods::~Neighborhoods() = default;

template <class Action>
void Neighborhoods::for_each(const Histories& histories, Action action) const {
  std::unique_ptr<Around> around;
  if (std::lock_guard<std::mutex> lock(mutex_); !idle_.empty()) {
    around = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!around) around = std::make_unique<Around>(*this);
  for (int64_t history = 0; history < histories.items.count; ++history) {
    around->open(histories, history);
    action(*around, history);
    around->close();
  }
  std::lock_guard<std::mutex> lock(mutex_);
  idle_.push_back(std::move(around));
}

SparseRows Neighborhoods::scores(const Histories& histories, const float* weights,
                                 const float* factors) const {
  SparseRows rows;
  for_each(histories, [&](Around& around, int64_t) {
    for (int hop = kHops - 1; hop >= 0; --hop) {  // Horner's rule
      around.add_history(0, weights + hop);
      if (hop == 0) around.add_history(kNear, weights + kNearHop);
      around.hop();
    }
    around.add_half_hop(weights + kHalfHop);
    around.for_each_item([&](int32_t item) {
      const Lanes value = around.value(item);
      rows.items.push_back(item);
      rows.values.push_back((value[0] + value[kNear]) * factors[item]);
    });
    rows.offsets.push_back(static_cast<int64_t>(rows.items.size()));
  });
  return rows;
}

void Neighborhoods::terms(const Histories& histories, const int32_t* wanted, int64_t width,
                          float* out) const {
  const int64_t views = histories.views;
  std::vector<float> ones((2 * views - 1) * kTerms);
  ones[(views - 1) * kTerms] = 1;
  const auto alone = [&](int64_t view) { return ones.data() + (views - 1 - view) * kTerms; };
  for_each(histories, [&](Around& around, int64_t history) {
    const auto write = [&](int64_t view, int term, int lane) {
      float* to = out + ((history * views + view) * kTerms + term) * width;
      for (int64_t at = 0; at < width; ++at)
        to[at] = around.value(wanted[history * width + at])[lane];
    };
    for (int64_t first = 0; first < views; first += kNear) {  // a view in each plain lane
      const int lanes = static_cast<int>(std::min<int64_t>(kNear, views - first));
      for (int lane = 0; lane < lanes; ++lane) {
        around.add_half_hop(alone(first + lane));
        write(first + lane, kHalfHop, 0);
        around.clear();
      }
      for (int lane = 0; lane < lanes; ++lane) {
        around.add_history(lane, alone(first + lane));
        around.add_history(kNear + lane, alone(first + lane));
      }
      for (int hop = 0; hop < kHops; ++hop) {
        around.hop();
        for (int lane = 0; lane < lanes; ++lane) {
          write(first + lane, hop, lane);
          if (hop == 0) write(first + lane, kNearHop, kNear + lane);
        }
      }
      around.clear();
    }
  });
}

}  // namespace pgl
