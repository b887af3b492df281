"""The leaderboard's tables by name, and the Markdown that the docs show them in."""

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
_A1, _TV, _RESNET18 = "resnet50.a1_in1k", "resnet50.tv_in1k", "resnet18.tv_in1k"
_DINO = "vit_small_patch14_dinov2.lvd142m"


class Key(NamedTuple):
    dataset: str
    backbone: str
    track: str = "frozen"
    shift: str = "none"
    label_shift: str = "none"
    corrected: bool = False
    unknown: str = "none"


class Table(NamedTuple):
    suite: str | None  # after `leaderboard-`
    key: Key


OFFICE_A1, OFFICE_TV, OFFICE_DINO = "Office-31 a1", "Office-31 tv", "Office-31 DINOv2"
OFFICE_OVERLAP, OFFICE_DISJOINT = "Office-31 a1 Overlap", "Office-31 a1 Disjoint"
OFFICE_PIXELS, OFFICE_FULL = "Office-31 pixels", "Office-31 fine-tuned"
PACS, PACS_TAIL, PACS_HALF, PACS_DISJOINT = "PACS", "PACS tail", "PACS half", "PACS Disjoint"
PACS_CORRECTED, SKETCH = "PACS tail corrected", "PACS fine-tuned"
AMAZON, DIGITS, DIGITS_TAIL, DIGITS4 = "Amazon reviews", "digits-mini", "digits-mini tail", "digits4"
PACS_DRAWS = (PACS_TAIL, "PACS tail:1", "PACS tail:2")
OFFICE_UNKNOWN, HEART, GAS = "Office-31 unknown", "heart", "gas-drift"
TABLES = {
    OFFICE_A1: Table("office31-a1", Key("office31", _A1)),
    OFFICE_OVERLAP: Table("office31-a1-overlap", Key("office31", _A1, shift="overlap")),
    OFFICE_DISJOINT: Table("office31-a1-disjoint", Key("office31", _A1, shift="disjoint")),
    OFFICE_TV: Table("office31-tv", Key("office31", _TV)),
    OFFICE_DINO: Table("office31-dinov2", Key("office31", _DINO)),
    OFFICE_UNKNOWN: Table("office31-unknown", Key("office31", _DINO, unknown="11")),
    OFFICE_PIXELS: Table("office31-sframe", Key("office31", "pixels")),
    OFFICE_FULL: Table("office31-full", Key("office31", _TV, track="full")),
    PACS: Table("pacs", Key("pacs", _RESNET18)),
    PACS_TAIL: Table("pacs-tail", Key("pacs", _RESNET18, label_shift="tail")),
    PACS_DRAWS[1]: Table("pacs-tail-1", Key("pacs", _RESNET18, label_shift="tail:1")),
    PACS_DRAWS[2]: Table("pacs-tail-2", Key("pacs", _RESNET18, label_shift="tail:2")),
    PACS_HALF: Table("pacs-half", Key("pacs", _RESNET18, label_shift="half")),
    PACS_DISJOINT: Table("pacs-disjoint", Key("pacs", _RESNET18, shift="disjoint")),
    PACS_CORRECTED: Table("pacs-tail-corrected", Key("pacs", _RESNET18, label_shift="tail", corrected=True)),
    SKETCH: Table("pacs-sketch-full", Key("pacs", _RESNET18, track="full")),
    AMAZON: Table("amazon-reviews", Key("amazon-reviews", "none")),
    HEART: Table("heart", Key("heart", "none")),
    GAS: Table("gas-drift", Key("gas-drift", "none")),
    DIGITS: Table("digits-mini", Key("digits-mini", "cnn-mini", track="full")),
    DIGITS_TAIL: Table("digits-mini-tail", Key("digits-mini", "cnn-mini", track="full", label_shift="tail")),
    DIGITS4: Table(None, Key("digits4", "cnn-mini", track="full")),
}


def key_of(board: Board) -> Key:
    spec = board.spec
    conditions = spec.shift, spec.label_shift, spec.recipe.reweight, spec.unknown
    return Key(board.description.dataset, spec.backbone, spec.track, *conditions)


class Published:
    def __init__(self, results: Results) -> None:
        self._results = results
        # The largest board of each kind, so that a contributed run with another budget does not take its place.
        boards = sorted(build_boards(results.runs), key=lambda board: len(board.runs))
        self.by_key = {key_of(board): board for board in boards}

    @cached_property
    def by_class(self) -> "Published":
        """The same, with all classes weighed alike."""
        return Published(self._results.scored_by("class-mean"))

    def board(self, table: str) -> Board:
        return self.by_key[TABLES[table].key]

    def has(self, table: str, *names: str) -> bool:
        """Whether the table is published, with all of these rows finished."""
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
        board = self.board(table)
        means = {row: mean.mean for row in filter(among, board.rows) if (mean := row.average(board.tasks, "last"))}
        return max(means, key=means.__getitem__)


def grid(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *lines))


def label(row: Row) -> str:
    return f"{row.label} (ours)" if row.is_own_method else row.label


def is_published_method(row: Row) -> bool:
    """One that adapts, from a paper, with its default settings."""
    is_control = row.method.name in (*CONTROLS, *UNADAPTED)
    return not (is_control or row.is_own_method or row.variant or row.protocol == "single-best")
