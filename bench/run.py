"""What one run of the benchmark covers, and where its results go."""

import fnmatch
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.case import Case, bundled_case, read_case, zoo
from bench.public_models import PUBLIC_MODELS, public_case
from bench.report import Table

# The zoo's streaming models, one of each family.
CORE_MODELS = [
    "silero_v6_dynamo",
    "dtln_1",
    "dtln_2",
    "gtcrn",
    "fastenhancer_t",
    "nam_guitar",
    "isaaclab_b2w",
    "g2p_decoder",
    "mlagents_hallway",
]


@dataclass
class Run:
    out: Path
    seconds: float
    full: bool
    peers: bool
    patterns: list[str]
    streams: list[int]
    seed: int
    suite: str = ""
    failed: bool = False

    def table(self, title: str, columns: list[str], part: str = "") -> Table:
        """A suite with several tables names the `part` that each is."""
        name = f"{self.suite}_{part}" if part else self.suite
        return Table(self.out / f"{name}.json", title, columns)

    def fail(self, table: Table, message: str) -> None:
        self.failed = True
        table.note(f"FAILED: {message}")

    def wants(self, name: str) -> bool:
        return not self.patterns or any(fnmatch.fnmatch(name, each) for each in self.patterns)

    def counts(self, default: list[int]) -> list[int]:
        return sorted(self.streams) or default

    def core_names(self) -> list[str]:
        return CORE_MODELS if zoo() else ["vad"]

    def zoo_names(self) -> list[str]:
        if self.full or self.patterns or not zoo():
            return [*zoo(), "vad"]
        return ["silero_v6", *CORE_MODELS]

    def cases(self, names: list[str]) -> Iterator[Case]:
        return map(find_case, filter(self.wants, names))


def find_case(name: str) -> Case:
    if name == "vad":
        return bundled_case()
    return public_case(name) if name in PUBLIC_MODELS else read_case(zoo()[name])
