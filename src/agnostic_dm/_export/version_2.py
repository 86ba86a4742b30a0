"""From a record of format version 2 to one of version 3."""

from typing import Any


def upgrade(record: dict[str, Any]) -> dict[str, Any]:
    record = record | {"version": 3}
    if "combination" in record:
        record["combination"] = record["combination"] | {"cycle": 1}
    return record
