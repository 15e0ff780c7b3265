"""Figures with their targets, kept between runs and shown as a table."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Result:
    """One figure. A target bounds `ours / theirs`, or `ours` itself where there is no `theirs`."""

    case: str
    records: int
    ours: float
    theirs: float | None = None
    against: str = "drain"
    unit: str = "s"
    at_most: float | None = None
    faster: float | None = None

    @property
    def ratio(self) -> float:
        return self.ours if self.theirs is None else self.ours / self.theirs

    @property
    def met(self) -> bool | None:
        bound = 1 / self.faster if self.faster else self.at_most
        return None if bound is None else self.ratio <= bound

    def cells(self) -> list[str]:
        verdict = {True: "yes", False: "**no**", None: ""}[self.met]
        comparison = ["", "", "" if self.at_most is None else f"≤ {self.at_most:g} {self.unit}"]
        if self.theirs is not None:
            other = f"{self.against}: {self._amount(self.theirs)}"
            if self.faster:
                factor = _digits(max(self.ratio, 1 / self.ratio))
                direction = "better" if self.ratio <= 1 else "worse"
                comparison = [other, f"{factor}x {direction}", f"≥ {self.faster:g}x better"]
            else:
                target = "" if self.at_most is None else f"≤ {self.at_most:g}x"
                comparison = [other, f"{self.ratio:.2f}x", target]
        return [self.case, f"{self.records:,}", self._amount(self.ours), *comparison, verdict]

    def _amount(self, value: float) -> str:
        if self.unit == "s" and value < 1:
            return f"{_digits(value * 1000)} ms"
        return f"{_digits(value)} {self.unit}"


def _digits(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:,.0f}"


def table(results: list[Result]) -> str:
    """Markdown that also lines up in a terminal."""
    header = ["Case", "Records", "Aeroflight", "Against", "Ratio", "Target", "Met"]
    rows = [header, *(result.cells() for result in results)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def save(path: Path, results: list[Result]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps([dataclasses.asdict(result) for result in results], indent=1))


def load(path: Path) -> list[Result]:
    return [Result(**fields) for fields in json.loads(path.read_text())]


def flat_memory(work: str, records: int, at_a_tenth: float, peak: float) -> Result:
    """Peak memory against that for a tenth of the rows. A quarter more is allowed as noise."""
    case = f"{work}, peak memory"
    return Result(case, records, peak, at_a_tenth, "a tenth of the rows", "MB", at_most=1.25)
