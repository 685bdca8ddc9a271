// Arguments for __builtin_prefetch.
#pragma once

namespace pgl {

// The second cache can await more lines at once than the first, which pays when all of them miss.
constexpr int kToSecondLevel = 2;

}  // namespace pgl
