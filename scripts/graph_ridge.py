"""The table in docs/methods/graph-ridge.md: seed 0 of the leaderboard's runs, and of those made for that page."""

from statistics import fmean

from scipy.stats import rankdata

from mudabench.report.row_names import matching_rows
from mudabench.store.results import Results
from scripts.published import AMAZON, OFFICE_A1, PACS, TABLES, Key, Published, grid

_RANKED = {
    "PACS": TABLES[PACS].key,
    "Office-31": TABLES[OFFICE_A1].key,
    "SURF": Key("office-caltech-surf", "none"),
    "digits-mini": Key("digits-mini", "pixels"),
}
_SHIFTS = ("none", "tail", "half")
_ROWS = {
    "Graph-ridge": "multi-source/graph-ridge",
    "Source only": "source-combine/source-only",
    "DAN": "source-combine/dan",
    "MCC": "source-combine/mcc",
    "SHOT": "source-combine/shot",
    "MFSAN": "multi-source/mfsan",
    "DCTN": "multi-source/dctn",
}


def rivals_table(results: Results) -> str:
    each_once = {run.record.run_id: run for run in results.runs if run.record.seed == 0}
    boards = Published(Results(list(each_once.values()), [])).by_key

    def accuracies(name: str, key: Key) -> list[float]:
        """Under each shift that has the row."""
        shifted = (boards[key._replace(label_shift=shift)] for shift in _SHIFTS)
        means = (row.average(board.tasks, "last") for board in shifted for row in matching_rows(name, board.rows))
        return [sample.mean for sample in means if sample]

    def cell(name: str, key: Key) -> str:
        found = accuracies(name, key)
        return " / ".join(f"{value:.1f}" for value in found) if len(found) == len(_SHIFTS) else "not run"

    figures = [[-value for key in _RANKED.values() for value in accuracies(name, key)] for name in _ROWS.values()]
    lines = (
        [title, *(cell(name, key) for key in _RANKED.values()), f"{fmean(ranks):.2f}", cell(name, TABLES[AMAZON].key)]
        for (title, name), ranks in zip(_ROWS.items(), rankdata(figures, axis=0), strict=True)
    )
    return grid(("Method", *_RANKED, "Mean rank", AMAZON), lines)
