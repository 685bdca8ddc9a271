// The CPU's loops over the steps of held_steps.h.
#pragma once

#include "sampling/draws.h"
#include "sampling/held_steps.h"
#include "sampling/walks.h"

namespace pgl {

// The job's starts are nodes, and its walks are rows of the hand.
void walk_held(const FirstOrderStep& graph, const Hand& hand, int most_passes, const WalkJob& job,
               int threads);

void draw_held(const HeldDraw& draw, const DrawJob& job);

// An alias table for each run of `size` weights, end to end.
void build_aliases(const float* weights, int64_t runs, int64_t size, int threads,
                   AliasEntry* entries);

}  // namespace pgl
