#include "embedding/tile_step.h"

#include <memory>
#include <numeric>
#include <optional>

#include "base/parallel.h"
#include "embedding/lone_step.h"

namespace pgl {

constexpr int64_t kTileGrain = 4, kAimGrain = 16, kRowGrain = 256, kLockFreeGrain = 32;
constexpr int64_t kRowsAhead = 8;

TileStep::TileStep(const Model& model)
    : model_(model),
      stride_(static_cast<int>(round_up(model.width(), kMaxLanes))),
      direct_(model.optimizer == Optimizer::kSgd && stride_ == model.width() && !model.half) {
  zeros_.reserve(stride_);
  // Rows are copied if they need padding or widening, or are still read after the step has begun to
  // change them.
  rows_[1].copied = stride_ != model.width() || model.half;
  rows_[0].copied = rows_[1].copied || direct_;
  // Nothing reads the contexts once the centres have their gradients.
  rows_[1].stepped_in_copy = model.half && model.optimizer == Optimizer::kSgd;
}

void TileStep::index_rows(const Tiles& tiles, int table) {
  const int positions = model_.size.positions(), columns = model_.size.columns();
  const int64_t most = std::min(model_.rows, tiles.count * columns);
  Rows& rows = rows_[table];
  rows.index.reset(most);
  rows.mass.assign(most, 0.0f);
  rows.slots.resize(tiles.count * positions);
  for (int64_t tile = 0; tile < tiles.count; ++tile) {
    const int32_t* nodes = tiles.nodes + tile * columns;
    int32_t* slots = &rows.slots[tile * positions];
    for (int side = 0; side < 2; ++side) {
      if (model_.table_of(side) != table) continue;
      for (const auto& use : shapes_[tile]->sides[side].uses) {
        const int32_t slot = slots[use.position] = rows.index.slot_of(nodes[use.column]);
        rows.mass[slot] += use.mass;
      }
    }
  }
}

Upcoming TileStep::list_rows(const Tiles& tiles) {
  upcoming_.clear();
  for (int64_t tile = 0; tile < tiles.count; ++tile) {
    const int32_t* nodes = tiles.nodes + tile * model_.size.columns();
    for (int side = 0; side < 2; ++side) {
      for (const auto& use : model_.shapes[tiles.shapes[tile]].sides[side].uses) {
        upcoming_.push_back(model_.row(model_.table_of(side), nodes[use.column]));
      }
    }
  }
  return {upcoming_.data(), upcoming_.data() + upcoming_.size(), 0, model_.row_bytes() / 4};
}

Upcoming TileStep::sources_of(int64_t tile, int begin, int end) const {
  if (tile >= static_cast<int64_t>(shapes_.size())) return {};
  const float* const* first = &sources_[tile * model_.size.positions()];
  return {first, first + model_.size.positions(), begin, end};
}

void TileStep::copy_rows(int table, int threads) {
  const int width = model_.width();
  const auto& rows = rows_[table].index.rows();

  float* copies = rows_[table].copies.reserve(rows_[table].index.size() * stride_);
  parallel_for(rows_[table].index.size(), kRowGrain, threads, [&](int64_t begin, int64_t end, int) {
    for (int64_t slot = begin; slot < end; ++slot) {
      if (shapes_.size() > 1 && slot + kRowsAhead < end) {
        const float* ahead = model_.row(table, rows[slot + kRowsAhead]);
        for (int at = 0; at < model_.row_bytes() / 4; at += kMaxLanes)
          __builtin_prefetch(ahead + at);
      }
      if (model_.half) {
        model_.math->widen(model_.row<uint16_t>(table, rows[slot]), copies + slot * stride_, width);
      } else {
        model_.math->copy(model_.row(table, rows[slot]), copies + slot * stride_, width);
      }
    }
  });
}

void TileStep::aim_sources(const Tiles& tiles, int64_t tile) {
  const int positions = model_.size.positions();
  const int32_t* nodes = tiles.nodes + tile * model_.size.columns();
  const float** sources = &sources_[tile * positions];
  std::fill_n(sources, positions, zeros_.data());
  for (int side = 0; side < 2; ++side) {
    const Rows& rows = rows_[model_.table_of(side)];
    const int32_t* slots = &rows.slots[tile * positions];
    const float* first = rows.copied ? rows.copies.data() : model_.row(model_.table_of(side), 0);
    for (const auto& use : shapes_[tile]->sides[side].uses) {
      const int64_t row = rows.copied ? slots[use.position] : nodes[use.column];
      sources[use.position] = first + row * stride_;
    }
  }
}

void TileStep::score(const Tiles& tiles, const Tiles& next, int threads, float* values) {
  const int positions = model_.size.positions(), tables = static_cast<int>(model_.tables.size());
  shapes_.resize(tiles.count);
  for (int64_t tile = 0; tile < tiles.count; ++tile)
    shapes_[tile] = &model_.shapes[tiles.shapes[tile]];
  parallel_for(tables, 1, tiles.count > kAimGrain ? threads : 1,
               [&](int64_t table, int64_t, int) { index_rows(tiles, static_cast<int>(table)); });
  for (int table = 0; table < tables; ++table) {
    if (rows_[table].copied) copy_rows(table, threads);
  }
  sources_.resize(tiles.count * positions);
  parallel_for(tiles.count, kAimGrain, threads, [&](int64_t begin, int64_t end, int) {
    for (int64_t tile = begin; tile < end; ++tile) aim_sources(tiles, tile);
  });

  after_ = list_rows(next);
  parallel_for(tiles.count, kTileGrain, threads, [&](int64_t begin, int64_t end, int) {
    for (int64_t tile = begin; tile < end; ++tile) {
      float* own = values + tile * model_.values_per_tile;
      model_.math->score(*shapes_[tile], &sources_[tile * positions], stride_, own,
                         sources_of(tile + 1, 0, stride_));
      std::fill(own + shapes_[tile]->blocks.size() * kBlockSize, own + model_.values_per_tile,
                0.0f);
    }
  });
}

void TileStep::clear_directions(int table, int threads) {
  float* directions = rows_[table].directions.reserve(rows_[table].index.size() * stride_);
  parallel_for(rows_[table].index.size(), kRowGrain, threads, [&](int64_t begin, int64_t end, int) {
    std::fill(directions + begin * stride_, directions + end * stride_, 0.0f);
  });
}

void TileStep::aim_sinks(int64_t tile, float rate) {
  const int positions = model_.size.positions();
  Sink* sinks = &sinks_[tile * positions];
  std::fill_n(sinks, positions, Sink{nullptr, 0.0f});
  for (int side = 0; side < 2; ++side) {
    const int table = model_.table_of(side);
    Rows& rows = rows_[table];
    const int32_t* slots = &rows.slots[tile * positions];
    for (const auto& use : shapes_[tile]->sides[side].uses) {
      const int64_t slot = slots[use.position], row = rows.index.rows()[slot];
      if (direct_ || rows.stepped_in_copy) {
        sinks[use.position] = {
            direct_ ? model_.row(table, row) : rows.copies.data() + slot * stride_,
            model_.tables[table].rate_scale(row) * model_.damped(rate, rows.mass[slot])};
      } else {
        sinks[use.position] = {rows.directions.data() + slot * stride_, 1.0f};
      }
    }
  }
}

void TileStep::apply_directions(int table, int64_t begin, int64_t end, float rate, uint64_t key) {
  const Table& to = model_.tables[table];
  const int width = model_.width(), blocks = static_cast<int>(model_.bounds.size()) - 1;
  for (int64_t slot = begin; slot < end; ++slot) {
    const int64_t row = rows_[table].index.rows()[slot];
    const bool stepped = rows_[table].stepped_in_copy;
    const float* direction =
        stepped ? zeros_.data() : rows_[table].directions.data() + slot * stride_;
    // A float16 row takes its step in its float copy, and is then rounded back.
    float* values =
        model_.half ? rows_[table].copies.data() + slot * stride_ : model_.row(table, row);
    const AdaptiveStep step{rate * to.rate_scale(row), model_.beta1, model_.beta2, model_.epsilon};
    float sgd_rate = 0;
    switch (model_.optimizer) {
      case Optimizer::kSgd:
        if (!stepped) sgd_rate = to.rate_scale(row) * model_.damped(rate, rows_[table].mass[slot]);
        if (!model_.half) model_.math->add(direction, sgd_rate, width, values);
        break;
      case Optimizer::kAdagrad:
        model_.math->adagrad(direction, step, model_.bounds.data(), blocks, values,
                             to.states[0] + row * blocks);
        break;
      case Optimizer::kAdam:
        model_.math->adam(direction, step, width, values, to.states[0] + row * width,
                          to.states[1] + row * width);
        break;
    }
    if (model_.half) {
      model_.math->narrow(values, direction, sgd_rate,
                          rounding_phase(key, table, row, model_.first_column), width,
                          model_.row<uint16_t>(table, row));
    }
  }
}

double TileStep::weigh(Logits logits, int64_t begin, int64_t end, int threads, float* values) {
  losses_.resize(end - begin);
  parallel_for(end - begin, kTileGrain, threads, [&](int64_t first, int64_t last, int) {
    for (int64_t tile = begin + first; tile < begin + last; ++tile) {
      const int64_t at = tile * model_.values_per_tile;
      const Logits own{logits.first + at, logits.parts, logits.apart};
      losses_[tile - begin] = model_.math->weigh(*shapes_[tile], own, values + at);
    }
  });
  return std::accumulate(losses_.begin(), losses_.end(), 0.0);
}

void TileStep::update(const float* values, float rate, uint64_t key, int threads) {
  const auto count = static_cast<int64_t>(shapes_.size());
  const int positions = model_.size.positions(), tables = static_cast<int>(model_.tables.size());
  for (int table = 0; table < tables && !direct_; ++table) {
    if (!rows_[table].stepped_in_copy) clear_directions(table, threads);
  }
  sinks_.resize(count * positions);
  parallel_for(count, kAimGrain, threads, [&](int64_t begin, int64_t end, int) {
    for (int64_t tile = begin; tile < end; ++tile) aim_sinks(tile, rate);
  });

  // Threads split the columns, not the tiles. Each float is then summed by one thread in the order
  // of the batch, whatever their number. All centres come first, while the contexts are unchanged.
  const int lines = stride_ / kMaxLanes, runs = std::min(lines, threads);
  parallel_for(runs, 1, threads, [&](int64_t run, int64_t, int) {
    const auto start = [&](int64_t index) {
      return static_cast<int>(lines * index / runs) * kMaxLanes;
    };
    const int begin = start(run), end = start(run + 1);
    for (int side = 0; side < 2; ++side) {
      for (int64_t tile = 0; tile < count; ++tile) {
        model_.math->accumulate(
            *shapes_[tile], side, values + tile * model_.values_per_tile,
            &sources_[tile * positions], &sinks_[tile * positions], begin, end,
            tile + 1 < count ? sources_of(tile + 1, begin, end) : after_.half(side));
      }
    }
  });
  for (int table = 0; table < tables && !direct_; ++table) {
    parallel_for(
        rows_[table].index.size(), kRowGrain, threads,
        [&](int64_t begin, int64_t end, int) { apply_directions(table, begin, end, rate, key); });
  }
}

double train_lock_free(const Model& model, const Tiles& tiles, const float* rates,
                       const uint64_t* keys, int threads) {
  struct alignas(64) Worker {
    explicit Worker(const Model& model) : step(model) {
      values.reserve(model.values_per_tile);
      if (LoneStep::suits(model)) lone.emplace(model);
    }
    TileStep step;
    std::optional<LoneStep> lone;  // takes the place of `step`
    AlignedFloats values;
    double loss = 0;
  };
  std::vector<std::unique_ptr<Worker>> workers(threads);
  parallel_for(tiles.count, kLockFreeGrain, threads, [&](int64_t begin, int64_t end, int thread) {
    if (!workers[thread]) workers[thread] = std::make_unique<Worker>(model);
    Worker& worker = *workers[thread];
    for (int64_t tile = begin; tile < end; ++tile) {
      const Tiles own = tiles.slice(tile, tile + 1, model.size);
      const Tiles next = tiles.slice(tile + 1, std::min(tile + 2, end), model.size);
      if (worker.lone) {
        worker.loss += worker.lone->train(own, next, rates[tile], keys[tile]);
        continue;
      }
      float* values = worker.values.data();
      worker.step.score(own, next, 1, values);
      worker.loss += worker.step.weigh({values, 1, 0}, 0, 1, 1, values);
      worker.step.update(values, rates[tile], keys[tile], 1);
    }
  });
  double loss = 0;
  for (const auto& worker : workers) loss += worker ? worker->loss : 0;
  return loss;
}

}  // namespace pgl
