"""Finding the words that are much more or much less common at a new site."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from mudabench.data.dataset import Domain
from mudabench.modalities.showing import MOST_CHANGES_SHOWN, Change, Differences, pooled_parts
from mudabench.modalities.text.samples import texts_of

_TEXTS_COMPARED = 2000
_CHARACTERS_READ = 2000  # of each text
_LEAST_STANDARD_ERRORS = 4.0  # Thousands of words are compared, so smaller gaps arise by chance.
_WORD = re.compile(r"\w{2,30}")


def word_differences(sources: Sequence[Domain], target: Domain) -> Differences:
    """Return the words whose share of the texts differs most between the pooled sources and the target."""
    old, old_total = _texts_with_each_word(sources)
    new, new_total = _texts_with_each_word([target])

    def gap(word: str) -> float:
        return abs(old[word] / old_total - new[word] / new_total)

    def is_clear(word: str) -> bool:
        share = (old[word] + new[word]) / (old_total + new_total)
        standard_error = math.sqrt(share * (1 - share) * (1 / old_total + 1 / new_total))
        return gap(word) > _LEAST_STANDARD_ERRORS * standard_error

    words = sorted(filter(is_clear, old | new), key=lambda word: (-gap(word), word))
    changes = [
        Change(word, f"in {old[word] / old_total:.0%} of texts", f"in {new[word] / new_total:.0%} of texts")
        for word in words[:MOST_CHANGES_SHOWN]
    ]
    explanation = "These words differ most in how often they are used." if changes else "No word clearly differs."
    return Differences(subject="Word", explanation=explanation, changes=changes)


def _texts_with_each_word(domains: Sequence[Domain]) -> tuple[Counter[str], int]:
    """Count the texts that hold each word, among some of the domains' texts. Also return how many were read."""
    texts = [text for part in pooled_parts(domains, _TEXTS_COMPARED) for text in texts_of(part)]
    counts: Counter[str] = Counter()
    for text in texts:
        counts.update(set(_WORD.findall(text[:_CHARACTERS_READ].casefold())))
    return counts, len(texts)
