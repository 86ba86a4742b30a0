"""One connection to each database, with settings that make careless SQL go wrong.

`ci/databases` starts PostgreSQL and MariaDB, and `ci/spark` asks for Spark. Once they have set the
environment variables, a missing server or client is a failure.
"""

import datetime as dt
import os
import sqlite3
import tempfile
from importlib import import_module

import pandas as pd
import pytest

from ..optional import duckdb


def _setting(variable, script):
    return os.environ.get(variable) or pytest.skip(f"needs the database that {script} starts")


def kind_of(column):
    """A key of `Database.types`."""
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return "zoned"
    kinds = {"b": "bool", "i": "int", "f": f"f{getattr(column.dtype, 'itemsize', 8)}", "M": "time"}
    is_days = type(next(iter(column.dropna()), None)) is dt.date
    return "day" if is_days else kinds.get(column.dtype.kind, "text")


KINDS = ("bool", "int", "f4", "f8", "day", "time", "zoned", "text")


class Database:
    quote, placeholder = '"', "?"

    def select(self, expression, table, **kinds):
        """Store `table` with its durations in seconds, and evaluate `expression` on each row."""
        table = table.apply(lambda c: c.dt.total_seconds() if c.dtype.kind == "m" else c)
        types = dict(zip(KINDS, self.types, strict=True))
        columns = [
            f"{self.quote}{name.replace(self.quote, 2 * self.quote)}{self.quote} "
            + kinds.get(name, types[kind_of(column)])
            for name, column in table.items()
        ]
        cells = table.astype(object).where(table.notna(), None).to_numpy().tolist()
        rows = [[number, *map(self.stored, row)] for number, row in enumerate(cells)]
        self.store(", ".join(["row_order INTEGER", *columns]), rows)
        return [row[0] for row in self.fetch(f"SELECT {expression} FROM t ORDER BY row_order")]

    def stored(self, value):
        return value.to_pydatetime() if isinstance(value, pd.Timestamp) else value

    def store(self, columns, rows):
        self.cursor.execute("DROP TABLE IF EXISTS t")
        self.cursor.execute(f"CREATE TEMPORARY TABLE t ({columns})")
        places = ", ".join([self.placeholder] * len(rows[0]))
        self.cursor.executemany(f"INSERT INTO t VALUES ({places})", rows)

    def fetch(self, query):
        self.cursor.execute(query)
        return self.cursor.fetchall()

    def close(self):
        self.connection.close()


class SQLite(Database):
    dialect, error = "sqlite", sqlite3.Error
    types = ("INTEGER", "INTEGER", "REAL", "REAL", "DATE", "TIMESTAMP", "TIMESTAMP")
    types += ("TEXT COLLATE NOCASE",)

    def __init__(self):
        self.connection = sqlite3.connect(":memory:")
        self.cursor = self.connection.cursor()

    def stored(self, value):
        return str(value) if isinstance(value, dt.date) else value  # with its offset from UTC


class DuckDB(Database):
    dialect = "duckdb"
    types = ("BOOLEAN", "BIGINT", "FLOAT", "DOUBLE", "DATE", "TIMESTAMP", "TIMESTAMPTZ")
    types += ("VARCHAR COLLATE NOCASE.NOACCENT",)

    def __init__(self):
        self.connection = self.cursor = duckdb.connect(config={"threads": 1})
        self.cursor.execute("SET TimeZone = 'America/New_York'")
        self.error = duckdb.Error

    def store(self, columns, rows):
        self.cursor.execute(f"CREATE OR REPLACE TABLE t ({columns})")
        places = ", ".join(["UNNEST(?)"] * len(rows[0]))  # One statement for each row is slow.
        self.cursor.execute(
            f"INSERT INTO t SELECT {places}", list(map(list, zip(*rows, strict=True)))
        )


class Postgres(Database):
    dialect, placeholder = "postgres", "%s"
    types = ("BOOLEAN", "BIGINT", "REAL", "FLOAT8", "DATE", "TIMESTAMP", "TIMESTAMPTZ", "TEXT")

    def __init__(self):
        port = _setting("POSTGRES_TEST_PORT", "ci/databases")
        psycopg = import_module("psycopg")
        self.connection = psycopg.connect(
            host="127.0.0.1", port=port, user="postgres", autocommit=True, prepare_threshold=None
        )
        self.cursor, self.error = self.connection.cursor(), psycopg.Error
        self.cursor.execute("SET DateStyle = 'SQL, DMY'; SET TimeZone = 'America/New_York'")
        self.cursor.execute("SET standard_conforming_strings = off")


class MariaDB(Database):
    dialect, quote, placeholder = "mysql", "`", "%s"
    types = ("BOOLEAN", "BIGINT", "FLOAT", "DOUBLE", "DATE", "DATETIME(6)", "DATETIME(6)", "TEXT")

    def __init__(self):
        port = int(_setting("MARIADB_TEST_PORT", "ci/databases"))
        pymysql = import_module("pymysql")
        self.connection = pymysql.connect(host="127.0.0.1", port=port, user="root")
        self.cursor, self.error = self.connection.cursor(), pymysql.Error
        self.cursor.execute("CREATE DATABASE IF NOT EXISTS scoring CHARACTER SET utf8mb4")
        self.cursor.execute("USE scoring")
        self.cursor.execute("SET time_zone = '+00:00'")

    def stored(self, value):
        return super().stored(value.tz_convert(None) if getattr(value, "tz", None) else value)


class Spark(Database):
    dialect, quote = "spark", "`"
    types = ("BOOLEAN", "BIGINT", "FLOAT", "DOUBLE", "DATE", "TIMESTAMP_NTZ", "TIMESTAMP")
    types += ("STRING COLLATE UTF8_LCASE",)

    def __init__(self):
        _setting("TEST_SPARK", "ci/spark")
        self.folder = tempfile.TemporaryDirectory()
        settings = {
            "spark.master": "local[1]",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.host": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.sql.session.timeZone": "America/New_York",
            "spark.sql.shuffle.partitions": "1",
            "spark.sql.warehouse.dir": self.folder.name,
        }
        builder = import_module("pyspark.sql").SparkSession.builder
        self.session = builder.config(map=settings).getOrCreate()
        self.error = import_module("pyspark.errors").PySparkException

    def store(self, columns, rows):
        self.session.createDataFrame(rows, columns).createOrReplaceTempView("t")

    def fetch(self, query):
        return self.session.sql(query).collect()

    def close(self):
        self.session.stop()
        self.folder.cleanup()


DATABASES = (SQLite, DuckDB, Postgres, MariaDB, Spark)
