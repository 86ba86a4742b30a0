"""From a folder of Parquet files to a folder of predictions, on a cluster of two local workers."""

import tempfile
from pathlib import Path

import dask.dataframe as dd
import pandas as pd
from distributed import Client, LocalCluster
from sklearn.datasets import make_friedman1

import agnostic_dm as adm

INPUTS = list("abcde")


def write_files(folder: Path) -> None:
    folder.mkdir()
    for part in range(4):
        X, y = make_friedman1(500, len(INPUTS), noise=1.0, random_state=part)
        pd.DataFrame(X, columns=INPUTS).assign(y=y).to_parquet(folder / f"{part}.parquet")


def main(folder: Path) -> None:
    write_files(folder / "table")
    frame = dd.read_parquet(folder / "table")
    # Without `optimize`, Dask can merge small files after it has counted their rows.
    X, y = (frame[columns].optimize().to_dask_array(lengths=True) for columns in (INPUTS, "y"))
    train, test = slice(0, 1500), slice(1500, None)

    forest = adm.RandomForestRegressor(10, random_state=0)
    for model in (adm.LinearRegression(), adm.KNeighborsRegressor(), forest):
        error = (model.fit(X[train], y[train]).predict(X[test]) - y[test]) ** 2
        print(f"{type(model).__name__}: squared error {error.mean().compute():.2f}")

    dd.from_dask_array(forest.predict(X), columns="predicted").to_frame().to_parquet(folder / "out")
    print(pd.read_parquet(folder / "out").head())


if __name__ == "__main__":  # Worker processes import this file.
    with (
        # Dask's annotation leaves out None, which turns the dashboard off.
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster,  # pyright: ignore[reportArgumentType]
        Client(cluster),
        tempfile.TemporaryDirectory() as scratch,
    ):
        main(Path(scratch))
