"""The tables of the overall ranking, which sums up several tables by ranks and gains."""

from collections.abc import Callable, Sequence

from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.draws import Draws
from mudabench.analysis.ranking.entrants import Entrant, latest_versions
from mudabench.analysis.ranking.kinds import is_shifted, kind_of
from mudabench.analysis.ranking.own_methods import was_developed_on
from mudabench.analysis.ranking.standings import (
    ENOUGH_DATASETS,
    RESAMPLES,
    Placing,
    Ranking,
    Standings,
    best_of,
    find_standings,
)
from mudabench.analysis.significance.statistics import ROUNDING, Interval
from mudabench.catalog.benchmarks import dataset_title
from mudabench.catalog.methods import MEMBERS
from mudabench.core.grouping import group_by
from mudabench.core.names import RuleName
from mudabench.core.text import counted, joined_with_and, some_of
from mudabench.protocols.metrics import ACCURACY, METRICS
from mudabench.protocols.rules import rule_named
from mudabench.report.document import Entry, Highlight, SectionColumn, Table
from mudabench.report.places import Places
from mudabench.report.tables.task_notes import thin_evidence, thin_evidence_notes
from mudabench.report.tables.wording import (
    MISSING,
    baseline_notes,
    difference_entry,
    gain_entry,
    names,
    search_notes,
    signed,
    words,
)

_SUMMARY = ("Mean rank", "Mean gain", "Worst gain", "Filled (%)")
_COULD_NOT_RUN = "n/a"
_DEVELOPED = "*"
_FILLED_NOTE = (
    "Filled: the share of a row's means that stands for tables where it could not run, because it needs frozen "
    "features or failed. It counts as source-only there."
)


def overall_tables(boards: Sequence[Board], rule: RuleName, places: Places, *, by_condition: bool) -> list[Table]:
    """Return the tables of the overall ranking, or none if the boards give no ranking.

    `by_condition` adds a column of gains for each table, the rows that are not ranked, and a second table of the gains
    that do not count toward the ranking.
    """
    standings = find_standings(boards, rule)
    if standings is None:
        return []
    tables = [_ranking_table(standings, rule, places, by_condition=by_condition)]
    adapting = [entrant for entrant in standings.entrants if entrant.adapts]
    others = [table for table in standings.others if any(entrant.finished(table) for entrant in adapting)]
    if by_condition and others:
        tables.append(_others_table(standings, others, rule, places))
    return tables


def _ranking_table(standings: Standings, rule: RuleName, places: Places, *, by_condition: bool) -> Table:
    ranking = standings.ranking
    entrants = [placing.entrant for placing in ranking.placings]
    notes = search_notes([entrant.row for entrant in entrants])
    any_ranked_searched = any(entrant.row.trials > 1 for entrant in entrants)
    any_unranked_searched = any(entrant.row.trials > 1 for entrant in standings.unranked)
    if any_unranked_searched and not any_ranked_searched:
        notes.append("No ranked row had a search of its settings.")
    if any(placing.filled for placing in ranking.placings):
        notes.append(_FILLED_NOTE)
    columns = []
    if by_condition:
        columns = ranking.tables
        entrants = [entrant for entrant in standings.entrants if any(map(entrant.finished, columns))]
        notes += _column_notes(entrants, columns)
        if any(entrant in standings.unranked for entrant in entrants):
            notes.append("Unranked: the row was not run in every one of these tables, or could not run in most.")
    else:
        notes += _what_counts(standings, places)
    leaders = {table: standings.leaders_in(table) for table in columns}

    def line(entrant: Entrant) -> list[Entry]:
        if placing := ranking.placing_of(entrant):
            summary = _summary(placing)
            if not by_condition and placing.worst_gain:
                summary[_SUMMARY.index("Worst gain")].aside = places.of(placing.worst_table).name
        else:
            reason = "apart" if entrant in standings.apart else "unranked"
            summary = [words(reason), *(words(MISSING) for _ in _SUMMARY[1:])]
        gains = [_gain(entrant, table, leaders[table]) for table in columns]
        return [*names(entrant.row), *summary, *gains]

    own_methods = latest_versions(list(standings.apart))
    remarks = [_own_method_remark(entrant, standings.apart[entrant], ranking) for entrant in own_methods]
    intervals = "One data set gives no interval."
    if len(ranking.datasets) > 1:
        intervals = (
            f"Intervals: the middle 95% of {RESAMPLES:,} resamples of the data sets, too narrow if those are few."
        )
    return Table(
        kind="overall",
        title="Ranks and gains",
        short_title="Ranking",
        headline=_verdict(ranking),
        remarks=list(dict.fromkeys(remarks)),
        caption=(
            f"Ranks and gains in {counted(len(ranking.tables), 'table')} of {_datasets(ranking)}. Each data set counts "
            f"once, and its tables share its weight. A rank is by Avg, from 1, the best, to {len(ranking.placings)}; "
            f"a tie shares its places. {intervals} {_gain_caption(rule)}"
        ),
        header=["Protocol", "Method", *_SUMMARY, *(places.of(table).name for table in columns)],
        rows=list(map(line, entrants)),
        notes=[*notes, *_table_notes(standings, ranking.tables, places)],
        rule=rule,
        conditions=[_column(table, leaders[table], places) for table in columns],
        highlights=_highlights(ranking),
    )


def _others_table(standings: Standings, tables: Sequence[Draws], rule: RuleName, places: Places) -> Table:
    """Return the table of gains in the tables that do not count toward the ranking."""
    entrants = [entrant for entrant in standings.entrants if any(map(entrant.finished, tables))]
    leaders = {table: standings.leaders_in(table) for table in tables}
    rows = []
    for entrant in entrants:
        gains = [_gain(entrant, table, leaders[table]) for table in tables]
        rows.append([*names(entrant.row), *gains])
    return Table(
        kind="other-tables",
        title="Gains in the other tables",
        short_title="Other tables",
        headline="These tables lack some of the ranked rows, so they do not count toward the ranking.",
        caption=f"Gains in the tables that do not count toward the ranking. {_gain_caption(rule)} No test is made.",
        header=["Protocol", "Method", *(places.of(table).name for table in tables)],
        rows=rows,
        notes=[*_column_notes(entrants, tables), *_table_notes(standings, tables, places)],
        rule=rule,
        conditions=[_column(table, leaders[table], places) for table in tables],
    )


def _gain_caption(rule: RuleName) -> str:
    return f"Gain is points of Avg over each table's baseline. Selection: {rule} ({rule_named(rule).meaning})."


def _datasets(ranking: Ranking) -> str:
    return counted(len(ranking.datasets), "data set")


def _span(interval: Interval, text: Callable[[float], str] = "{:.1f}".format) -> str:
    return f"{text(interval.low)} to {text(interval.high)}"


def _summary(placing: Placing) -> list[Entry]:
    """Return a ranked row's entries under the headings in `_SUMMARY`."""
    rank = Entry(text=f"{placing.mean_rank:.1f}", value=placing.mean_rank, interval=placing.rank_interval)
    gain = Entry(text=signed(placing.mean_gain), value=placing.mean_gain, interval=placing.gain_interval)
    if rank.interval and gain.interval:
        rank.aside = _span(rank.interval)
        gain.aside = _span(gain.interval, signed)
    filled = Entry(text=f"{100 * placing.filled:.0f}", value=100 * placing.filled)
    return [rank, gain, difference_entry(placing.worst_gain), filled]


def _gain(entrant: Entrant, table: Draws, leaders: Sequence[Entrant]) -> Entry:
    """Return the entry for a row's gain in one table."""
    if not entrant.finished(table):
        return words(_COULD_NOT_RUN if entrant.unable.intersection(table) else MISSING)
    entry = gain_entry(entrant.gain_in(table))
    entry.open_onto({board: entrant.rows[board] for board in table})
    if entrant in leaders:
        entry.emphasis = "best"
    if entrant.developed_on(table[0]):
        entry.mark = _DEVELOPED
    return entry


def _column(table: Draws, leaders: Sequence[Entrant], places: Places) -> SectionColumn:
    """Describe one table's column for the page: where the table is, and which row leads it."""
    first, *tied = dict.fromkeys(entrant.row.title for entrant in leaders) or [MISSING]
    lead = signed(leaders[0].gain_in(table)) if leaders else ""
    kind = kind_of(table[0]).name
    return SectionColumn(places.of(table), first, len(tied), lead, kind, is_shifted(table[0]), thin_evidence(table))


def _column_notes(entrants: Sequence[Entrant], tables: Sequence[Draws]) -> list[str]:
    """Return the note that explains the marks in the columns of gains."""
    legend = ["Bold: the largest gain in its column."]
    if any(each.finished(table) and each.developed_on(table[0]) for each in entrants for table in tables):
        legend.append(f"{_DEVELOPED} The method was developed on this data set, so the figure is never bold.")
    if any(each.unable.intersection(table) for each in entrants for table in tables):
        legend.append(f"{_COULD_NOT_RUN}: it could not run.")
    return [" ".join([*legend, "A dash: it was not run, or has not finished."])]


def _table_notes(standings: Standings, tables: Sequence[Draws], places: Places) -> list[str]:
    """Return notes on the tables' baselines, and on those that have a shift, several draws or another metric."""
    named = {places.of(table).name: table for table in tables}
    notes = baseline_notes({name: standings.baselines[table[0]] for name, table in named.items()})
    if shifted := [name for name, table in named.items() if is_shifted(table[0])]:
        notes.append(f"Shifted, by a change of classes or labels: {'; '.join(shifted)}.")
    notes += [f"{name} is the mean of {len(table)} draws." for name, table in named.items() if len(table) > 1]
    notes += thin_evidence_notes(named)
    by_metric = group_by(named, lambda name: named[name][0].metric)
    for metric, table_names in by_metric.items():
        if metric != ACCURACY:
            notes.append(f"Metric: {metric} in {'; '.join(table_names)}. {METRICS[metric].caveat}".rstrip())
    return notes


def _what_counts(standings: Standings, places: Places) -> list[str]:
    """Return notes that list the tables that count, and the tables and rows that are left out."""

    def listed(tables: Sequence[Draws]) -> str:
        return "; ".join(places.of(table).name for table in tables)

    by_kind = group_by(standings.ranking.tables, lambda table: kind_of(table[0]).name)
    notes = [" ".join(["These tables count.", *(f"{kind}: {listed(tables)}." for kind, tables in by_kind.items())])]
    if standings.others:
        notes.append(f"Left out, since some of these rows have not finished them: {listed(standings.others)}.")
    if absent := [entrant.row.name for entrant in standings.unranked]:
        notes.append(
            f"Left out, since they have not finished all the tables that count: {some_of(absent, 10)}. To rank them, "
            "narrow the report, as with --dataset."
        )
    return notes


def _verdict(ranking: Ranking) -> str:
    """Say how far the first row leads the second, and whether that shows it to be better."""
    first, second = (placing.entrant.row for placing in ranking.placings[:2])
    ours, theirs = first.label, second.label
    if ours == theirs:
        ours, theirs = first.with_protocol, second.with_protocol
    lead = ranking.lead
    count = len(ranking.datasets)
    if lead.size < ROUNDING:
        return f"No winner: {ours} and {theirs} have the same mean rank on {_datasets(ranking)}."
    if lead.size >= 1:
        standing = f"{ours} is {lead.size:.1f} ranks ahead of {theirs}"
    else:
        digits = 1 if lead.size >= 0.1 else 2
        standing = f"{ours} is {lead.size:.{digits}f} of a rank ahead of {theirs}"
    if lead.interval is None:
        return f"No winner is shown: {standing}, but one data set says nothing of any other."
    standing += f" (95%: {_span(lead.interval, signed)}), and beats it on {lead.datasets_won} of {count} data sets"
    if count < ENOUGH_DATASETS:
        return f"No winner is shown: {standing}. Those are too few to show a lead, and the intervals too narrow."
    if lead.interval.low <= ROUNDING:
        return f"No winner is shown: {standing}. With only {count} data sets, that may be chance."
    return f"{standing}. The lead holds when the data sets are resampled, though they are only {count}."


def _own_method_remark(entrant: Entrant, fresh: Ranking | None, ranking: Ranking) -> str:
    """Say how one of our own methods ranks on the data sets that it was not developed on."""
    row = entrant.row
    rule = "is ours, so it is ranked only on data that it was not developed on"
    if all(entrant.developed_on(table[0]) for table in ranking.tables):
        return f"{row.title} {rule}. There is none here."
    placing = fresh.placing_of(entrant) if fresh else None
    if fresh is None or placing is None:
        return f"{row.label} {rule}. It has not finished those tables."
    rank = f"{placing.mean_rank:.1f}"
    gain = signed(placing.mean_gain)
    if placing.rank_interval and placing.gain_interval and len(fresh.datasets) >= ENOUGH_DATASETS:
        rank += f" ({_span(placing.rank_interval)})"
        gain += f" ({_span(placing.gain_interval, signed)})"
    filled = f", {placing.filled:.0%} filled" if placing.filled else ""
    datasets = joined_with_and([dataset_title(name) for name in fresh.datasets])
    remark = (
        f"{row.label} {rule}. On {datasets} it has place {placing.place} of "
        f"{len(fresh.placings)}, with mean rank {rank} and mean gain {gain}{filled}."
    )
    for member in MEMBERS.get(row.method.name, ()):
        if any(was_developed_on(member, table[0].description) for table in fresh.tables):
            remark += f" Its member {member} was developed there, though."
    return remark


def _highlights(ranking: Ranking) -> list[Highlight]:
    """Return the key figures of the ranking: the best row by three measures, and how many fall below source-only."""

    def winner(question: str, figure: Callable[[Placing], float], text: Callable[[Placing], str]) -> Highlight:
        first, *tied = best_of(ranking.placings, figure)
        detail = text(first)
        if tied:
            detail += f", level with {counted(len(tied), 'other row')}"
        methods = best_of(ranking.adapting, figure)
        if methods and not first.entrant.adapts:
            detail += f"; then {methods[0].entrant.row.label}, {text(methods[0])}"
        return Highlight(question, first.entrant.row.label, detail)

    def rank(placing: Placing) -> str:
        return f"{placing.mean_rank:.1f} on a scale from 1, the best, to {len(ranking.placings)}"

    return [
        winner("Best mean rank", lambda row: -row.mean_rank, rank),
        winner("Largest mean gain", lambda row: row.mean_gain, lambda row: f"{signed(row.mean_gain)} points"),
        winner("Best worst case", lambda row: row.worst_gain, lambda row: f"{signed(row.worst_gain)} points"),
        Highlight(
            "Below source-only",
            f"{len(ranking.ever_below_baseline)} of {len(ranking.adapting)} rows",
            f"in at least one of the {len(ranking.tables)} ranked tables",
        ),
    ]
