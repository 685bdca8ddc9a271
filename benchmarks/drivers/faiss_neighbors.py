"""Every row's nearest rows by cosine, from faiss's exact index."""

import faiss
import numpy as np

from benchmarks.drivers.vectors import read_keys


def main() -> None:
    keys = read_keys()
    vectors = np.load(keys["vectors"])
    faiss.normalize_L2(vectors)
    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    cosines, _ = index.search(vectors, keys["top"] + 1)  # a row finds itself first
    np.save(keys["output"], cosines[:, 1:])


if __name__ == "__main__":
    main()
