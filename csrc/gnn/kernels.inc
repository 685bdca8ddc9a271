// Compiled once for each vector path, by kernels.cpp. Later files use the earlier ones.
#include "gnn/rows.inc"

#include "gnn/attention.inc"
#include "gnn/product.inc"
#include "gnn/sum.inc"
#include "gnn/summary.inc"

const GnnKernels kGnnKernels = {
    kPanel,         sum,           maximum, product,          outer_sum,         activate,
    drop_each,      gate,          attend,  attend_to_logits, attend_to_sources, normalize,
    normalize_back, cross_entropy, adam,    summarize,        summarize_back,
};
