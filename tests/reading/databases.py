"""Running an expression on a table as pandas or Polars writes it."""

import sqlite3
from contextlib import closing

import pandas as pd

from ..optional import duckdb, pl


def in_sqlite(expression, table):
    if isinstance(table, pl.DataFrame):
        table = pd.DataFrame(table.to_dict(as_series=False), dtype=object)
    with closing(sqlite3.connect(":memory:")) as database:
        table.to_sql("t", database, index=False)
        return [found for (found,) in database.execute(f"SELECT {expression} FROM t")]


def in_duckdb(expression, table):
    with duckdb.cursor() as database:
        database.register("frame", table)
        database.execute("CREATE TEMPORARY TABLE t AS SELECT * FROM frame")
        return [found for (found,) in database.execute(f"SELECT {expression} FROM t").fetchall()]


def in_polars(expression, table):
    table = table if isinstance(table, pl.DataFrame) else pl.from_pandas(table)
    return table.sql(f"SELECT {expression} AS found FROM self")["found"].to_list()


DATABASES = (in_sqlite, in_duckdb, in_polars)
