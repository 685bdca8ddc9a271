// For each row of a table, the rows that link to it, in the order of their times.
#pragma once

#include <cstdint>
#include <vector>

namespace pgl {

// Some parents, each asked about at a time of its own. A negative parent has no children.
struct Questions {
  const int32_t* parents;
  const double* times;
  int64_t count;
};

// The children that were chosen, parent after parent and latest first.
struct Answers {
  const int64_t* offsets;  // [questions + 1]
  int32_t* children;
  int32_t* places;  // among the parent's earlier children, where the latest is 0
  float* weights;   // how many of the earlier children each stands for
  double* ages;
};

class History {
 public:
  // Edge i leads from children[i] to parents[i]. `times` is by child. Ties keep the edges' order.
  History(const int32_t* children, const int32_t* parents, int64_t edges, const double* times,
          int64_t num_parents, int threads);

  // How many children each parent has from strictly before its time.
  void count_earlier(const Questions& questions, int32_t* counts, int threads) const;

  // Half of a parent's room goes to its latest children, and the rest to evenly spaced older ones.
  // Nothing is random, so the choice follows from the earlier children alone.
  void choose(const Questions& questions, const int32_t* counts, const Answers& answers,
              int threads) const;

  int64_t num_parents() const { return static_cast<int64_t>(offsets_.size()) - 1; }

 private:
  std::vector<int64_t> offsets_;
  std::vector<int32_t> children_;
  std::vector<double> times_;  // beside `children_`, so that a search reads one run of memory
};

}  // namespace pgl
