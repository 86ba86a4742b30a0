"""The report, in Markdown. It is written anew after every result, so it is always whole."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from .cases import PLAIN_TORCH, Case, Result, agreement
from .jobs import JOBS
from .suite import SuiteResult

_MOST_FAILURES_SHOWN = 30
# A smaller gain may be the noise between two processes.
_LEAST_SPEED_UP = 1.05


@dataclass
class Report:
    path: Path
    machine: str
    is_rehearsal: bool
    results: dict[Case, Result] = field(default_factory=dict)
    suites: list[SuiteResult] = field(default_factory=list)

    def add(self, result: Result) -> None:
        self.results[result.case] = result
        if result.case.is_timed:
            self._compare_answers(result.case.job)
        self.write()

    def write(self) -> None:
        parts = ([f"# GPU report\n\n{self.machine}"], self._smoke_tests(), self._timings())
        lines = [line for part in (*parts, self._tests(), self._kernels()) for line in part]
        draft = self.path.with_suffix(".draft")
        draft.write_text("\n".join(lines) + "\n", encoding="utf-8")
        draft.replace(self.path)

    @property
    def has_passed(self) -> bool:
        """Whether nothing was wrong, and every smoke test finished. A rehearsal must finish all."""
        must_finish = [r for r in self.results.values() if self.is_rehearsal or not r.case.is_timed]
        must_finish += self.suites if self.is_rehearsal else []
        return not (
            any(map(_is_wrong, self.results.values()))
            or any(suite.failures for suite in self.suites)
            or any(part.is_late for part in must_finish)
        )

    def _timed(self, job: str) -> dict[str, Result]:
        """The job's timings so far, by engine."""
        return {c.engine: r for c, r in self.results.items() if c.is_timed and c.job == job}

    def _compare_answers(self, job: str) -> None:
        """The Numba engine's answer is the reference, or failing that the portable engine's."""
        answered = {name: r for name, r in self._timed(job).items() if r.answer is not None}
        if reference := answered.get("numba", answered.get("portable")):
            for result in answered.values():
                if result is not reference:
                    result.agreement = agreement(job, result.answer, reference.answer)

    def _smoke_tests(self) -> Iterator[str]:
        rows = [(*c[:3], _verdict(r)) for c, r in self.results.items() if not c.is_timed]
        yield "\n## Smoke tests\n\nEach answer is compared with NumPy's on the portable engine.\n"
        yield from _table(("job", "library", "engine", "answer"), sorted(rows))

    def _timings(self) -> Iterator[str]:
        rows = []
        for name, job in JOBS.items():
            title = name if self.is_rehearsal else job.title.format(job.size)
            for engine, result in self._timed(name).items():
                times = map(_seconds, (result.first_seconds, result.seconds))
                rows.append((title, engine, *times, _verdict(result)))
        yield "\n## Timings\n\nThe data is float32, and is on the device before the clock starts."
        yield "The Numba engine runs on the host, with all of its cores.\n"
        yield from _table(("job", "engine", "first call, s", "later calls, s", "answer"), rows)

    def _tests(self) -> Iterator[str]:
        rows = [
            (s.backend, s.counts["PASSED"], len(s.failures), s.counts["SKIPPED"], not s.is_late)
            for s in self.suites
        ]
        yield "\n## Tests\n"
        yield from _table(("back end", "passed", "failed", "skipped", "finished"), rows)
        for suite in self.suites:
            for failure in suite.failures[:_MOST_FAILURES_SHOWN]:
                yield f"\nFailed on {suite.backend}: `{failure}`"

    def _wrong_families(self) -> set[str]:
        """One wrong answer on Triton, or one failed test, casts doubt on a family's kernels."""
        wrong = [c for c, r in self.results.items() if c.engine == "triton" and _is_wrong(r)]
        tests = [test for suite in self.suites for test in suite.failures if "triton" in test]
        return {JOBS[case.job].family for case in wrong} | {
            next((family for family in ("linear", "neighbors") if family in test), "trees")
            for test in tests
        }

    def _speed_ups(self) -> dict[str, dict[str, float]]:
        """For each kernel, its speed-up in each job that launched it and whose answer was right."""
        found: dict[str, dict[str, float]] = {}
        for job in JOBS:
            tuned, portable = (self._timed(job).get(name) for name in ("triton", "portable"))
            if tuned and portable and tuned.seconds and portable.seconds and tuned.agreement == 1:
                for kernel in tuned.kernels:
                    found.setdefault(kernel, {})[job] = portable.seconds / tuned.seconds
        return found

    def _kernels(self) -> Iterator[str]:
        rows, taken, wrong_families = [], [], self._wrong_families()
        for kernel, by_job in self._speed_ups().items():
            is_right = all(JOBS[job].family not in wrong_families for job in by_job)
            ratios = ", ".join(f"{ratio:.2f} in {job}" for job, ratio in by_job.items())
            rows.append((f"`{kernel}`", is_right, ratios))
            if is_right and min(by_job.values()) >= _LEAST_SPEED_UP:
                taken.append(f"`{kernel}`")
        yield "\n## Kernels\n\nThe kernels that one job launches share its speed-up.\n"
        yield from _table(("kernel", "right", "times as fast as array code"), rows)
        names = ", ".join(taken) or "none"
        if self.is_rehearsal:
            names = "none, since this was a rehearsal"
        yield f'\nRight, and faster in every job, so that `"auto"` may take them: {names}.'


def _is_wrong(result: Result) -> bool:
    """Plain torch is a peer. It need not be exact, and its failure is not ours."""
    differs = result.agreement is not None and result.agreement < 1
    return result.case.engine != PLAIN_TORCH and (differs or result.failure is not None)


def _verdict(result: Result) -> str:
    if result.failure:
        return f"FAILED: {' '.join(result.failure.replace('|', '/').split())[:200]}"
    if result.agreement is not None and result.agreement < 1:
        return f"{'WRONG: ' * _is_wrong(result)}{result.agreement:.2%} of the values agree"
    notes = ["right"] * (result.agreement == 1) + ["OUT OF TIME"] * result.is_late
    return ", ".join(notes) or "the reference"


def _seconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds:.3g}"


def _table(header: tuple[str, ...], rows: Iterable[tuple[object, ...]]) -> Iterator[str]:
    for row in header, ("---",) * len(header), *rows:
        cells = (("no", "yes")[cell] if isinstance(cell, bool) else str(cell) for cell in row)
        yield f"| {' | '.join(cells)} |"
