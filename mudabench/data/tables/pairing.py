"""Proposing which of the usual values each of a site's own words stands for.

A wrong pair would invert a column without a sign, so words are paired only by what they say, and never by their order.
"""

from collections.abc import Iterable, Sequence

from mudabench.data.tables.questions import NewValue

_NO_AND_YES = {"no": 0, "n": 0, "false": 0, "yes": 1, "y": 1, "true": 1}


def pair_words(words: Sequence[str], values: Sequence[str | float]) -> dict[str, NewValue]:
    """Return the value that each word stands for. Unless all the pairs are plain, each is `...`, for the user."""
    if len(words) == len(values) == 1:
        return {words[0]: values[0]}
    matches = {word: [value for value in values if _say_the_same(word, value, values)] for word in words}
    if all(len(found) == 1 for found in matches.values()):
        return {word: found[0] for word, found in matches.items()}
    return dict.fromkeys(words, ...)


def with_blanks_explained(meaning: str, pairs: Iterable[dict[str, NewValue]]) -> str:
    """Return an answer's meaning, with a word on what to fill in if any of its pairs is open."""
    has_blanks = any(... in each.values() for each in pairs)
    return f"{meaning}, with each ... replaced by its value at the other sites" if has_blanks else meaning


def _say_the_same(word: str, value: str | float, values: Sequence[str | float]) -> bool:
    word = word.casefold()
    if not isinstance(value, str):
        return set(values) == {0, 1} and _NO_AND_YES.get(word) == value
    value = value.casefold()
    if word in _NO_AND_YES and value in _NO_AND_YES:
        return _NO_AND_YES[word] == _NO_AND_YES[value]
    return word.startswith(value) or value.startswith(word)
