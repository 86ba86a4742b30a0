"""A table with every kind of column, awkward names and nulls."""

import numpy as np
import pandas as pd

SIZES = ["small", "it's mid", "large", "huge"]
TOWNS = ["O'Hare", 'the "Loop"', "a and b", "x\\y", "$5$", "<b>&amp;", "two\nlines", "_", "Zürich"]


def awkward_table(seed, n_rows=300, *, unseen=False):
    rng = np.random.default_rng(seed)
    stamps = pd.Series(
        pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 40, n_rows), "h")
    )
    sizes, towns = SIZES + ["vast"] * unseen, TOWNS + ["Nowhere"] * unseen
    days = pd.Series(pd.Timestamp("2024-02-25") + pd.to_timedelta(rng.integers(0, 9, n_rows), "D"))
    if unseen:  # finer times than the training rows have
        days += pd.to_timedelta(rng.integers(0, 4, n_rows) * 6, "h")
        stamps += pd.to_timedelta(rng.integers(0, 4, n_rows) * 250, "ms")
    table = pd.DataFrame(
        {
            'the "width" (cm)': rng.normal(size=n_rows).round(2),
            "it's": pd.array(2**60 + 100 * rng.integers(0, 30, n_rows), "Int64"),
            "and": rng.choice(towns, n_rows),
            "size": pd.Categorical(rng.choice(sizes, n_rows), sizes, ordered=True),
            "flag": pd.array(rng.random(n_rows) < 0.5, "boolean"),
            "day": days,
            "zoned": stamps.dt.tz_localize("Asia/Kolkata"),
            "wait": pd.to_timedelta(rng.integers(-20, 20, n_rows) * 500, "ms"),
        }
    )
    return table.mask(rng.random(table.shape) < 0.12), rng.choice(["it's", "no", "yes"], n_rows)
