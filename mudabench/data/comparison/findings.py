"""The comparison's findings in words, each with the lines of `dataset.toml` that act on it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mudabench.core.grouping import group_by
from mudabench.core.spelling import name_key
from mudabench.core.text import counted, joined_with_and, some_of
from mudabench.data.arrays.sparse import SparseRows
from mudabench.data.comparison import differences
from mudabench.data.comparison.differences import OtherUnits, OtherValues, SiteColumn
from mudabench.data.comparison.odd_rows import far_value, row_of_totals
from mudabench.data.comparison.profiles import FeatureRows, Profile, Span, profile_sites, profiled_positions
from mudabench.data.dataset import Domain, Finding
from mudabench.data.settings import DatasetSettings
from mudabench.data.tables.columns import meaning_of
from mudabench.data.tables.pairing import pair_words, with_blanks_explained
from mudabench.data.tables.questions import Edits, NewValue, Question, advice, declaring, listing
from mudabench.data.tables.schema import SchemaColumn, feature_spans

_EMPTY_SHARE = 0.9
_MOST_COLUMNS_NAMED = 8
_MOST_COLUMNS_IN_A_LINE = 50


def compare_sites(
    domains: Sequence[Domain], settings: DatasetSettings, *, advises: bool, new_site: str | None
) -> tuple[Finding, ...]:
    """Return what stands out at each site against the others.

    With `advises`, findings give lines of settings. Where the sites disagree evenly, `new_site` is the odd one.
    """
    sites: list[FeatureRows] = [domain.train.samples.array() for domain in domains]
    first = domains[0]
    spans = [Span(*span) for span in feature_spans(first.schema, first.feature_names, profiled_positions(sites))]
    comparison = _Comparison(domains, profile_sites(sites, spans), settings, isinstance(sites[0], SparseRows), advises)
    is_source = [
        domain.train.labels is not None and name_key(domain.name) != name_key(new_site or "") for domain in domains
    ]
    return (
        *comparison.empty(),
        *comparison.stuck(),
        *comparison.other_values(is_source),
        *comparison.spikes(),
        *comparison.other_units(),
        *(finding for domain in domains for finding in _odd_rows(domain)),
    )


@dataclass(frozen=True)
class _Comparison:
    """Puts into words what the function of the same name in `differences` finds, with one finding for each site."""

    domains: Sequence[Domain]
    profile: Profile
    settings: DatasetSettings
    is_sparse: bool
    advises: bool

    def empty(self) -> Iterator[Finding]:
        missing = self.profile.missing_share
        alike = group_by(differences.empty(self.profile), lambda cell: (cell.site, missing[cell] >= _EMPTY_SHARE))
        for (site, is_empty), cells in alike.items():
            if all(missing[cell] == 1 for cell in cells):
                extent = "no values"
            else:
                extent = "almost no values" if is_empty else "mostly missing values"
            yield Finding(
                sites=(self.domains[site].name,),
                sentence=f"{self.domains[site].name} has {extent} in {self._titles(cells)}, unlike other sites.",
                advice=f"Missing values are filled with the sources' mean.{self._advice(self._ignoring(cells))}",
                kind="empty" if is_empty else "other",
                positions=self._positions(cells),
            )

    def stuck(self) -> Iterator[Finding]:
        for site, cells in group_by(differences.stuck(self.profile), lambda cell: cell.site).items():
            name = self.domains[site].name
            values = {cell: self._shown(cell.column, self.profile.commonest[cell]) for cell in cells}
            answers = self._ignoring(cells)
            if self._can_recode(cells):
                as_missing = {str(self._column(cell).entry): {str(value): ""} for cell, value in values.items()}
                answers[f"if it was not measured at {name}"] = {("recode", name): as_missing}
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
                as_missing = {str(self._column(cell).entry): {str(values[cell]): ""} for cell in cells}
                answers["if it marks a missing value"] = {("recode", name): as_missing}
                answers["if it was measured"] = declaring("real", [(self._column(c).entry, values[c]) for c in cells])
            yield Finding(
                sites=(name,),
                sentence=f"{name} keeps repeating one value in {self._titles(cells)}, unlike other sites.",
                advice=f"That value is {_listed(values[cell] for cell in cells)}.{self._advice(answers)}",
            )

    def other_values(self, is_source: Sequence[bool]) -> Iterator[Finding]:
        found = [
            each
            for each in differences.other_values(self.profile, is_source)
            if not self._are_real(each, self._new(each))
        ]
        for (site, is_recoded), alike in group_by(found, lambda each: (each.site, each.is_recoded)).items():
            name = self.domains[site].name
            first = alike[0]
            own = [self._shown(first.column, value) for value in first.own]
            usual = [self._shown(first.column, value) for value in first.usual]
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
        """Return the two likely ways to recode: only the new values move, or all values keep their order."""
        recoded = [each for each in alike if each.is_recoded]
        if not recoded or not self._can_recode(alike):
            return {}
        only_new = {str(self._column(each).entry): self._pairs(each, keep_order=False) for each in recoded}
        in_order = {str(self._column(each).entry): self._pairs(each, keep_order=True) for each in recoded}
        ways = {"if the values that it shares mean the same": only_new, "if its values keep their order": in_order}
        if only_new == in_order:
            ways = {"if that is what they mean": only_new}
        site = self.domains[alike[0].site].name
        return {
            with_blanks_explained(meaning, by_column.values()): {("recode", site): by_column}
            for meaning, by_column in ways.items()
        }

    def _pairs(self, found: OtherValues, *, keep_order: bool) -> dict[str, NewValue]:
        """Return the usual value that each of a site's own may stand for."""
        own = [self._shown(found.column, value) for value in found.own]
        usual = [self._shown(found.column, value) for value in found.usual]
        if self._column(found).values:
            return pair_words(list(map(str, own)), usual)
        if not keep_order:
            shared = set(own) & set(usual)
            own = [value for value in own if value not in shared]
            usual = [value for value in usual if value not in shared]
        return {str(old): new for old, new in zip(own, usual, strict=False) if old != new}

    def _new(self, found: OtherValues) -> list[str | float]:
        """Return the site's values that the other sites lack."""
        return [self._shown(found.column, value) for value in found.own if value not in found.usual]

    def _are_real(self, cell: SiteColumn | OtherValues, values: Iterable[str | float]) -> bool:
        """Return whether `columns.real` has accepted all these values of a column."""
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
    """Yield a finding for a row of totals, or else for a value that lies far beyond the others."""
    for split in domain.splits:
        features = split.samples.array()
        names = split.samples.names
        row = row_of_totals(features)
        if row is not None:
            yield Finding(
                sites=(domain.name,),
                sentence=f"{domain.name} has a row of totals among its samples.",
                advice=f"{names[row]} is the sum of the other rows. Delete it, since it is no sample.",
            )
        elif far := far_value(features):
            spans = feature_spans(domain.schema, domain.feature_names, [far.position])
            title = next(column.title for column, positions in spans if far.position in positions)
            yield Finding(
                sites=(domain.name,),
                sentence=f"{domain.name} has a value far beyond all others in {title}.",
                advice=f"{names[far.row]} holds {far.value:g}, where most samples stay near {far.usual:.3g}. One such "
                "value can spoil most methods' training. If it marks a missing value, empty the cell.",
                kind="far value",
            )


def _listed(values: Iterable[str | float]) -> str:
    return joined_with_and([str(value) for value in dict.fromkeys(values)], _MOST_COLUMNS_NAMED)
