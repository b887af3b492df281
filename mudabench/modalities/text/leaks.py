"""Tells texts that were copied from one site to another from those that are equal by chance.

Many people write "Thanks!", and many pass on the same message. How often that happens shows in how often texts repeat
within a site. So equal texts count as copies only on one of these grounds:

- They have the same id too.
- The sites share more texts than the repeats within each site explain.
- The text is long, and long texts hardly ever repeat within a site.
"""

from collections import Counter

from mudabench.data.dataset import Samples
from mudabench.modalities.features.leaks import rows_with_equal_ids, share_too_many
from mudabench.modalities.text.samples import texts_of

_LONG = 60  # In bytes of UTF-8, which is about ten words in most languages.
_SHARE_REPEATED = 0.01  # If more of the long texts than this repeat within their site, texts circulate there.


def copied_texts(first: Samples, second: Samples) -> frozenset[bytes]:
    """Return the digests of the texts that both sites hold, and that chance does not explain."""
    shared = frozenset(first.digests).intersection(second.digests)
    if not shared or share_too_many(Counter(first.digests), Counter(second.digests)):
        return shared
    copies = rows_with_equal_ids(first, second)
    ours = _count_long_texts(first)
    theirs = _count_long_texts(second)
    repeated = sum(count > 1 for counts in (ours, theirs) for count in counts.values())
    if repeated <= _SHARE_REPEATED * (len(ours) + len(theirs)):
        copies |= {digest for digest in shared if ours[digest] == theirs[digest] == 1}
    return frozenset(copies)


def _count_long_texts(samples: Samples) -> Counter[bytes]:
    pairs = zip(samples.digests, texts_of(samples), strict=True)
    return Counter(digest for digest, text in pairs if len(text.encode()) >= _LONG)
