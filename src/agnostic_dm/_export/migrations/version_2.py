"""Upgrading a record of format version 2, by giving each field of version 3 its default."""

from typing import Any


def upgrade(record: dict[str, Any]) -> dict[str, Any]:
    record = record | {"version": 3, "schema": upgrade_schema(record["schema"])}
    if "combination" in record:
        record["combination"] = record["combination"] | {"cycle": 1}
        record["trees"] = upgrade_trees(record["trees"], len(record["schema"]["columns"]))
    new: dict[str, Any] = {
        "plane": {"is_positive": False, "penalty": None, "interactions": ()},
        "reference set": {"embedding": None},
    }
    return record | new.get(record["kind"], {})


def upgrade_trees(trees: dict[str, Any], n_features: int) -> dict[str, Any]:
    return trees | {"variances": trees["impurity"][:0], "n_features": n_features}


def upgrade_column(column: dict[str, Any]) -> dict[str, Any]:
    return column | {"is_float32": False, "may_be_null": True}


def upgrade_schema(schema: dict[str, Any]) -> dict[str, Any]:
    return schema | {"columns": list(map(upgrade_column, schema["columns"]))}
