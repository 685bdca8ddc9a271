// Walks and negatives that keep to a hand: the nodes whose rows a rank holds for now. The CPU's
// sampler and csrc/cuda/walks.cu both run this code, so a key gives the same tile on either.
#pragma once

#include "sampling/walk_steps.h"

namespace pgl {

// Nodes are held in chunks of 2^shift consecutive ones. A held chunk's rows fill one slot of the
// tables, so the index of all chunks is small enough to stay in the cache.
struct Hand {
  const int32_t* slots;  // by chunk, or -1 if it is not held
  int shift;

  // In the tables, or negative.
  PGL_HOST_DEVICE int32_t row_of(int32_t node) const {
    return slots[node >> shift] * (1 << shift) + (node & ((1 << shift) - 1));
  }
};

// A walk that prefers held neighbours, passes through the others, and records only held rows.
//
// It goes try by try: `choose_arc`, then `try_arc`. A try succeeds if it leads to a held row other
// than the last two, between which the walk would otherwise go back and forth. After half as many
// tries as the node has arcs, the walk takes the last one wherever it leads.
class HeldWalk {
 public:
  HeldWalk() = default;

  // `start` must be held. The walk ends after `most_passes` nodes in a row that are not.
  PGL_HOST_DEVICE HeldWalk(const Hand& hand, int32_t start, int most_passes, Random random,
                           int32_t* rows)
      : random_(random), rows_(rows), at_(start), most_passes_(most_passes) {
    rows_[0] = last_ = hand.row_of(start);
  }

  PGL_HOST_DEVICE int32_t at() const { return at_; }
  PGL_HOST_DEVICE int length() const { return length_; }
  PGL_HOST_DEVICE bool has_ended(int full_length) const {
    return (length_ == full_length) | (passes_ > most_passes_);
  }

  // -1 at a sink.
  PGL_HOST_DEVICE int64_t choose_arc(const FirstOrderStep& graph) {
    const int64_t half = graph.degree(at_) / 2;
    most_tries_ = half < kMostTries ? static_cast<int>(half) : kMostTries;
    return graph.choose_arc(at_, random_);
  }

  // Whether a try succeeds is a coin's toss, so it takes no branch on that. It may write a row
  // just past the walk's length.
  PGL_HOST_DEVICE void try_arc(const FirstOrderStep& graph, const Hand& hand, int64_t arc) {
    if (arc < 0) {
      passes_ = most_passes_ + 1;
      return;
    }
    const int32_t node = graph.neighbors[arc], row = hand.row_of(node);
    const int is_held = row >= 0;
    const int moves =
        (is_held & (row != last_) & (row != before_last_)) | (++tries_ >= most_tries_);
    const int records = moves & is_held;
    rows_[length_] = row;
    length_ += records;
    at_ = choose(moves, node, at_);
    tries_ = choose(moves, 0, tries_);
    passes_ = choose(records, 0, passes_ + moves);
    before_last_ = choose(records, last_, before_last_);
    last_ = choose(records, row, last_);
  }

  PGL_HOST_DEVICE void pad_to(int full_length) const {
    for (int position = length_; position < full_length; ++position) rows_[position] = -1;
  }

 private:
  static constexpr int kMostTries = 32;

  // `first` if `condition` is 1, and `second` if it is 0.
  PGL_HOST_DEVICE static int32_t choose(int condition, int32_t first, int32_t second) {
    return second ^ ((first ^ second) & -condition);
  }

  Random random_;
  int32_t* rows_ = nullptr;
  int32_t at_ = -1, last_ = -1, before_last_ = -1;
  int length_ = 1, tries_ = 0, most_tries_ = 0, passes_ = 0, most_passes_ = 0;
};

// Draws a held row by its node's weight: first a slot, then a node of its chunk. A new hand then
// needs only a new table for its slots.
struct HeldDraw {
  const AliasEntry* slot_alias;  // by slot
  const int32_t* chunks;         // by slot
  int64_t slots;
  const AliasEntry* node_alias;  // a table for each chunk, end to end
  int shift;

  static constexpr int kNumbers = 2 * kNumbersPerAliasDraw;  // that a draw takes of a stream

  // What `row` would read of `node_alias`, for a prefetch.
  PGL_HOST_DEVICE const AliasEntry* entry(Random& random) const {
    const int64_t slot = draw_alias(slot_alias, slots, random);
    const int64_t within = random.below(int64_t{1} << shift);
    random.skip(kNumbersPerAliasDraw - 1);
    return node_alias + (int64_t{chunks[slot]} << shift) + within;
  }

  PGL_HOST_DEVICE int32_t row(Random& random) const {
    const int64_t slot = draw_alias(slot_alias, slots, random);
    const AliasEntry* within = node_alias + (int64_t{chunks[slot]} << shift);
    return static_cast<int32_t>(slot << shift | draw_alias(within, int64_t{1} << shift, random));
  }
};

}  // namespace pgl
