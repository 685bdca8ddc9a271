"""Embeds an edge file with the ProNE of nodevectors.

The two stages are called on a SciPy matrix. Going through `fit` would also build a csrgraph, and
add the time that Numba takes to compile it.
"""

import numpy as np
import pandas as pd
from nodevectors import ProNE
from scipy import sparse

from benchmarks.drivers.vectors import read_keys, write_vectors


def main() -> None:
    keys = read_keys()
    ends = pd.read_csv(keys.pop("input"), sep=keys.pop("delimiter"), header=None).to_numpy()
    output, _ = keys.pop("output"), keys.pop("workers")  # its BLAS reads OMP_NUM_THREADS
    rows, ids = pd.factorize(ends.ravel())
    arcs = sparse.csr_matrix(
        (np.ones(len(ends), np.float32), (rows[::2], rows[1::2])), (len(ids),) * 2
    )
    graph, model = arcs.maximum(arcs.T), ProNE(**keys)
    factors = model.pre_factorization(graph, model.n_components, model.exponent)
    vectors = model.chebyshev_gaussian(
        graph, factors, model.n_components, model.step, model.mu, model.theta
    )
    write_vectors(output, ids.astype(str), [vectors], 0)


if __name__ == "__main__":
    main()
