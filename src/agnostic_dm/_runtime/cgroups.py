"""The memory that Linux's control groups, such as a container's, leave to this process."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_PROCESS = Path("/proc/self")


def memory_within_caps(ram: float, swap: float) -> float:
    """Return how many bytes of the machine's free `ram` and `swap` this process may take."""
    combined = math.inf
    for group in _groups():
        cache = _file_cache(group)
        # Version 2 caps swap alone, and version 1 its sum with RAM. A missing file is no cap.
        ram = min(ram, _bytes_below_cap(group, "max", "current") + cache)
        swap = min(swap, max(0, _bytes_below_cap(group, "swap.max", "swap.current")))
        ram = min(ram, _bytes_below_cap(group, "limit_in_bytes", "usage_in_bytes") + cache)
        combined = min(
            combined,
            _bytes_below_cap(group, "memsw.limit_in_bytes", "memsw.usage_in_bytes") + cache,
        )
    return max(0, min(ram + swap, combined))


def _groups() -> Iterator[Path]:
    """Yield the folders of this process's memory group and its ancestors, whose caps also apply."""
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
        # A container mounts only its own group, but /proc may still give that group's full path.
        inside = own[kind].relative_to(root) if own[kind].is_relative_to(root) else Path()
        yield from (folder / level for level in (inside, *inside.parents))


def _bytes_below_cap(group: Path, cap: str, usage: str) -> float:
    with suppress(OSError, ValueError):  # Without a cap there is no file, or the word "max".
        most, used = (int((group / f"memory.{name}").read_text()) for name in (cap, usage))
        return most - used
    return math.inf


def _file_cache(group: Path) -> int:
    """Return the bytes of cached files, which count as used but are freed on demand."""
    stat = dict(line.partition(" ")[::2] for line in _lines(group / "memory.stat"))
    # In version 1 only the totals include the groups below.
    names = ("active_file", "inactive_file")
    return sum(int(stat.get(f"total_{name}", stat.get(name, 0))) for name in names)


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text(errors="replace").splitlines()
    except OSError:
        return []
