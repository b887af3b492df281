"""The tables that the README and docs/claims.md take from the published runs."""

from collections.abc import Callable, Iterable, Sequence
from statistics import fmean

from mudabench.names import Rule, Shift
from mudabench.report.boards import Board
from mudabench.report.contrasts import Contrast, contrast, correct_together
from mudabench.report.row_names import matching_rows
from mudabench.report.rows import Row
from mudabench.report.statistics import ALPHA, Test, welch
from mudabench.report.tables.heads import average_gap
from mudabench.report.tables.wording import average_entry, interval_text, p_text, signed

OFFICE, DIGITS, OVERLAP, DISJOINT = "Office-31", "digits4", "Office-31, Overlap", "Office-31, Disjoint"
_BOARDS: dict[str, tuple[str, Shift]] = {
    OFFICE: ("office31", "none"),
    OVERLAP: ("office31", "overlap"),
    DISJOINT: ("office31", "disjoint"),
    DIGITS: ("digits4", "none"),
}
_BACKBONES = ("resnet50.a1_in1k", "cnn-mini")
_HEADLINE = (
    *(f"single-best/{method}" for method in ("source-only", "dan")),
    *(f"source-combine/{method}" for method in ("source-only", "bn-only", "dan", "d-coral", "revgrad", "mcc")),
    *(f"multi-source/{method}" for method in ("source-only", "bn-only", "dctn", "mfsan")),
)


def grid(header: str, lines: Iterable[Sequence[str]]) -> str:
    cells = header.split(" | ")
    return "\n".join(f"| {' | '.join(line)} |" for line in (cells, ["---"] * len(cells), *lines))


def interval(test: Test | None) -> str:
    return interval_text(test.low, test.high) if test else "no test"


def verdict(gain: float, p: float | None) -> str:
    return "not shown" if p is None or p >= ALPHA else "**holds**" if gain > 0 else "**the reverse holds**"


class Claims:
    def __init__(self, boards: Sequence[Board]) -> None:
        # The largest board of each kind, so that a contributed run with another budget does not take its place.
        ours = sorted((b for b in boards if b.spec.backbone in _BACKBONES), key=lambda board: len(board.runs))
        found = {(board.description.dataset, board.spec.shift): board for board in ours}
        self.boards = {name: found[key] for name, key in _BOARDS.items()}

    def tables(self) -> dict[str, Callable[[], str]]:
        combined = [
            (OFFICE, f"source-combine/{method}", f"single-best/{method}")
            for method in ("source-only", "dan", "d-coral", "revgrad")
        ]
        shifts = (OVERLAP, DISJOINT)
        return {
            "headline": self.headline,
            "combining": lambda: self.family(combined),
            "mfsan": lambda: self.family([(data, "mfsan", "source-combine/dan") for data in (OFFICE, DIGITS)]),
            "gap": self.gap,
            "shift": lambda: self.family([(data, "dctn", "multi-source/source-only") for data in shifts]),
            "mining": lambda: self.family([(data, "dctn", "dctn:mining=none") for data in (OFFICE, *shifts)]),
            "shares": self.shares,
        }

    def row(self, data: str, name: str) -> Row:
        [row] = matching_rows(name, self.boards[data].rows)
        return row

    def contrast(self, data: str, name: str, against: str, *, oracle: bool = False) -> Contrast:
        rule: Rule = "oracle" if oracle else "last"
        found = contrast(self.row(data, name), self.row(data, against), self.boards[data].tasks, rule)
        assert found is not None
        return found

    def headline(self) -> str:
        def average(data: str, name: str) -> str:
            rows = matching_rows(name, self.boards[data].rows)
            return average_entry(rows[0], self.boards[data].tasks, "last").text if rows else "–"

        tasks = self.boards[OFFICE].tasks
        return grid(
            f"Standard | Method | {' | '.join(task.label for task in tasks)} | Office-31 | digits4",
            (
                (
                    row.standard,
                    row.label,
                    *(f"{fmean(row.cell(task, 'last').accuracies.values()):.1f}" for task in tasks),
                    *(average(data, row.name) for data in (OFFICE, DIGITS)),
                )
                for row in (self.row(OFFICE, name) for name in _HEADLINE)
            ),
        )

    def family(self, members: Sequence[tuple[str, str, str]]) -> str:
        """Comparisons that are corrected together."""
        family = [self.contrast(*member) for member in members]
        correct_together(family)
        return grid(
            "Data | Row | Against | Gain | 95% over seeds | and images | p (Holm) | Verdict",
            (
                (
                    data,
                    f"`{name}`",
                    f"`{against}`",
                    signed(found.gain, 2),
                    interval(found.over_seeds),
                    interval(found.over_images),
                    "no test" if found.p_holm is None else p_text(found.p_holm),
                    verdict(found.gain, found.p_holm),
                )
                for (data, name, against), found in zip(members, family, strict=True)
            ),
        )

    def gap(self) -> str:
        tasks = self.boards[OFFICE].tasks
        without, whole = (average_gap(self.row(OFFICE, name), tasks, "last") for name in ("mfsan-mmd", "mfsan"))
        assert without is not None and whole is not None
        test, narrowing = welch(without, whole), without.mean - whole.mean
        assert test is not None
        figures = (f"{without.mean:.2f}", f"{whole.mean:.2f}", signed(narrowing, 2), interval(test), p_text(test.p))
        return grid(
            "Data | Gap, `mfsan-mmd` | Gap, `mfsan` | Narrowed by | 95% over seeds | p | Verdict",
            [(OFFICE, *figures, verdict(narrowing, test.p))],
        )

    def shares(self) -> str:
        """DCTN re-estimates batch norm on the target, so its control is AdaBN. The others' is bn-only."""
        names = ("source-combine/dan", "source-combine/revgrad", "multi-source/mfsan", "multi-source/dctn")
        members = [(data, name) for data in (OFFICE, DIGITS) for name in names]
        members += [(data, "multi-source/dctn") for data in (OVERLAP, DISJOINT)]

        def beside(name: str, method: str) -> str:
            return f"{name.partition('/')[0]}/{method}"

        beyond = [self.contrast(d, n, beside(n, "adabn" if n.endswith("dctn") else "bn-only")) for d, n in members]
        correct_together(beyond)
        lines = []
        for (data, name), rest in zip(members, beyond, strict=True):
            last, oracle = (self.contrast(data, name, beside(name, "source-only"), oracle=on) for on in (False, True))
            lines.append(
                (
                    data,
                    f"`{name}`",
                    *(signed(value, 2) for value in (last.gain, last.gain - rest.gain, rest.gain)),
                    interval(rest.over_seeds),
                    verdict(rest.gain, rest.p_holm),
                    *(signed(value, 2) for value in (oracle.ours.mean - last.ours.mean, oracle.gain)),
                )
            )
        header = "Data | Row | Gain | Batch norm | Beyond it | 95% over seeds | Verdict | Oracle adds | Gain, oracle"
        return grid(header, lines)
