"""The memory that Linux's control groups, such as a container's, leave to this process."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_PROCESS = Path("/proc/self")


def memory_within_caps(ram: float, swap: float) -> float:
    """How much of the machine's free `ram` and `swap` this process may take, in bytes."""
    both = math.inf
    for group in _groups():
        cache = _file_cache(group)
        # Version 2 caps swap alone, and version 1 its sum with RAM. A group has one's files.
        ram = min(ram, _room(group, "max", "current") + cache)
        swap = min(swap, max(0, _room(group, "swap.max", "swap.current")))
        ram = min(ram, _room(group, "limit_in_bytes", "usage_in_bytes") + cache)
        both = min(both, _room(group, "memsw.limit_in_bytes", "memsw.usage_in_bytes") + cache)
    return max(0, min(ram + swap, both))


def _groups() -> Iterator[Path]:
    """The folders of this process's memory group and of those above it, whose caps hold too."""
    own = {}
    for line in _lines(_PROCESS / "cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in _lines(_PROCESS / "mountinfo"):
        mount, _, source = line.partition(" - ")
        kind = source.partition(" ")[0]
        options = source.rpartition(" ")[2].split(",")
        if kind not in own or (kind == "cgroup" and "memory" not in options):
            continue
        root, folder = (Path(field.replace("\\040", " ")) for field in mount.split()[3:5])
        # A container's mount starts at its own group, whose full path it may still be told.
        inside = own[kind].relative_to(root) if own[kind].is_relative_to(root) else Path()
        yield from (folder / level for level in (inside, *inside.parents))


def _room(group: Path, cap: str, usage: str) -> float:
    with suppress(OSError, ValueError):  # Without a cap there is no file, or the word "max".
        most, used = (int((group / f"memory.{name}").read_text()) for name in (cap, usage))
        return most - used
    return math.inf


def _file_cache(group: Path) -> int:
    """It counts as used, but the kernel gives it up before it runs out."""
    stat = dict(line.partition(" ")[::2] for line in _lines(group / "memory.stat"))
    # In version 1 only the totals include the groups below.
    names = ("active_file", "inactive_file")
    return sum(int(stat.get(f"total_{name}", stat.get(name, 0))) for name in names)


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text(errors="replace").splitlines()
    except OSError:
        return []
