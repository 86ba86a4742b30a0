"""Jobs for nearest neighbours."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import torch
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor, NearestNeighbors
from threadpoolctl import threadpool_limits

import agnostic_dm as adm

from .data import LARGE, normal
from .harness import Job

CHECKED_QUERIES = 64
SINGLE_QUERIES = 32
_USUAL = "euclidean", "float32"


def search_job(
    title: str,
    queries: np.ndarray,
    rows: np.ndarray,
    n_threads: int,
    metric: str = "euclidean",
    k: int = 10,
) -> Job:
    exact = np.argsort(cdist(queries[:CHECKED_QUERIES], rows, metric), axis=1, kind="stable")[:, :k]
    theirs = NearestNeighbors(n_neighbors=k, metric=metric, n_jobs=n_threads)
    return Job(
        title,
        lambda: adm.knn(queries, rows, k=k, metric=metric),
        {"scikit-learn": lambda: theirs.fit(rows).kneighbors(queries)},
        lambda found: f"{np.mean(found[1][:CHECKED_QUERIES] == exact):.1%} as by brute force",
    )


def faiss_flat(
    queries: np.ndarray, rows: np.ndarray, n_threads: int, metric: str, k: int
) -> tuple[np.ndarray, ...]:
    import faiss

    faiss.omp_set_num_threads(n_threads)
    kind = faiss.METRIC_INNER_PRODUCT if metric == "cosine" else faiss.METRIC_L2
    return faiss.knn(queries, rows, k, kind)


def bare_products(queries: np.ndarray, rows: np.ndarray, n_threads: int) -> None:
    """Every query with every row, in tiles that stay in cache, and nothing else."""

    def multiply(share: np.ndarray) -> None:
        tile = np.empty((len(share), 1000), rows.dtype)
        for start in range(0, len(rows), 1000):
            np.dot(share, rows[start : start + 1000].T, out=tile)

    with threadpool_limits(1, "blas"), ThreadPoolExecutor(n_threads) as pool:
        list(pool.map(multiply, np.split(queries, len(queries) // 256)))


def embeddings(n_queries: int, n_features: int) -> tuple[np.ndarray, np.ndarray]:
    queries = normal(n_queries, n_features, dtype=np.float32, seed=1)
    return queries, normal(100_000, n_features, dtype=np.float32)


def knn(
    n_queries: int,
    n_features: int,
    target: float,
    n_threads: int,
    metric: str = "euclidean",
    dtype: str = "float32",
    k: int = 10,
) -> Job:
    points = [array.astype(dtype) for array in embeddings(n_queries, n_features)]
    title = f"{k:,} neighbours, {n_queries:,} in 100,000 x {n_features}"
    title += "".join(f", {word}" for word in (metric, dtype) if word not in _USUAL)
    job = search_job(title, *points, n_threads, metric, k)
    # FAISS takes only float32, and cosines as products of unit rows. That work is not timed.
    points = [array.astype(np.float32) for array in points]
    if metric == "cosine":
        points = [array / np.linalg.norm(array, axis=1, keepdims=True) for array in points]
    job.peers["FAISS"] = partial(faiss_flat, *points, n_threads, metric, k)
    job.targets["FAISS"] = target
    job.limits["float32 products alone"] = partial(bare_products, *points, n_threads)
    return job


def three_dimensions(n_threads: int) -> Job:
    queries, rows = normal(20_000, 3, seed=1), normal(200_000, 3)
    job = search_job("10 neighbours, 20,000 in 200,000 x 3", queries, rows, n_threads)
    job.peers["cKDTree"] = lambda: cKDTree(rows).query(queries, 10, workers=n_threads)
    job.targets["cKDTree"] = 0.8
    return job


def mnist(n_threads: int) -> Job:
    images = np.load(LARGE / "mnist_5k.npz")["X"]
    return search_job("10 neighbours, MNIST, 5,000 in 5,000 x 784", images, images, n_threads)


def cosine(_n_threads: int) -> Job:
    queries, rows = embeddings(4096, 128)
    return Job(
        "the same by cosine",
        lambda: adm.knn(queries, rows, k=10, metric="cosine"),
        {"ours, Euclidean": lambda: adm.knn(queries, rows, k=10)},
        lambda found: f"nearest at {found[0][0, 0]:.4f}",
        {"ours, Euclidean": round(1 / 1.15, 2)},
    )


def manhattan(n_threads: int) -> Job:
    title = "10 neighbours by Manhattan, 1,024 in 100,000 x 128"
    return search_job(title, *embeddings(1024, 128), n_threads, "cityblock")


def choose_k(n_threads: int) -> Job:
    X, candidates = normal(20_000, 32), list(range(1, 31))
    y = np.sin(X[:, 0]) + X[:, 1] + normal(20_000, seed=1)
    grid = GridSearchCV(
        KNeighborsRegressor(n_jobs=n_threads),
        {"n_neighbors": candidates},
        scoring="neg_mean_squared_error",
    )
    return Job(
        "choosing among 30 values of k, 20,000 x 32",
        lambda: adm.KNeighborsRegressorCV(candidates).fit(X, y).n_neighbors_,
        {"GridSearchCV": lambda: grid.fit(X, y).best_params_["n_neighbors"]},
        lambda k: f"k = {k}",
        {"GridSearchCV": 10},
    )


def many_queries(n_queries: int, _n_threads: int) -> Job:
    X, queries = normal(2000, 16), normal(n_queries, 16, seed=1)
    model = adm.KNeighborsRegressor(10).fit(X, X[:, 0])
    return Job(
        f"predicting {n_queries:,} rows from 2,000 x 16",
        lambda: model.predict(queries),
        {},
        lambda predicted: f"result of {predicted.nbytes / 1e6:.0f} MB",
    )


def one_query_a_call(
    shape: tuple[int, int], dtype: type, algorithm: str, target: float, _n_threads: int
) -> Job:
    """Both models are fitted beforehand."""
    rows = normal(*shape, dtype=dtype)
    queries = normal(SINGLE_QUERIES, shape[1], dtype=dtype, seed=1)
    exact = np.stack([np.argsort(cdist(query[None], rows)[0])[:10] for query in queries])
    ours = adm.NearestNeighbors(n_neighbors=10, algorithm=algorithm).fit(rows)
    # For one query, scikit-learn's `n_jobs` would only add the start of a pool.
    theirs = NearestNeighbors(n_neighbors=10, algorithm=algorithm).fit(rows)

    def ask(model: adm.NearestNeighbors | NearestNeighbors) -> np.ndarray:
        return np.concatenate([model.kneighbors(query[None])[1] for query in queries])

    return Job(
        f"{SINGLE_QUERIES} calls of one query in {shape[0]:,} x {shape[1]}, {algorithm}",
        partial(ask, ours),
        {"scikit-learn": partial(ask, theirs)},
        lambda indices: f"{np.mean(indices == exact):.1%} as by brute force",
        {"scikit-learn": target},
    )


def pairwise(n_threads: int) -> Job:
    queries, rows = (
        normal(1024, 128, dtype=np.float32, seed=1),
        normal(20_000, 128, dtype=np.float32),
    )
    exact = cdist(queries[:CHECKED_QUERIES], rows)
    wide = queries.astype(np.float64), rows.astype(np.float64)
    return Job(
        "all distances, 1,024 by 20,000 x 128",
        lambda: adm.pairwise_distances(queries, rows),
        {"torch.cdist": lambda: torch.cdist(*map(torch.from_numpy, (queries, rows))).numpy()},
        lambda found: f"off by at most {np.max(abs(found[:CHECKED_QUERIES] / exact - 1)):.1e}",
        {"torch.cdist": 1.2},
        {"float64 products alone": partial(bare_products, *wide, n_threads)},
    )


JOBS = {
    "knn": partial(knn, 4096, 128, 3),
    "knn-768": partial(knn, 2048, 768, 2.5),
    "knn-768-cosine": partial(knn, 2048, 768, 2.5, metric="cosine"),
    "knn-768-half": partial(knn, 2048, 768, 2.5, dtype="float16"),
    "knn-thousand": partial(knn, 1024, 128, 1.8, k=1000),
    "knn-16": partial(knn, 4096, 16, 1.8),
    "knn-3": three_dimensions,
    "knn-mnist": mnist,
    "knn-cosine": cosine,
    "knn-manhattan": manhattan,
    "knn-one-query": partial(one_query_a_call, (100_000, 128), np.float32, "auto", 2.5),
    "knn-one-query-3": partial(one_query_a_call, (1_000_000, 3), np.float64, "auto", 1),
    "knn-one-query-kd-tree": partial(one_query_a_call, (1_000_000, 3), np.float64, "kd_tree", 1),
    "pairwise": pairwise,
    "knn-choose": choose_k,
    "knn-quarter-million": partial(many_queries, 250_000),
    "knn-million": partial(many_queries, 1_000_000),
}
