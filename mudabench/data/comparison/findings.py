"""The comparison's findings in words, each with the lines of `dataset.toml` that act on it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mudabench.core.grouping import group_by
from mudabench.core.text import counted, some_of
from mudabench.data.arrays.sparse import SparseRows
from mudabench.data.comparison import differences
from mudabench.data.comparison.differences import OtherUnits, OtherValues, SiteColumn
from mudabench.data.comparison.odd_rows import far_value, row_of_totals
from mudabench.data.comparison.profiles import FeatureRows, Profile, Span, profile_sites, profiled_positions
from mudabench.data.dataset import Domain, Finding
from mudabench.data.settings import DatasetSettings
from mudabench.data.tables.columns import meaning_of
from mudabench.data.tables.questions import Edits, Question, advice, declaring, listing
from mudabench.data.tables.schema import SchemaColumn, feature_spans

_EMPTY_SHARE = 0.9
_MOST_COLUMNS_NAMED = 8
_MOST_COLUMNS_IN_A_LINE = 50


def compare_sites(domains: Sequence[Domain], settings: DatasetSettings, *, advises: bool) -> tuple[Finding, ...]:
    """Return what stands out at each site against the others. With `advises`, findings give lines of settings."""
    sites: list[FeatureRows] = [domain.train.samples.array() for domain in domains]
    first = domains[0]
    spans = [Span(*span) for span in feature_spans(first.schema, first.feature_names, profiled_positions(sites))]
    comparison = _Comparison(domains, profile_sites(sites, spans), settings, isinstance(sites[0], SparseRows), advises)
    kinds = (comparison.empty, comparison.stuck, comparison.other_values, comparison.spikes, comparison.other_units)
    return (*(finding for kind in kinds for finding in kind()), *(each for d in domains for each in _odd_rows(d)))


@dataclass(frozen=True)
class _Comparison:
    domains: Sequence[Domain]
    profile: Profile
    settings: DatasetSettings
    is_sparse: bool
    advises: bool

    def empty(self) -> Iterator[Finding]:
        gaps = self.profile.gap_share
        alike = group_by(differences.empty(self.profile), lambda cell: (cell.site, gaps[cell] >= _EMPTY_SHARE))
        for (site, is_empty), cells in alike.items():
            extent = "no values" if all(gaps[cell] == 1 for cell in cells) else "almost no values"
            extent = extent if is_empty else "mostly gaps"
            yield Finding(
                sites=(self.domains[site].name,),
                sentence=f"{self.domains[site].name} has {extent} in {self._titles(cells)}, unlike other sites.",
                advice=f"Gaps are filled with the sources' mean.{self._advice(self._ignoring(cells))}",
                kind="empty" if is_empty else "other",
                positions=self._positions(cells),
            )

    def stuck(self) -> Iterator[Finding]:
        for site, cells in group_by(differences.stuck(self.profile), lambda cell: cell.site).items():
            name = self.domains[site].name
            values = {cell: self._shown(cell.column, self.profile.commonest[cell]) for cell in cells}
            answers = self._ignoring(cells)
            if self._can_recode(cells):
                as_gaps = {str(self._column(cell).entry): {str(value): ""} for cell, value in values.items()}
                answers[f"if it was not measured at {name}"] = {("recode", name): as_gaps}
            yield Finding(
                sites=(name,),
                sentence=f"{name} is stuck at one value in {self._titles(cells)}, unlike other sites.",
                advice=f"That value is {_listed(values.values())}.{self._advice(answers)}",
                kind="stuck",
                positions=self._positions(cells),
            )

    def spikes(self) -> Iterator[Finding]:
        values = {
            cell: self._shown(cell.column, self.profile.commonest[cell]) for cell in differences.spikes(self.profile)
        }
        doubtful = [
            cell
            for cell, value in values.items()
            if not self._column(cell).values and not self._are_real(cell, [value])
        ]
        for site, cells in group_by(doubtful, lambda cell: cell.site).items():
            name = self.domains[site].name
            answers: dict[str, Edits] = {}
            if self._can_recode(cells):
                as_gaps = {str(self._column(cell).entry): {str(values[cell]): ""} for cell in cells}
                answers["if it stands for a gap"] = {("recode", name): as_gaps}
                answers["if it was measured"] = declaring("real", [(self._column(c).entry, values[c]) for c in cells])
            yield Finding(
                sites=(name,),
                sentence=f"{name} keeps repeating one value in {self._titles(cells)}, unlike other sites.",
                advice=f"That value is {_listed(values[cell] for cell in cells)}.{self._advice(answers)}",
            )

    def other_values(self) -> Iterator[Finding]:
        is_labelled = [domain.train.labels is not None for domain in self.domains]
        found = [
            each
            for each in differences.other_values(self.profile, is_labelled)
            if not self._are_real(each, self._new(each))
        ]
        for (site, is_recoded), alike in group_by(found, lambda each: (each.site, each.is_recoded)).items():
            name, first = self.domains[site].name, alike[0]
            own, usual = ([self._shown(first.column, value) for value in values] for values in (first.own, first.usual))
            sentence = f"{name} has other values in {self._titles(alike)} than the other sites."
            detail = f"In {self._column(first).title} it holds {_listed(own)}, where they hold {_listed(usual)}."
            real = declaring("real", [(self._column(each).entry, value) for each in alike for value in self._new(each)])
            answers = self._recodings(alike) | {"if the values are right": real} | self._ignoring(alike)
            yield Finding(
                sites=(name,),
                sentence=sentence,
                advice=detail + self._advice(answers),
                question=Question(f"{sentence} {detail}", answers) if is_recoded and self.advises else None,
            )

    def other_units(self) -> Iterator[Finding]:
        for site, alike in group_by(differences.other_units(self.profile), lambda each: each.site).items():
            name = self.domains[site].name
            worst = max(alike, key=lambda each: abs(np.log(each.ratio)))
            times = float(f"{max(worst.ratio, 1 / worst.ratio):.2g}")
            yield Finding(
                sites=(name,),
                sentence=f"{name} is on another scale in {counted(len(alike), 'column')}: {self._column(worst).title} "
                f"is about {times:,.15g} times {'larger' if worst.ratio > 1 else 'smaller'} than in "
                f"{self.domains[worst.usual_site].name}.",
                advice="If its units differ, convert them.",
                kind="units",
            )

    def _recodings(self, alike: Sequence[OtherValues]) -> dict[str, Edits]:
        """Return the two likely ways to recode: only the new values move, or all keep their order."""
        ways: dict[str, dict[str, dict[str, str | float]]] = {}
        for each in (each for each in alike if each.is_recoded and self._can_recode(alike)):
            new = [value for value in each.own if value not in each.usual]
            lost = [value for value in each.usual if value not in each.own]
            pairs = {
                "if the values that it shares mean the same": zip(new, lost, strict=False),
                "if its values keep their order": zip(each.own, each.usual, strict=False),
            }
            for meaning, moves in pairs.items():
                shown = {
                    str(self._shown(each.column, old)): self._shown(each.column, to) for old, to in moves if old != to
                }
                ways.setdefault(meaning, {})[str(self._column(each).entry)] = shown
        distinct = {repr(columns): meaning for meaning, columns in reversed(ways.items())}
        site = self.domains[alike[0].site].name
        if len(distinct) == 1:
            ways = {"if that is what they mean": next(iter(ways.values()))}
        return {meaning: {("recode", site): columns} for meaning, columns in ways.items()}

    def _new(self, found: OtherValues) -> list[str | float]:
        return [self._shown(found.column, value) for value in found.own if value not in found.usual]

    def _are_real(self, cell: SiteColumn | OtherValues, values: Iterable[str | float]) -> bool:
        declared = self.settings.columns.codes("real", self._column(cell).is_called)
        return {meaning_of(str(value)) for value in values} <= {meaning_of(str(code)) for code in declared}

    def _column(self, cell: SiteColumn | OtherValues | OtherUnits) -> SchemaColumn:
        return self.profile.spans[cell.column].column

    def _shown(self, column: int, value: float) -> str | float:
        """Return a profiled value as the files have it."""
        if categories := self.profile.spans[column].column.values:
            return categories[int(value)]
        number = float(str(np.float32(value)))
        return int(number) if number.is_integer() else number

    def _titles(self, cells: Sequence[SiteColumn | OtherValues]) -> str:
        return some_of([self._column(cell).title for cell in cells], _MOST_COLUMNS_NAMED)

    def _positions(self, cells: Sequence[SiteColumn]) -> tuple[int, ...]:
        return tuple(position for cell in cells for position in self.profile.spans[cell.column].positions)

    def _can_recode(self, cells: Sequence[object]) -> bool:
        return not self.is_sparse and len(cells) <= _MOST_COLUMNS_IN_A_LINE

    def _ignoring(self, cells: Sequence[SiteColumn | OtherValues]) -> dict[str, Edits]:
        # In an array, `columns.ignore` counts a label's column too, whose place is no longer known here.
        has_unknown_numbers = self.domains[0].schema is None and self.settings.columns.label
        if has_unknown_numbers or len(cells) > _MOST_COLUMNS_IN_A_LINE or len(cells) == len(self.profile.spans):
            return {}
        return {"if all sites are to do without": listing("ignore", (self._column(cell).entry for cell in cells))}

    def _advice(self, answers: dict[str, Edits]) -> str:
        return f" {advice(answers, self.settings)}" if answers and self.advises else ""


def _odd_rows(domain: Domain) -> Iterator[Finding]:
    for split in domain.splits:
        features, names = split.samples.array(), split.samples.names
        if (row := row_of_totals(features)) is not None:
            yield Finding(
                sites=(domain.name,),
                sentence=f"{domain.name} has a row of totals among its samples.",
                advice=f"{names[row]} is the sum of the other rows. Delete it, since it can spoil their answers.",
            )
        elif far := far_value(features):
            spans = feature_spans(domain.schema, domain.feature_names, [far.position])
            title = next(column.title for column, positions in spans if far.position in positions)
            yield Finding(
                sites=(domain.name,),
                sentence=f"{domain.name} has a value far beyond all others in {title}.",
                advice=f"{names[far.row]} holds {far.value:g}, where most samples stay near {far.usual:.3g}. One such "
                "value can spoil training. If it marks a missing value, replace it with a gap.",
                kind="far value",
            )


def _listed(values: Iterable[str | float]) -> str:
    shown = [str(value) for value in dict.fromkeys(values)]
    return f"{', '.join(shown[:-1])} and {shown[-1]}" if 1 < len(shown) <= _MOST_COLUMNS_NAMED else some_of(shown)
