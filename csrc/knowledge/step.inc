// The phases of a step, compiled once for each vector path. Column i of a row's first half and
// column i of its second half are a *pair*: for ComplEx, one complex number.

constexpr float kMasked = -1e30f;
constexpr float kTinySquare = 1e-12f;  // keeps a pair of zeros from being divided by

PGL_INLINE float dot(const float* a, const float* b, int count) {
  Vec sums{};
  int at = 0;
  for (; at + kLanes <= count; at += kLanes) sums += load(a + at) * load(b + at);
  float sum = sum_lanes(sums);
  for (; at < count; ++at) sum += a[at] * b[at];
  return sum;
}

PGL_INLINE void add_scaled(float* __restrict sum, float scale, const float* row, int count) {
  for (int at = 0; at < count; ++at) sum[at] += scale * row[at];
}

// The rest of a row follows by the CPU's own prefetching.
PGL_INLINE void prefetch_row(const float* row, int width) {
  for (int at = 0; at < std::min(width, 256); at += kMaxLanes)
    __builtin_prefetch(row + at, 0, kToSecondLevel);
}

static void copy_rows(const float* table, int64_t width, const int32_t* rows, int64_t begin,
                      int64_t end, float* __restrict out) {
  for (int64_t at = begin; at < end; ++at) {
    if (at + 3 < end) prefetch_row(table + rows[at + 3] * width, width);
    const float* row = table + rows[at] * width;
    int column = 0;
    for (; column + kLanes <= width; column += kLanes)
      store(out + at * width + column, load(row + column));
    for (; column < width; ++column) out[at * width + column] = row[column];
  }
}

PGL_INLINE const float* entity_of(const Work& work, int64_t slot) {
  return work.entities + slot * work.width;
}

// By distance, a score is the product less this. The query's own square is the same for all.
PGL_INLINE float score_offset(const Work& work, const float* entity) {
  return work.scoring.by_distance ? -0.5f * dot(entity, entity, work.width) : 0;
}

PGL_INLINE float score_of(const Work& work, const float* query, int32_t slot) {
  const float* entity = entity_of(work, slot);
  return dot(query, entity, work.width) + score_offset(work, entity);
}

static void fill_offsets(Work& work) {
  const Batch& batch = *work.batch;
  work.offsets.assign(work.slope_stride, kMasked);
  for (size_t at = 0; at < batch.log_chances.size(); ++at) {
    const float* negative = entity_of(work, at);
    work.offsets[at] = score_offset(work, negative) - batch.log_chances[at];
  }
}

// The factor of `a` in one value of the query's pair, or of `b`, where the other one's pair is
// given. The place 2 stands for the number 1.
PGL_INLINE float head_factor(const float (&terms)[3][3], int a, float r0, float r1) {
  return terms[a][0] * r0 + terms[a][1] * r1 + terms[a][2];
}
PGL_INLINE float relation_factor(const float (&terms)[3][3], int b, float h0, float h1) {
  return terms[0][b] * h0 + terms[1][b] * h1 + terms[2][b];
}

template <bool kUnit>
PGL_INLINE float relation_scale(float r0, float r1) {
  return kUnit ? 1 / __builtin_sqrtf(r0 * r0 + r1 * r1 + kTinySquare) : 1;
}

template <bool kUnit>
static void make_query(const Scoring scoring, int half, const float* head, const float* relation,
                       float* __restrict query) {
  const auto& terms = scoring.terms;
#pragma GCC ivdep
  for (int at = 0; at < half; ++at) {
    const float scale = relation_scale<kUnit>(relation[at], relation[half + at]);
    const float r0 = scale * relation[at], r1 = scale * relation[half + at];
    for (int k = 0; k < 2; ++k) {
      query[k * half + at] = head[at] * head_factor(terms[k], 0, r0, r1) +
                             head[half + at] * head_factor(terms[k], 1, r0, r1) +
                             head_factor(terms[k], 2, r0, r1);
    }
  }
}

// From the gradient by the query, its `pull`, to those by its head and by its relation.
template <bool kUnit>
static void pass_back(const Scoring scoring, int half, const float* head, const float* relation,
                      const float* pull, float* __restrict by_head, float* __restrict by_relation) {
  const auto& terms = scoring.terms;
#pragma GCC ivdep
  for (int at = 0; at < half; ++at) {
    const float scale = relation_scale<kUnit>(relation[at], relation[half + at]);
    const float r0 = scale * relation[at], r1 = scale * relation[half + at];
    const float h0 = head[at], h1 = head[half + at], g0 = pull[at], g1 = pull[half + at];
    float by_r[2];
    for (int k = 0; k < 2; ++k) {
      by_head[k * half + at] =
          g0 * head_factor(terms[0], k, r0, r1) + g1 * head_factor(terms[1], k, r0, r1);
      by_r[k] =
          g0 * relation_factor(terms[0], k, h0, h1) + g1 * relation_factor(terms[1], k, h0, h1);
    }
    const float along = kUnit ? by_r[0] * r0 + by_r[1] * r1 : 0;  // only changes the length
    by_relation[at] = scale * (by_r[0] - along * r0);
    by_relation[half + at] = scale * (by_r[1] - along * r1);
  }
}

// Turns a query's scores of the negatives into the slopes of its loss, and finds its other slopes.
static void take_softmax(Work& work, int64_t query) {
  const Batch& batch = *work.batch;
  const float* vector = work.queries.data() + query * work.stride;
  float* slopes = work.slopes.data() + query * work.slope_stride;
  const int pool = static_cast<int>(batch.log_chances.size());
  const int padded = static_cast<int>(round_up(pool, kLanes));
  std::fill(slopes + pool, slopes + padded, 0.0f);
  for (int at = 0; at < padded; at += kLanes)
    store(slopes + at, load(slopes + at) + load(work.offsets.data() + at));

  // The answers and the head are scored exactly, and so leave the pool.
  const int32_t* answers = &batch.answers[query * kMostAnswers];
  const float* weights = &batch.weights[query * kMostAnswers];
  const int32_t head = batch.heads[query];
  const int count = static_cast<int>(std::find(answers, answers + kMostAnswers, -1) - answers);
  const bool head_is_answer = std::find(answers, answers + count, head) != answers + count;
  const int exact = count + !head_is_answer;
  float scores[kMostAnswers + 1], largest = kMasked;
  for (int k = 0; k < exact; ++k) {
    const int32_t slot = k < count ? answers[k] : head;
    if (slot < pool) slopes[slot] = kMasked;
    scores[k] = score_of(work, vector, slot);
    largest = std::max(largest, scores[k]);
  }

  Vec highest = splat(largest), sums{};
  for (int at = 0; at < padded; at += kLanes)
    highest = load(slopes + at) > highest ? load(slopes + at) : highest;
  for (int lane = 0; lane < kLanes; ++lane) largest = std::max(largest, highest[lane]);
  for (int at = 0; at < padded; at += kLanes) {
    const Vec below = largest - load(slopes + at);
    const Vec shares = below < 30.0f ? exp_negative(below) : Vec{};
    store(slopes + at, shares);
    sums += shares;
  }
  float shares[kMostAnswers + 1], total = sum_lanes(sums);
  for (int k = 0; k < exact; ++k) {
    shares[k] = std::exp(std::max(scores[k] - largest, -30.0f));
    total += shares[k];
  }
  const float mass = std::accumulate(weights, weights + count, 0.0f), scale = mass / total;
  double loss = 0;
  for (int k = 0; k < count; ++k) {
    work.answer_slopes[query * kMostAnswers + k] = scale * shares[k] - weights[k];
    loss += weights[k] * (std::log(total) + largest - scores[k]);
  }
  for (int at = 0; at < padded; at += kLanes) store(slopes + at, scale * load(slopes + at));
  work.head_slopes[query] = head_is_answer ? 0 : scale * shares[count];
  work.masses[query] = mass;
  work.losses[query] = loss;
}

static void take_queries(Work& work, int64_t begin, int64_t end) {
  const Batch& batch = *work.batch;
  const int width = work.width;
  const int64_t stride = work.stride, pool = batch.log_chances.size();
  const bool unit = work.scoring.unit_relations;
  const auto relation_of = [&](int64_t query) {
    return work.relations + int64_t{batch.relations[query]} * width;
  };
  float *queries = work.queries.data(), *pulls = work.pulls.data();
  for (int64_t query = begin; query < end; ++query) {
    const auto make = unit ? make_query<true> : make_query<false>;
    make(work.scoring, width / 2, entity_of(work, batch.heads[query]), relation_of(query),
         queries + query * stride);
  }
  const float* negatives = work.entities;
  float* slopes = work.slopes.data() + begin * work.slope_stride;
  work.multiply({{queries + begin * stride, stride},
                 {negatives, width, true},
                 slopes,
                 work.slope_stride,
                 end - begin,
                 pool,
                 width});
  for (int64_t query = begin; query < end; ++query) take_softmax(work, query);
  work.multiply({{slopes, work.slope_stride},
                 {negatives, width},
                 pulls + begin * stride,
                 stride,
                 end - begin,
                 width,
                 pool});

  for (int64_t query = begin; query < end; ++query) {
    float* pull = pulls + query * stride;
    const float* head = entity_of(work, batch.heads[query]);
    add_scaled(pull, work.head_slopes[query], head, width);
    for (int64_t use = query * kMostAnswers; use < (query + 1) * kMostAnswers; ++use) {
      if (batch.answers[use] < 0) break;
      add_scaled(pull, work.answer_slopes[use], entity_of(work, batch.answers[use]), width);
    }
    float* by_head = work.by_head.data() + query * stride;
    const auto pass = unit ? pass_back<true> : pass_back<false>;
    pass(work.scoring, width / 2, head, relation_of(query), pull, by_head,
         work.by_relation.data() + query * stride);
    add_scaled(by_head, work.head_slopes[query], queries + query * stride, width);
  }
}

// The gradient of `weight` times the sum of the cubed lengths of a row's pairs.
PGL_INLINE void add_penalty(float* __restrict gradient, float weight, const float* row, int half) {
#pragma GCC ivdep
  for (int at = 0; at < half; ++at) {
    const float x = row[at], y = row[half + at];
    const float factor = 3 * weight * __builtin_sqrtf(x * x + y * y);
    gradient[at] += factor * x;
    gradient[half + at] += factor * y;
  }
}

// Adds an entity's gradient as a head and as an answer. `slope` is its sum as a negative.
static void sum_entity(Work& work, int64_t slot, float slope) {
  const int width = work.width;
  float* gradient = work.entity_gradients + slot * width;
  float mass = 0;
  for (int32_t query = work.as_head.first(slot); query >= 0; query = work.as_head.after(query)) {
    add_scaled(gradient, 1, work.by_head.data() + query * work.stride, width);
    slope += work.head_slopes[query];
    mass += work.masses[query];
  }
  for (int32_t use = work.as_answer.first(slot); use >= 0; use = work.as_answer.after(use)) {
    const float* query = work.queries.data() + use / kMostAnswers * work.stride;
    add_scaled(gradient, work.answer_slopes[use], query, width);
    slope += work.answer_slopes[use];
    mass += work.batch->weights[use];
  }
  if (work.scoring.by_distance) add_scaled(gradient, -slope, entity_of(work, slot), width);
  if (mass > 0) add_penalty(gradient, work.penalty * mass, entity_of(work, slot), width / 2);
}

static void sum_relation(Work& work, int64_t slot) {
  const int width = work.width;
  float* gradient = work.relation_gradients + slot * width;
  std::fill_n(gradient, width, 0.0f);
  float mass = 0;
  const UseLists& uses = work.as_relation;
  for (int32_t query = uses.first(slot); query >= 0; query = uses.after(query)) {
    add_scaled(gradient, 1, work.by_relation.data() + query * work.stride, width);
    mass += work.masses[query];
  }
  if (!work.scoring.unit_relations)
    add_penalty(gradient, work.penalty * mass, work.relations + slot * width, width / 2);
}

static void sum_negatives(Work& work, int64_t begin, int64_t end) {
  const int64_t queries = work.batch->heads.size();
  const float* slopes = work.slopes.data() + begin;
  work.multiply({{slopes, work.slope_stride, true},
                 {work.queries.data(), work.stride},
                 work.entity_gradients + begin * work.width,
                 work.width,
                 end - begin,
                 work.width,
                 queries});
  std::vector<float> sums(end - begin);
  for (int64_t query = 0; work.scoring.by_distance && query < queries; ++query)
    add_scaled(sums.data(), 1, slopes + query * work.slope_stride, static_cast<int>(end - begin));
  for (int64_t at = 0; at < end - begin; ++at) sum_entity(work, begin + at, sums[at]);
}

// The entities' slots that are no negatives, and after all of theirs the relations'.
static void sum_others(Work& work, int64_t begin, int64_t end) {
  const Batch& batch = *work.batch;
  const int64_t pool = batch.log_chances.size();
  for (int64_t slot = begin; slot < end; ++slot) {
    if (slot >= batch.slots) {
      sum_relation(work, slot - batch.slots);
    } else if (slot >= pool) {
      std::fill_n(work.entity_gradients + slot * work.width, work.width, 0.0f);
      sum_entity(work, slot, 0);
    }
  }
}

static void adagrad(const AdagradTable& table, const int32_t* rows, int64_t begin, int64_t end,
                    const UseLists& uses, const float* const* gradients, float rate,
                    float epsilon) {
  const int64_t width = table.width;
  std::vector<float> sum;
  for (int64_t slot = begin; slot < end; ++slot) {
    if (slot + 2 < end) {
      prefetch_row(table.values + rows[slot + 2] * width, width);
      prefetch_row(table.squares + rows[slot + 2] * width, width);
    }
    int32_t use = uses.first(slot);
    if (use < 0) continue;
    const float* gradient = gradients[use];
    if (uses.after(use) >= 0) {
      sum.assign(gradient, gradient + width);
      while ((use = uses.after(use)) >= 0) add_scaled(sum.data(), 1, gradients[use], width);
      gradient = sum.data();
    }
    float* values = table.values + rows[slot] * width;
    float* squares = table.squares + rows[slot] * width;
#pragma GCC ivdep
    for (int at = 0; at < width; ++at) {
      squares[at] += gradient[at] * gradient[at];
      values[at] -= rate * gradient[at] / __builtin_sqrtf(squares[at] + epsilon);
    }
  }
}
