#include "history/history.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/parallel.h"

namespace pgl {
namespace {

constexpr int64_t kGrain = 256;  // fewer parents are done sooner than a thread wakes

}  // namespace

History::History(const int32_t* children, const int32_t* parents, int64_t edges,
                 const double* times, int64_t num_parents, int threads)
    : offsets_(num_parents + 1), children_(edges), times_(edges) {
  for (int64_t edge = 0; edge < edges; ++edge) ++offsets_[parents[edge] + 1];
  std::partial_sum(offsets_.begin(), offsets_.end(), offsets_.begin());
  std::vector<int64_t> next(offsets_.begin(), offsets_.end() - 1);
  for (int64_t edge = 0; edge < edges; ++edge) {
    const int64_t at = next[parents[edge]]++;
    children_[at] = children[edge];
    times_[at] = times[children[edge]];
  }
  parallel_for(num_parents, kGrain, threads, [&](int64_t begin, int64_t end, int) {
    std::vector<std::pair<double, int32_t>> list;
    for (int64_t parent = begin; parent < end; ++parent) {
      const int64_t first = offsets_[parent], last = offsets_[parent + 1];
      if (std::is_sorted(times_.begin() + first, times_.begin() + last)) continue;
      list.clear();
      for (int64_t at = first; at < last; ++at) list.emplace_back(times_[at], children_[at]);
      std::stable_sort(list.begin(), list.end(),
                       [](const auto& a, const auto& b) { return a.first < b.first; });
      for (int64_t at = first; at < last; ++at) {
        times_[at] = list[at - first].first;
        children_[at] = list[at - first].second;
      }
    }
  });
}

void History::count_earlier(const Questions& questions, int32_t* counts, int threads) const {
  parallel_for(questions.count, kGrain, threads, [&](int64_t begin, int64_t end, int) {
    for (int64_t i = begin; i < end; ++i) {
      const int32_t parent = questions.parents[i];
      counts[i] = 0;
      if (parent < 0) continue;
      const auto first = times_.begin() + offsets_[parent];
      const auto last = times_.begin() + offsets_[parent + 1];
      counts[i] = static_cast<int32_t>(std::lower_bound(first, last, questions.times[i]) - first);
    }
  });
}

void History::choose(const Questions& questions, const int32_t* counts, const Answers& answers,
                     int threads) const {
  parallel_for(questions.count, kGrain, threads, [&](int64_t begin, int64_t end, int) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t room = answers.offsets[i + 1] - answers.offsets[i];
      if (!room) continue;
      const int64_t latest = offsets_[questions.parents[i]] + counts[i] - 1;
      const int64_t recent = room / 2, older = counts[i] - recent, spans = room - recent;
      const auto place_of = [&](int64_t k) {
        return k <= recent ? k : recent + (k - recent) * older / spans;
      };
      for (int64_t k = 0, place = 0; k < room; ++k) {
        const int64_t at = answers.offsets[i] + k, next = place_of(k + 1);
        answers.children[at] = children_[latest - place];
        answers.places[at] = static_cast<int32_t>(place);
        answers.weights[at] = static_cast<float>(next - place);
        answers.ages[at] = questions.times[i] - times_[latest - place];
        place = next;
      }
    }
  });
}

}  // namespace pgl
