"""Makes the domains' labels agree, and refuses labels that may not mean the same in all domains."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from itertools import combinations

import numpy as np

from mudabench.core.errors import MudabenchError
from mudabench.core.grouping import group_by
from mudabench.core.spelling import name_key, usual_spellings
from mudabench.core.text import some_of
from mudabench.data.layouts.found import FoundDomain, FoundSplit, Reading
from mudabench.data.settings import SETTINGS_FILE, SPELLINGS_ADVICE, DatasetSettings, by_domain, for_domain
from mudabench.data.tables.cells import as_number

_Domains = dict[str, FoundDomain]

_SLIP = 0.2  # a spelling with less of its class's samples than this is a typing slip
_MOST_UNIQUE = 0.2  # the share of samples whose class may occur only once
_MOST_EVENLY_SPACED = 20  # classes may be grades, such as 0.5 to 5 stars


def settle_labels(domains: _Domains, reading: Reading) -> None:
    """Apply the settings on labels to the domains, in place, and check their spelling and numbering."""
    settings = reading.settings
    for name, domain in domains.items():
        if settings.spellings is None:
            for split in domain.values():
                _check_spellings(name, split, reading.warnings)
        _relabel(name, domain, settings)
    if settings.spellings != "distinct":
        _settle_decimals([split for domain in domains.values() for split in domain.values() if _has_decimals(split)])
    _drop_placeholders(domains, reading.warnings)
    if isinstance(settings.first_label, dict):
        _renumber(domains, settings.first_label)
    if not isinstance(settings.first_label, int):
        _check_numbering(domains, reading)


def is_a_slip(uses: Collection[int]) -> bool:
    """Return whether one spelling has so many of the uses that the others are typing slips."""
    return max(uses) > (1 - _SLIP) * sum(uses)


def _check_spellings(domain: str, split: FoundSplit, warnings: list[str]) -> None:
    """Warn about labels in one split that differ only in spelling, and refuse them if both are common.

    `a` and `A` in two domains are one class. Side by side in one domain, they may be two.
    """
    written = [unicodedata.normalize("NFC", label) for label in split.written or split.labels]
    counts = Counter(written)
    doubtful: list[str] = []
    slips: list[str] = []
    for key, spellings in group_by(sorted(filter(None, counts)), name_key).items():
        if len(spellings) > 1 and not _in_one_class_folder(split, written, key):
            uses = [counts[spelling] for spelling in spellings]
            shown = " / ".join(map(repr, spellings))
            if is_a_slip(uses):
                slips.append(shown)
            else:
                doubtful.append(shown)
    if doubtful:
        raise MudabenchError(f"{domain} has labels that look alike: {some_of(doubtful + slips)}. {SPELLINGS_ADVICE}")
    if slips:
        warnings.append(f"In {domain}, {some_of(slips)} are taken as one class. {SPELLINGS_ADVICE}")


def _in_one_class_folder(split: FoundSplit, written: list[str], key: str) -> bool:
    """Return whether the samples with these spellings, and no others, lie in the folder of their class."""
    folders = [name.rpartition("/")[0].rpartition("/")[2] for name in split.names]
    in_class = [name_key(label) == key for label in written]
    first = in_class.index(True)
    folder = folders[first]
    label = split.labels[first]
    return name_key(folder) == name_key(label) and in_class == [other == folder for other in folders]


def _relabel(name: str, domain: FoundDomain, settings: DatasetSettings) -> None:
    """Apply the `relabel` setting to one domain."""
    if given := for_domain(settings.relabel, name):
        key = settings.class_key
        present = {key(label) for split in domain.values() for label in set(split.labels)}
        if absent := [old for old in given if key(old) not in present]:
            raise MudabenchError(f"{SETTINGS_FILE} relabels {absent[0]!r} in {name}, which has no such label.")
        new = {key(old): str(label) for old, label in given.items()}
        for split in domain.values():
            split.labels = [new.get(key(label), label) for label in split.labels]


def _has_decimals(split: FoundSplit) -> bool:
    """Return whether the labels of an array or a table are all numbers, and some are not whole."""
    numbers = [as_number(label, ".") for label in set(split.labels) - {""}]
    return bool(split.shape) and None not in numbers and any(number % 1 for number in numbers if number)


def _settle_decimals(splits: list[FoundSplit]) -> None:
    """Accept labels such as the diagnosis code 401.9 if they repeat as classes do, and spell them alike."""
    if not splits:
        return
    values = {label: as_number(label, ".") or 0.0 for split in splits for label in set(split.labels) - {""}}
    counts = Counter(values[label] for split in splits for label in split.labels if label)
    if _are_measurements(counts):
        raise MudabenchError(
            f"The labels look like measurements: {counts.total():,} samples, such as {splits[0].names[0]}, have "
            f"{len(counts):,} different values from {min(counts):g} to {max(counts):g}. mudabench only classifies, so "
            "bin them into classes, as pandas.cut does with the same edges for all domains. If each value is a class, "
            f'write spellings = "distinct" in {SETTINGS_FILE}.'
        )
    if all(count == 1 for value, count in counts.items() if value % 1):
        samples = zip(splits[0].names, splits[0].labels, strict=True)
        name, label = next((name, label) for name, label in samples if values.get(label, 0) % 1)
        raise MudabenchError(f"The label {label} of {name} is no whole number, and no other sample has it. Mend it.")
    # One site may write 0.50 for another's 0.5. Side by side in one, 250.10 and 250.1 are two codes.
    spelled = [set(split.labels) - {""} for split in splits]
    if all(len({values[label] for label in labels}) == len(labels) for labels in spelled):
        usual = usual_spellings((label for labels in spelled for label in labels), lambda label: str(values[label]))
        for split in splits:
            split.labels = [label and usual[str(values[label])] for label in split.labels]


def _are_measurements(counts: Counter[float]) -> bool:
    """Return whether many values occur once, or many lie side by side on a scale, as rounded measurements do."""
    if list(counts.values()).count(1) > max(1, _MOST_UNIQUE * counts.total()):
        return True
    steps = np.diff(sorted(counts))
    return len(counts) > _MOST_EVENLY_SPACED and bool(np.median(steps) < 1.5 * steps.min())


def _drop_placeholders(domains: _Domains, warnings: list[str]) -> None:
    """Remove a part's labels if they are all one word that is no class elsewhere, such as `unknown` or `-1`."""
    keys = {
        name: {name_key(label) for split in domain.values() for label in set(split.labels)}
        for name, domain in domains.items()
    }
    real = set().union(*(classes for classes in keys.values() if len(classes) > 1))
    for name, domain in domains.items():
        for split in domain.values():
            labels = set(map(name_key, split.labels))
            if real and len(labels) == 1 and not labels & real and split.labels[0]:
                warnings.append(f"{name}'s only label, {split.labels[0]!r}, is no class elsewhere, and is ignored.")
                split.labels = [""] * len(split.labels)


def _number(label: str) -> int | None:
    match = re.fullmatch(r"([-+]?[0-9]{1,18})(\.0*)?", label.strip())
    return int(match[1]) if match else None


def _numbers(*splits: FoundSplit) -> set[int]:
    """Return the splits' labels as integers, or an empty set if any label is not a whole number."""
    numbers = [_number(label) for split in splits for label in set(split.labels) if label]
    return set() if None in numbers else {number for number in numbers if number is not None}


def _renumber(domains: _Domains, firsts: dict[str, int]) -> None:
    """Shift the labels of the domains in `firsts`, which has their first labels, onto the numbering of the rest."""
    unmoved = [_numbers(*domain.values()) for name, domain in domains.items() if for_domain(firsts, name) is None]
    rest = [min(numbers) for numbers in unmoved if numbers]
    start = min(rest or firsts.values(), default=0)
    for name, domain in domains.items():
        first = for_domain(firsts, name)
        if first is not None and _is_labelled(domain):
            numbers = _numbers(*domain.values())
            if not numbers or min(numbers) < first:
                fault = f"has the label {min(numbers)}" if numbers else "has names for labels"
                raise MudabenchError(f"{SETTINGS_FILE} gives {name} a first_label of {first}, but it {fault}.")
            for split in domain.values():
                split.labels = [label and str((_number(label) or 0) - first + start) for label in split.labels]


def _is_labelled(domain: FoundDomain) -> bool:
    return any(any(split.labels) for split in domain.values())


def _check_numbering(domains: _Domains, reading: Reading) -> None:
    """Refuse or warn where the domains seem to number their classes in different ways."""
    labelled = {name: _numbers(*domain.values()) for name, domain in domains.items() if _is_labelled(domain)}
    numbered = {name: numbers for name, numbers in labelled.items() if numbers}
    _refuse_shifted_parts({name: domains[name] for name in numbered})
    if len(numbered) > 1:
        _refuse_signs(numbered)
        _refuse_shift(numbered, reading.settings)
        reading.warnings.extend(_doubts(numbered, reading.settings)[:1])
    named = [name for name in labelled if name not in numbered]
    if len(numbered) > 1 and len(named) > 1:  # a single odd domain is pointed out with its classes
        reading.warnings.append(
            f"{some_of(list(numbered))} have numbers for labels, and {some_of(named)} have names. To say which is "
            f"which, use relabel in {SETTINGS_FILE}."
        )


def _span(numbers: set[int]) -> str:
    return f"{min(numbers)} to {max(numbers)}"


def _refuse_shifted_parts(domains: _Domains) -> None:
    """Refuse a domain whose test labels are its training labels plus or minus one."""
    for name, domain in domains.items():
        train, test = (_numbers(domain[part]) if part in domain else set() for part in ("train", "test"))
        if len(train) > 1 and any({number + shift for number in train} == test for shift in (-1, 1)):
            raise MudabenchError(
                f"{name} numbers its classes {_span(train)} in its training part and {_span(test)} in its test part, "
                f"a shift by one. Number them alike, or, if that is meant, write first_label = {min(train | test)} in "
                f"{SETTINGS_FILE}."
            )


def _refuse_signs(numbered: dict[str, set[int]]) -> None:
    """Refuse two classes that are -1 and 1 in some domains, and 0 and 1, or 1 and 2, in the others."""
    signed = [name for name, numbers in numbered.items() if numbers == {-1, 1}]
    plain = [name for name, numbers in numbered.items() if numbers in ({0, 1}, {1, 2})]
    if signed and plain and len(signed) + len(plain) == len(numbered):
        low, high = sorted(numbered[plain[0]])
        raise MudabenchError(
            f"The labels of {some_of(signed)} are -1 and 1, and those of {some_of(plain)} are {low} and {high}. Say "
            f"which is which in {SETTINGS_FILE}, as in {by_domain('relabel', signed, f'{{ -1 = {low}, 1 = {high} }}')}."
        )


def _refuse_shift(numbered: dict[str, set[int]], settings: DatasetSettings) -> None:
    """Refuse labels that look shifted by one: some domains have the lowest number, others the highest, none both."""
    every = set().union(*numbered.values())
    lowest = min(every)
    highest = max(every)
    low = [name for name, numbers in numbered.items() if lowest in numbers]
    high = [name for name, numbers in numbered.items() if highest in numbers]
    below = set().union(*(numbered[name] for name in low))
    above = set().union(*(numbered[name] for name in high))
    is_shifted = min(above) == lowest + 1 and max(below) == highest - 1
    if set(low) & set(high) or not is_shifted or len(every) < 3:
        return
    # The advice moves the side that has fewer domains.
    (odd, ours), (rest, theirs) = sorted([(high, above), (low, below)], key=lambda side: len(side[0]))
    if any(for_domain(settings.first_label, name) is None for name in odd):
        swap = f"{{ {min(ours - theirs)} = {min(theirs - ours)} }}"
        raise MudabenchError(
            f"The labels of {some_of(odd)} run from {_span(ours)}, and those of {some_of(rest)} from {_span(theirs)}: "
            f"a shift by one. In {SETTINGS_FILE}, write {by_domain('first_label', odd, min(ours))} to line them up, "
            f"or first_label = {lowest} if a number already means the same class everywhere. If only one label "
            f"differs, as where 10 is the digit 0, write {by_domain('relabel', odd, swap)}."
        )


def _doubts(numbered: dict[str, set[int]], settings: DatasetSettings) -> list[str]:
    """Return warnings for numberings that may be a mistake, or may only mean that domains have different classes."""
    unstated = {name: numbers for name, numbers in numbered.items() if for_domain(settings.first_label, name) is None}
    every = set().union(*numbered.values())
    advice = f"If a number means the same class everywhere, write first_label = {min(every)} in {SETTINGS_FILE}"
    doubts = [
        f"{first} and {second} have {len(ours)} classes each, numbered {_span(ours)} and {_span(theirs)}, but not the "
        f"same ones. {advice}; if not, use first_label by domain, or relabel."
        for (first, ours), (second, theirs) in combinations(unstated.items(), 2)
        if len(ours) == len(theirs) and ours != theirs and ours & theirs and every not in numbered.values()
    ]
    return doubts + [
        f"{name} has no label 0, which other domains have, and may count from 1. {advice}; if not, "
        f"{by_domain('first_label', [name], 1)}."
        for name, numbers in unstated.items()
        if min(every) == 0 and min(numbers) == 1 and len(numbers) > 1
    ]
