#include "embedding/lone_step.h"

namespace pgl {

bool LoneStep::suits(const Model& model) {
  return model.optimizer == Optimizer::kSgd && !model.half && model.tables.size() == 2 &&
         model.width() % kMaxLanes == 0;
}

LoneStep::LoneStep(const Model& model)
    : model_(model),
      sources_(model.size.positions()),
      sinks_(model.size.positions()),
      nodes_(round_up(model.size.columns(), kMaxLanes)),
      masses_(nodes_.size()),
      row_masses_(nodes_.size()),
      upcoming_(model.size.positions()) {
  zeros_.reserve(model.width());
  centres_.reserve(int64_t{model.size.walk} * model.width());
  values_.reserve(model.values_per_tile);
}

// Says where each position of a side is read from, and where its gradient goes.
void LoneStep::aim(const Tiles& tile, int side, float rate) {
  const auto& uses = model_.shapes[*tile.shapes].sides[side].uses;
  const int count = static_cast<int>(uses.size()), width = model_.width();
  for (int use = 0; use < count; ++use) {
    nodes_[use] = tile.nodes[uses[use].column];
    masses_[use] = uses[use].mass;
  }
  model_.math->sum_by_node(nodes_.data(), masses_.data(), count, row_masses_.data());
  const Table& table = model_.tables[side];
  for (int use = 0; use < count; ++use) {
    const int position = uses[use].position;
    float* row = static_cast<float*>(table.values) + int64_t{nodes_[use]} * width;
    sinks_[position] = {row, table.rate_scale(nodes_[use]) * model_.damped(rate, row_masses_[use])};
    if (side == 0) {  // the contexts' gradients need the centres as they were before their step
      float* copy = centres_.data() + int64_t{position} * width;
      model_.math->copy(row, copy, width);
      row = copy;
    }
    sources_[position] = row;
  }
}

Upcoming LoneStep::list_rows(const Tiles& tiles) {
  if (!tiles.count) return {};
  const int width = model_.width();
  const float** end = upcoming_.data();
  for (int side = 0; side < 2; ++side) {
    const auto* first = static_cast<const float*>(model_.tables[side].values);
    for (const auto& use : model_.shapes[*tiles.shapes].sides[side].uses)
      *end++ = first + int64_t{tiles.nodes[use.column]} * width;
  }
  return {upcoming_.data(), end, 0, width};
}

float LoneStep::train(const Tiles& tile, const Tiles& next, float rate) {
  const TileShape& shape = model_.shapes[*tile.shapes];
  const TileMath& math = *model_.math;
  std::fill(sources_.begin(), sources_.end(), zeros_.data());
  std::fill(sinks_.begin(), sinks_.end(), Sink{nullptr, 0.0f});
  for (int side = 0; side < 2; ++side) aim(tile, side, rate);

  // Scoring asks for its rows in smaller bursts than accumulating does, so it takes half of them.
  const Upcoming upcoming = list_rows(next);
  float* values = values_.data();
  math.score(shape, sources_.data(), model_.width(), values, upcoming.half(0));
  const float loss = math.weigh(shape, {values, 1, 0}, values);
  for (int side = 0; side < 2; ++side) {
    math.accumulate(shape, side, values, sources_.data(), sinks_.data(), 0, model_.width(),
                    upcoming.half(1).half(side));
  }
  return loss;
}

}  // namespace pgl
