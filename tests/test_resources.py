"""What belongs to the process: forks, a container's memory, and the files that `save` meets."""

import os
import stat
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import agnostic_dm as adm
from agnostic_dm._arrays import HOST, devices as memory
from agnostic_dm._runtime import cgroups

pytestmark = pytest.mark.long

posix = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs forks, pipes and links")
GB = 10**9

# Each case has a process of its own. An alarm ends a child that hangs.
FORKING = """
import os, signal, sys, threading
import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits
import agnostic_dm as adm
from agnostic_dm._runtime import threads

X = np.random.default_rng(0).normal(size=(50, 3))
threadpool_limits(2, "blas")
inside, go_on = threading.Event(), threading.Event()

def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

def work():
    adm.knn(X, k=2)
    adm.lstsq(X, X[:, 0])

def pause():
    inside.set()
    go_on.wait()

def fork_beside(target, in_child=work):
    before = blas_threads()
    other = threading.Thread(target=target)
    other.start()
    inside.wait()
    # This runs first, and the other thread gets no turn unless the fork waits for it.
    os.register_at_fork(before=go_on.set)
    sys.setswitchinterval(100)
    if (child := os.fork()) == 0:
        signal.alarm(60)
        is_restored = blas_threads() == before
        in_child()
        os._exit(0 if is_restored and blas_threads() == before else 1)
    other.join()
    work()
    assert blas_threads() == before
    assert os.waitpid(child, 0)[1] == 0
"""
FORKS = {
    "holding the limit": """
        def target():
            with threads.serial_blas():
                pause()
        fork_beside(target)
    """,
    "setting the limit": """
        pools = threads._thread_pools
        threads._thread_pools = lambda: pause() or pools()
        fork_beside(work)
    """,
    "importing an engine": """
        name = "agnostic_dm._engines.portable.linear"
        class Finder:
            def find_spec(self, sought, *_):
                if sought == name:
                    pause()
        sys.meta_path.insert(0, Finder())
        fork_beside(work) if name not in sys.modules else sys.exit("imported already")
    """,
    "loading a kernel": """
        from agnostic_dm._engines.numba.compiler import global_compiler_lock, numba
        def target():
            with global_compiler_lock:
                pause()
        fork_beside(target, numba.njit(lambda: 1))
    """,
    "drawing a bar": """
        from tqdm.auto import tqdm
        def target():
            adm.knn(X, k=2, verbose=True)
            with tqdm.get_lock():
                pause()
        fork_beside(target, lambda: adm.knn(X, k=2, verbose=True))
    """,
    "itself holding the limit": """
        before = blas_threads()
        with threads.serial_blas():
            child = os.fork()
            assert blas_threads() <= {1}
        assert blas_threads() == before
        assert child == 0 or os.waitpid(child, 0)[1] == 0
    """,
}


@posix
@pytest.mark.parametrize("case", FORKS)
def test_a_fork_beside_another_thread(case):
    subprocess.run([sys.executable, "-c", FORKING + textwrap.dedent(FORKS[case])], check=True)


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Lays out a process's control groups as files."""
    monkeypatch.setattr(cgroups, "_PROCESS", tmp_path)

    def lay_out(version, files, group="/pod/job", root="/"):
        kind = "cgroup2 cgroup2 rw" if version == 2 else "cgroup cgroup rw,memory"
        folder = str(tmp_path / "the groups").replace(" ", "\\040")
        mounts = [
            "1 0 0:1 / /cpu rw - cgroup cgroup rw,cpu",
            f"2 0 0:2 {root} {folder} rw - {kind}",
        ]
        (tmp_path / "mountinfo").write_text("\n".join(mounts))
        (tmp_path / "cgroup").write_text(f"5:cpu:/\n{'0:' if version == 2 else '4:memory'}:{group}")
        for name, content in files.items():
            path = tmp_path / "the groups" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.with_name(f"memory.{path.name}").write_text(f"{content}\n")

    return lay_out


V2 = {"max": 40, "current": 35, "stat": "file 30\nshmem 18\nactive_file 4\ninactive_file 8"}
V1 = {
    "limit_in_bytes": 40,
    "usage_in_bytes": 35,
    "stat": "inactive_file 1\ntotal_active_file 4\ntotal_inactive_file 8",
}


@pytest.mark.parametrize(("version", "files"), [(1, V1), (2, V2)])
@pytest.mark.parametrize(
    ("folder", "group", "root"),
    [
        ("pod/job/", "/pod/job", "/"),
        ("pod/", "/pod/job", "/"),
        ("", "/", "/"),
        ("", "/pod/job", "/pod/job"),
        ("", "/elsewhere", "/pod/job"),
    ],
)
def test_a_cap_counts_and_file_cache_is_free(container, version, files, folder, group, root):
    container(version, {folder + name: value for name, value in files.items()}, group, root)
    assert cgroups.memory_within_caps(100, 0) == 17
    assert cgroups.memory_within_caps(10, 0) == 10


@pytest.mark.parametrize(
    ("version", "files", "expected"),
    [
        (2, V2, 67),
        (2, V2 | {"swap.max": 5, "swap.current": 2}, 20),
        (2, V2 | {"max": "max", "swap.max": "max", "swap.current": 0}, 150),
        (1, V1 | {"memsw.limit_in_bytes": 45, "memsw.usage_in_bytes": 37}, 20),
        (1, V1 | {"limit_in_bytes": 2**63 - 4096}, 150),
        (2, {}, 150),
    ],
)
def test_swap_and_groups_without_a_cap(container, version, files, expected):
    container(version, files)
    assert cgroups.memory_within_caps(100, 50) == expected


def test_a_result_beyond_the_cap_is_refused(container, monkeypatch):
    monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: SimpleNamespace(available=99 * GB))
    monkeypatch.setattr(memory.psutil, "swap_memory", lambda: SimpleNamespace(free=0))
    memory.require_memory(HOST, 2 * GB, "this", "Ask for less")  # as on a system without groups
    container(2, {"max": 2 * GB, "current": GB})
    with pytest.raises(MemoryError, match=r"3\.2 GB.*1\.0 GB free"):
        adm.pairwise_distances(np.zeros((20_000, 1)))


@pytest.fixture
def model():
    return adm.KNeighborsRegressor(1).fit([[0.0], [1.0]], [3.0, 5.0])


@posix
@pytest.mark.parametrize("name", ["pipe", "link"])
def test_save_writes_to_a_named_pipe(model, tmp_path, name):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        adm.save(model, tmp_path / name)  # It is smaller than a pipe's buffer.
        (tmp_path / "copy").write_bytes(reader.read())
    assert (tmp_path / name).is_fifo()
    assert adm.load(tmp_path / "copy").predict([[1.0]]) == 5


@posix
def test_save_writes_to_a_device(model):
    screen, terminal = os.openpty()
    path = Path(os.ttyname(terminal))
    with ThreadPoolExecutor(1) as pool, open(screen, "rb") as shown:
        reading = pool.submit(shown.read, 100)
        with open(terminal, "wb"):
            adm.save(model, path)
            assert b"__metadata__" in reading.result()
            assert path.is_char_device()


@posix
def test_save_keeps_links_permissions_and_owners(model, tmp_path):
    file, link = tmp_path / "file", tmp_path / "link"
    file.touch()
    file.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(file, 12, 34)
    before = file.stat()
    link.symlink_to("file")
    adm.save(model, link)
    after = file.stat()
    assert link.is_symlink()
    assert stat.S_IMODE(after.st_mode) == 0o640
    assert (after.st_uid, after.st_gid) == (before.st_uid, before.st_gid)
    assert adm.load(file).predict([[1.0]]) == 5


@posix
def test_save_refuses_a_folder_and_a_circle_of_links(model, tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "circle").symlink_to("circle")
    for name in "folder", "circle":
        with pytest.raises(OSError, match=name):
            adm.save(model, tmp_path / name)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["circle", "folder"]
