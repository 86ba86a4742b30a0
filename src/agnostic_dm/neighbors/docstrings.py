"""The parameters of the neighbour estimators, described once."""

MEANINGS = {
    "n_neighbors": "How many neighbours count.",
    "radius": "The default for `radius_neighbors`.",
    "weights": '"uniform"; "distance" for 1 / distance, where exact matches alone count if there '
    "are any; or a function from the (queries, k) distances to weights.",
    "degree": "0 averages the neighbours. 1 fits a plane to them, which is unbiased at the edge of "
    "the data.",
    "metric": '"minkowski", "euclidean", "sqeuclidean", "cosine", "inner_product", "manhattan", '
    '"chebyshev", "hamming", "gower" or "precomputed".',
    "p": 'The power of "minkowski".',
    "categorical_features": 'Further nominal columns for "gower", by name, position or flag.',
    "n_jobs": "Threads on the host. None uses the available cores.",
    "verbose": "Whether a search shows a progress bar.",
}
CV_MEANINGS = MEANINGS | {"n_neighbors": "The candidates. None tries 1 to 30."}
