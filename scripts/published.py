"""Looking up the published tables by the names that the docs use, and writing Markdown tables."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from mudabench.analysis.ranking.advice import Advice, find_advice
from mudabench.analysis.ranking.boards import Board, board_key, build_boards, footing
from mudabench.analysis.ranking.draws import Draws
from mudabench.analysis.ranking.entrants import Entrant, find_entrants
from mudabench.analysis.ranking.kinds import is_plain, is_shifted, scored_alike
from mudabench.analysis.ranking.row_names import matching_rows, one_row
from mudabench.analysis.ranking.rows import Row
from mudabench.analysis.significance.contrasts import Contrast, contrast
from mudabench.analysis.significance.statistics import Sample, Scores
from mudabench.core.grouping import group_by
from mudabench.core.names import CONTROLS, RuleName
from mudabench.report.arrangement import Arrangement
from mudabench.report.places import Places
from mudabench.store.results import Results

NOT_RUN = "Not yet run"
SOURCE_ONLY = "source-combine/source-only"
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
    source_count: str = "none"
    label_noise: str = "none"


# The tables that a claim or a page of the docs asks for by name. Any other needs only its heading in
# results/leaderboard.toml.
OFFICE_A1 = "Office-31 a1"
OFFICE_TV = "Office-31 tv"
OFFICE_DINO = "Office-31 DINOv2"
OFFICE_OVERLAP = "Office-31 a1 overlap"
OFFICE_DISJOINT = "Office-31 a1 disjoint"
OFFICE_FULL = "Office-31 tv fine-tuned"
PACS = "PACS"
PACS_DINO = "PACS DINOv2"
PACS_TAIL = "PACS tail"
PACS_HALF = "PACS half"
PACS_DISJOINT = "PACS disjoint"
PACS_CORRECTED = "PACS tail corrected"
SKETCH = "PACS fine-tuned"
DIGITS = "digits-mini"
DIGITS_TAIL = "digits-mini tail"
DIGITS4 = "digits4"
PACS_DRAWS = (PACS_TAIL, "PACS tail:1", "PACS tail:2")
OFFICE_UNKNOWN = "Office-31 DINOv2 unknown 11"
TABLES = {
    OFFICE_A1: Key("office31", _A1),
    OFFICE_OVERLAP: Key("office31", _A1, shift="overlap"),
    OFFICE_DISJOINT: Key("office31", _A1, shift="disjoint"),
    OFFICE_TV: Key("office31", _TV),
    OFFICE_DINO: Key("office31", _DINO),
    OFFICE_UNKNOWN: Key("office31", _DINO, unknown="11"),
    OFFICE_FULL: Key("office31", _TV, track="full"),
    PACS: Key("pacs", _RESNET18),
    PACS_DINO: Key("pacs", _DINO),
    PACS_TAIL: Key("pacs", _RESNET18, label_shift="tail"),
    PACS_DRAWS[1]: Key("pacs", _RESNET18, label_shift="tail:1"),
    PACS_DRAWS[2]: Key("pacs", _RESNET18, label_shift="tail:2"),
    PACS_HALF: Key("pacs", _RESNET18, label_shift="half"),
    PACS_DISJOINT: Key("pacs", _RESNET18, shift="disjoint"),
    PACS_CORRECTED: Key("pacs", _RESNET18, label_shift="tail", corrected=True),
    SKETCH: Key("pacs", _RESNET18, track="full"),
    DIGITS: Key("digits-mini", "cnn-mini", track="full"),
    DIGITS_TAIL: Key("digits-mini", "cnn-mini", track="full", label_shift="tail"),
    DIGITS4: Key("digits4", "cnn-mini", track="full"),
}


def key_of(board: Board) -> Key:
    spec = board.spec
    conditions = spec.shift, spec.label_shift, spec.recipe.reweight, spec.unknown, spec.source_count, spec.label_noise
    return Key(board.description.dataset, spec.backbone, spec.track, *conditions)


def _superseded(board: Board) -> list[Row]:
    """Return the rows of which a later version has finished the board."""
    finished = [row for row in board.rows if row.common_seeds(board.tasks, "last")]
    return [row for row in board.rows if any(other.supersedes(row) for other in finished)]


class Published:
    """The published boards, whose rows and tests are looked up by the names in `TABLES`, or by those on the page.

    Where a table has two versions of a row, the row's name finds the later one. Without an `arrangement`, every table
    counts as being on the page.
    """

    def __init__(self, results: Results, arrangement: Arrangement | None = None) -> None:
        self._results = results
        self._arrangement = arrangement
        every_version = build_boards(results.runs)
        self._on_page = self._only_shown(every_version)
        self.places = self._places(self._on_page)
        superseded = {run for board in every_version for row in _superseded(board) for run in row.all_runs}
        boards = build_boards(run for run in results.runs if run not in superseded) if superseded else every_version
        # The largest board with each key wins, so that a contributed run with another budget does not take its place.
        self.by_key = {key_of(board): board for board in sorted(boards, key=lambda board: len(board.runs))}
        shown = self._only_shown(boards)
        self.shown_places = self._places(shown)
        self.shown = {self.name_of(board): board for board in shown}

    def _only_shown(self, boards: list[Board]) -> list[Board]:
        if self._arrangement is None:
            return boards
        return [board for board in boards if board_key(board.spec) in self._arrangement.tables]

    def _places(self, boards: list[Board]) -> Places:
        return Places(boards, self._arrangement.names(boards) if self._arrangement else None)

    def name_of(self, board: Board) -> str:
        """Return the page's name for one of the boards in `shown`."""
        return self.shown_places.of((board,)).name

    @property
    def comparable(self) -> dict[str, Board]:
        """Return the page's tables by name, without those whose metric keeps them off the cards."""
        tables = scored_alike([(board,) for board in self.shown.values()])
        return {self.name_of(board): board for (board,) in tables}

    @property
    def unshifted(self) -> dict[str, Board]:
        """Return the comparable tables that have no shift.

        Of those that differ only in their number of sources, only the fullest counts, since they repeat its targets.
        """
        boards = [board for board in self.comparable.values() if not is_shifted(board)]
        series = group_by(boards, lambda board: footing(board.spec)).values()
        fullest = (max(alike, key=lambda board: len(board.rows)) for alike in series)
        return {self.name_of(board): board for board in fullest}

    @cached_property
    def entrants(self) -> list[Entrant]:
        """Return the rows of the page's tables, in every version. `places` names their boards."""
        return find_entrants(self._on_page, "last")

    @cached_property
    def advice(self) -> list[Advice]:
        """Return what the page's cards say."""
        return find_advice(self._on_page, self.entrants, "last")

    @property
    def card_tables(self) -> list[Draws]:
        """Return the tables that the cards' mean gains rest on."""
        return [table for advice in self.advice for table in advice.baselines]

    @cached_property
    def by_class(self) -> "Published":
        """Return the same runs, scored by the mean accuracy over classes."""
        return Published(self._results.scored_by("class-mean"))

    def board(self, table: str) -> Board:
        return self.by_key[TABLES[table]] if table in TABLES else self.shown[table]

    def has(self, table: str, *names: str) -> bool:
        """Return whether the table is published, with all of these rows finished."""
        board = self.by_key.get(TABLES[table]) if table in TABLES else self.shown.get(table)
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


def label_of_any_version(row: Row) -> str:
    """Return the label of a line whose cells may come from several versions. `version_mark` marks those cells."""
    return row.with_credit.replace(version_mark(row), "") if row.newer_version else row.with_credit


def version_mark(row: Row) -> str:
    """Return a text such as ` (v1)` for a row that was run with an earlier version, and otherwise nothing."""
    return f" (v{row.method.version})" if row.newer_version else ""


def is_published_method(row: Row) -> bool:
    """Return whether a row is an adaptation method from a paper, with its default settings."""
    is_control = row.method.name in CONTROLS or is_plain(row)
    return not (is_control or row.is_own_method or row.variant or row.protocol == "single-best")
