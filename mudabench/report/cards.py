"""The advice for each kind of data, as cards for the page and as a table for the other formats."""

from collections import Counter
from collections.abc import Sequence

from mudabench.analysis.ranking.advice import LEAST_GAIN, Advice, Candidate, find_advice
from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.draws import Draws
from mudabench.analysis.ranking.entrants import find_entrants
from mudabench.analysis.ranking.kinds import by_dataset, is_shifted
from mudabench.analysis.ranking.rows import Row
from mudabench.catalog.benchmarks import BENCHMARKS, dataset_title
from mudabench.core.names import BASELINE, RuleName
from mudabench.core.text import counted, some_of
from mudabench.protocols.metrics import ACCURACY, METRICS
from mudabench.protocols.rules import rule_named
from mudabench.report.document import Card, Cards, DatasetGain, Entry, Table
from mudabench.report.places import Places
from mudabench.report.tables.wording import advantage_notes, signed, words

_TITLE = "What to try first"
_DO_NOT_ADAPT = "Do not adapt"


def advice_cards(boards: Sequence[Board], rule: RuleName, places: Places) -> Cards | None:
    """Return a card for each kind of data that has advice, or None if none has."""
    found = find_advice(boards, find_entrants(boards, rule), rule)
    if not found:
        return None
    caption = (
        "A gain here is in points over each table's best plain baseline, which is a row that never reads the target. "
        f"A method is advised if it gains {LEAST_GAIN:g} point or more on average, and gains on most of the data sets. "
        "It is picked on those same sets, which flatters it. So is each table's baseline, which works the other way. "
        "The mean leaves out shifted tables and side experiments, and the worst loss includes them. "
        "That loss is of a table's average, and a single task can lose more. "
        "The interval is Student's t over the data sets. "
        f"Selection: {rule} ({rule_named(rule).meaning})."
    )
    return Cards(caption, rule, [card_of(advice, places) for advice in found])


def card_of(advice: Advice, places: Places) -> Card:
    """Put the advice for one kind of data into words."""
    best = advice.best
    difference = best.difference
    interval = difference.interval
    tables = by_dataset(list(best.gains))
    worst = "none" if advice.has_met_a_shift else "none, but no shifted table was tried"
    if round(advice.worst_gain, 1) < 0:
        shifted = ", shifted" if is_shifted(advice.worst_table[0]) else ""
        worst = f"{signed(advice.worst_gain)} ({places.of(advice.worst_table).name}{shifted})"
    return Card(
        kind=advice.kind.title,
        answer=f"Try {best.entrant.row.with_credit} first" if best.pays else _DO_NOT_ADAPT,
        adapts=best.pays,
        row=best.entrant.row,
        method=best.entrant.row.with_credit,
        own_rows=[each.entrant.row for each in advice.own_methods],
        gain=Entry(
            text=signed(difference.gain),
            aside=f"95%: {signed(interval.low)} to {signed(interval.high)}" if interval else "no interval",
            value=difference.gain,
            interval=interval,
        ),
        worst=Entry(text=worst, value=advice.worst_gain),
        evidence=" ".join([_evidence(advice), *close_second_sentence(advice)]),
        datasets=[
            DatasetGain(_dataset_name(name), places.of(tables[name][0]).address, signed(gain))
            for name, gain in best.by_dataset.items()
        ],
        baselines=_baselines(advice),
        notes=_notes(advice),
    )


def cards_table(cards: Cards) -> Table:
    """Return a table with a row for each card."""
    rows = []
    notes = []
    for card in cards.cards:
        count = Entry(text=str(len(card.datasets)), value=len(card.datasets))
        method = Entry(text=card.method, names=card.row)
        rows.append([words(card.kind), words(card.answer), method, card.gain, card.worst, count])
        gains = "; ".join(f"{each.name} {each.gain}" for each in card.datasets)
        notes.append(" ".join([f"{card.kind}: {gains}.", card.evidence, card.baselines, *card.notes]))
    return Table(
        kind="advice",
        title=_TITLE,
        caption=f"{_TITLE} on each kind of data. {cards.caption}",
        header=["Kind", "Advice", "Best candidate", "Mean gain", "Worst loss", "Data sets"],
        rows=rows,
        text_columns=3,
        remarks=notes,
        notes=advantage_notes(row for card in cards.cards for row in (card.row, *card.own_rows)),
        rule=cards.rule,
    )


def _dataset_name(name: str) -> str:
    """Return a data set's title, with what its samples are if its kind alone would mislead."""
    benchmark = BENCHMARKS.get(name)
    if benchmark and benchmark.samples_are:
        return f"{benchmark.title} ({benchmark.samples_are})"
    return dataset_title(name)


def _evidence(advice: Advice) -> str:
    """Say on how many data sets the best row gains, and whether that may be chance."""
    best = advice.best
    count = len(best.by_dataset)
    record = f"It gains on {best.wins} of {counted(count, 'data set')}"
    if not best.pays:
        return f"{record}."
    if count == 1:
        return f"{record}, which says little of any other."
    if advice.is_shown:
        return f"{record}, which is beyond chance."
    if len(advice.candidates) == 1:
        return f"{record}, which may be chance."
    return f"{record}. As the pick of {len(advice.candidates)} rows, that may be chance."


def close_second_sentence(advice: Advice) -> list[str]:
    """Return a sentence on the row that is about as good as the advised one, if there is one."""
    second = advice.close_second
    return (
        [f"{second.entrant.row.with_credit} is about as good, with {signed(second.difference.gain)}."] if second else []
    )


def _baselines(advice: Advice) -> str:
    """Say which plain baselines were the best. If there are several, name the one to use throughout."""
    best = advice.best
    counts = Counter(_baseline_name(advice.baselines[table].row) for table in best.gains)
    if len(counts) == 1:
        return f"Best plain baseline: {next(iter(counts))}."
    by_table = (f"{label} in {counted(count, 'table')}" for label, count in counts.most_common())
    sentence = f"Best plain baseline: {', '.join(by_table)}."
    if single := advice.single_baseline:
        gain = signed(best.gain_over(single))
        sentence += f" On average it is {_baseline_name(single.row)}, over which {best.entrant.row.label} has {gain}."
    return sentence


def _baseline_name(row: Row) -> str:
    """Return a plain baseline's label. Source-only runs under both protocols, so its protocol is added."""
    return row.with_protocol if row.method.name == BASELINE else row.label


def _notes(advice: Advice) -> list[str]:
    """Return sentences on our own methods, and on what is left out."""
    best = advice.best
    notes = []
    if skipped := _datasets_without(best, list(advice.baselines)):
        notes.append(f"It was developed on or cannot run on {', '.join(skipped)}, so it does not count there.")
    notes += map(_own_method_note, advice.own_methods)
    if metrics := sorted({METRICS[table[0].metric].title for table in best.gains if table[0].metric != ACCURACY}):
        notes.append(f"Metric: {', '.join(metrics)}.")
    notes += left_out_sentence(advice.left_out)
    if advice.unfinished:
        labels = dict.fromkeys(entrant.row.name for entrant in advice.unfinished)
        notes.append(f"Not run in all of these tables, and so not considered: {some_of(list(labels), 3)}.")
    return notes


def _datasets_without(candidate: Candidate, tables: Sequence[Draws]) -> list[str]:
    return [dataset_title(name) for name in by_dataset(tables) if name not in candidate.by_dataset]


def _own_method_note(candidate: Candidate) -> str:
    datasets = ", ".join(map(dataset_title, candidate.by_dataset))
    gain = signed(candidate.difference.gain)
    return f"{candidate.entrant.row.with_credit} has {gain} where it was not developed: {datasets}."


def left_out_sentence(tables: Sequence[Draws]) -> list[str]:
    """Return a sentence that names the data sets of these tables, which do not count, if there are any."""
    reasons = [_left_out(name, of_dataset) for name, of_dataset in by_dataset(tables).items()]
    return [f"Not counted: {'; '.join(reasons)}."] if reasons else []


def _left_out(dataset: str, tables: Sequence[Draws]) -> str:
    """Name a data set that does not count, with the reason."""
    unshifted = [table[0] for table in tables if not is_shifted(table[0])]
    if not unshifted:
        reason = "has only shifted tables"
    elif unshifted[0].metric != ACCURACY:
        reason = f"is scored by {METRICS[unshifted[0].metric].title}"
    else:
        reason = "has too few of the rows"
    return f"{dataset_title(dataset)}, which {reason}"
