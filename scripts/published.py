"""Looking up the published tables by the names that the docs use, and writing Markdown tables."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from mudabench.analysis.ranking.boards import Board, build_boards
from mudabench.analysis.ranking.row_names import matching_rows, one_row
from mudabench.analysis.ranking.rows import Row
from mudabench.analysis.significance.contrasts import Contrast, contrast
from mudabench.analysis.significance.statistics import Sample, Scores
from mudabench.core.names import BASELINE, CONTROLS, RuleName
from mudabench.store.results import Results

NOT_RUN = "Not yet run"
SOURCE_ONLY = "source-combine/source-only"
UNADAPTED = (BASELINE, "logistic", "forest", "nearest-neighbor")
_A1 = "resnet50.a1_in1k"
_TV = "resnet50.tv_in1k"
_RESNET18 = "resnet18.tv_in1k"
_DINO = "vit_small_patch14_dinov2.lvd142m"


class Key(NamedTuple):
    """What tells one published table from the others."""

    dataset: str
    backbone: str
    track: str = "frozen"
    shift: str = "none"
    label_shift: str = "none"
    corrected: bool = False
    unknown: str = "none"


class DocsTable(NamedTuple):
    suite: str | None  # the part of its suite's name after `leaderboard-`
    key: Key


# The names that the docs use. A few differ from those on the page, which are in results/leaderboard.toml.
OFFICE_A1 = "Office-31 a1"
OFFICE_TV = "Office-31 tv"
OFFICE_DINO = "Office-31 DINOv2"
OFFICE_OVERLAP = "Office-31 a1 Overlap"
OFFICE_DISJOINT = "Office-31 a1 Disjoint"
OFFICE_PIXELS = "Office-31 pixels"
OFFICE_FULL = "Office-31 fine-tuned"
PACS = "PACS"
PACS_TAIL = "PACS tail"
PACS_HALF = "PACS half"
PACS_DISJOINT = "PACS Disjoint"
PACS_CORRECTED = "PACS tail corrected"
SKETCH = "PACS fine-tuned"
AMAZON = "Amazon reviews"
DIGITS = "digits-mini"
DIGITS_TAIL = "digits-mini tail"
DIGITS4 = "digits4"
PACS_DRAWS = (PACS_TAIL, "PACS tail:1", "PACS tail:2")
OFFICE_UNKNOWN = "Office-31 unknown"
HEART = "heart"
GAS = "gas-drift"
TABLES = {
    OFFICE_A1: DocsTable("office31-a1", Key("office31", _A1)),
    OFFICE_OVERLAP: DocsTable("office31-a1-overlap", Key("office31", _A1, shift="overlap")),
    OFFICE_DISJOINT: DocsTable("office31-a1-disjoint", Key("office31", _A1, shift="disjoint")),
    OFFICE_TV: DocsTable("office31-tv", Key("office31", _TV)),
    OFFICE_DINO: DocsTable("office31-dinov2", Key("office31", _DINO)),
    OFFICE_UNKNOWN: DocsTable("office31-unknown", Key("office31", _DINO, unknown="11")),
    OFFICE_PIXELS: DocsTable("office31-sframe", Key("office31", "pixels")),
    OFFICE_FULL: DocsTable("office31-full", Key("office31", _TV, track="full")),
    PACS: DocsTable("pacs", Key("pacs", _RESNET18)),
    PACS_TAIL: DocsTable("pacs-tail", Key("pacs", _RESNET18, label_shift="tail")),
    PACS_DRAWS[1]: DocsTable("pacs-tail-1", Key("pacs", _RESNET18, label_shift="tail:1")),
    PACS_DRAWS[2]: DocsTable("pacs-tail-2", Key("pacs", _RESNET18, label_shift="tail:2")),
    PACS_HALF: DocsTable("pacs-half", Key("pacs", _RESNET18, label_shift="half")),
    PACS_DISJOINT: DocsTable("pacs-disjoint", Key("pacs", _RESNET18, shift="disjoint")),
    PACS_CORRECTED: DocsTable("pacs-tail-corrected", Key("pacs", _RESNET18, label_shift="tail", corrected=True)),
    SKETCH: DocsTable("pacs-sketch-full", Key("pacs", _RESNET18, track="full")),
    AMAZON: DocsTable("amazon-reviews", Key("amazon-reviews", "none")),
    HEART: DocsTable("heart", Key("heart", "none")),
    GAS: DocsTable("gas-drift", Key("gas-drift", "none")),
    DIGITS: DocsTable("digits-mini", Key("digits-mini", "cnn-mini", track="full")),
    DIGITS_TAIL: DocsTable("digits-mini-tail", Key("digits-mini", "cnn-mini", track="full", label_shift="tail")),
    DIGITS4: DocsTable(None, Key("digits4", "cnn-mini", track="full")),
}


def key_of(board: Board) -> Key:
    spec = board.spec
    conditions = spec.shift, spec.label_shift, spec.recipe.reweight, spec.unknown
    return Key(board.description.dataset, spec.backbone, spec.track, *conditions)


class Published:
    """The published boards, whose rows and tests are looked up by the names in `TABLES`."""

    def __init__(self, results: Results) -> None:
        self._results = results
        # The largest board with each key wins, so that a contributed run with another budget does not take its place.
        boards = sorted(build_boards(results.runs), key=lambda board: len(board.runs))
        self.by_key = {key_of(board): board for board in boards}

    @cached_property
    def by_class(self) -> "Published":
        """Return the same runs, scored by the mean accuracy over classes."""
        return Published(self._results.scored_by("class-mean"))

    def board(self, table: str) -> Board:
        return self.by_key[TABLES[table].key]

    def has(self, table: str, *names: str) -> bool:
        """Return whether the table is published, with all of these rows finished."""
        board = self.by_key.get(TABLES[table].key)
        finished = [row for row in board.rows if row.common_seeds(board.tasks, "last")] if board else []
        return bool(finished) and all(matching_rows(name, finished) for name in names)

    def row(self, table: str, name: str) -> Row:
        return one_row(name, self.board(table))

    def average(self, table: str, name: str, rule: RuleName = "last") -> Sample:
        found = self.row(table, name).average(self.board(table).tasks, rule)
        assert found is not None, f"{name} has not finished {table}"
        return found

    def scores(self, table: str, name: str) -> Scores:
        return self.row(table, name).scores(self.board(table).tasks, "last")

    def contrast(self, table: str, name: str, against: str, rule: RuleName = "last") -> Contrast:
        tasks = self.board(table).tasks
        found = contrast(self.row(table, name), self.row(table, against), tasks, rule)
        assert found is not None and len(found.tasks) == len(tasks), f"{name} or {against} has not finished {table}"
        return found

    def best(self, table: str, among: Callable[[Row], bool] = lambda row: True) -> Row:
        """Return the row with the highest Avg, of those that `among` accepts."""
        board = self.board(table)
        means = {}
        for row in filter(among, board.rows):
            if average := row.average(board.tasks, "last"):
                means[row] = average.mean
        return max(means, key=means.__getitem__)


def grid(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table."""
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *lines))


def label(row: Row) -> str:
    return f"{row.label} (ours)" if row.is_own_method else row.label


def is_published_method(row: Row) -> bool:
    """Return whether a row is an adaptation method from a paper, with its default settings."""
    is_control = row.method.name in (*CONTROLS, *UNADAPTED)
    return not (is_control or row.is_own_method or row.variant or row.protocol == "single-best")
