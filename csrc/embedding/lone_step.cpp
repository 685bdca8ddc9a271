#include "embedding/lone_step.h"

namespace pgl {

bool LoneStep::suits(const Model& model) {
  return model.optimizer == Optimizer::kSgd && model.tables.size() == 2 &&
         model.width() % kMaxLanes == 0;
}

LoneStep::LoneStep(const Model& model)
    : model_(model),
      sources_(model.size.positions()),
      sinks_(model.size.positions()),
      nodes_(round_up(model.size.columns(), kMaxLanes)),
      first_uses_(nodes_.size()),
      masses_(nodes_.size()),
      row_masses_(nodes_.size()),
      upcoming_(model.size.positions()) {
  zeros_.reserve(model.width());
  copies_.reserve(int64_t{model.size.positions()} * model.width());
  directions_.reserve(int64_t{model.size.positions()} * model.width());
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
  model_.math->sum_by_node(nodes_.data(), masses_.data(), count, row_masses_.data(),
                           first_uses_.data());
  widened_[side].clear();
  for (int use = 0; use < count; ++use) {
    const int position = uses[use].position, first = uses[first_uses_[use]].position;
    const int32_t node = nodes_[use];
    const float step = model_.tables[side].rate_scale(node) * model_.damped(rate, row_masses_[use]);
    float* copy = copies_.data() + int64_t{position} * width;
    // The contexts' gradients need the centres as they were before their step, so a centre's step
    // never goes to the memory that it is read from.
    if (first != position) {
      sources_[position] = sources_[first], sinks_[position] = sinks_[first];
    } else if (!model_.half) {
      float* row = model_.row(side, node);
      if (side == 0) model_.math->copy(row, copy, width);
      sources_[position] = side == 0 ? copy : row, sinks_[position] = {row, step};
    } else if (side == 0) {
      float* direction = directions_.data() + int64_t{position} * width;
      model_.math->widen(model_.row<uint16_t>(side, node), copy, width);
      model_.math->copy(zeros_.data(), direction, width);
      sources_[position] = copy, sinks_[position] = {direction, 1.0f};
      widened_[side].emplace_back(node, copy, direction, step);
    } else {
      model_.math->widen(model_.row<uint16_t>(side, node), copy, width);
      sources_[position] = copy, sinks_[position] = {copy, step};
      widened_[side].emplace_back(node, copy, zeros_.data(), 0.0f);
    }
  }
}

void LoneStep::round_back(int side, uint64_t key) {
  for (const Widened& row : widened_[side]) {
    const unsigned phase = rounding_phase(key, side, row.node, model_.first_column);
    model_.math->narrow(row.values, row.direction, row.rate, phase, model_.width(),
                        model_.row<uint16_t>(side, row.node));
  }
}

Upcoming LoneStep::list_rows(const Tiles& tiles) {
  if (!tiles.count) return {};
  const float** end = upcoming_.data();
  for (int side = 0; side < 2; ++side) {
    for (const auto& use : model_.shapes[*tiles.shapes].sides[side].uses)
      *end++ = model_.row(side, tiles.nodes[use.column]);
  }
  return {upcoming_.data(), end, 0, model_.row_bytes() / 4};
}

float LoneStep::train(const Tiles& tile, const Tiles& next, float rate, uint64_t key) {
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
  for (int side = 0; side < 2; ++side) round_back(side, key);
  return loss;
}

}  // namespace pgl
