"""The ways in which a column at one site can stand out. Each yields the pairs of site and column that do.

The thresholds leave ordinary shifts alone: other means, spreads, class mixes and shares of missing values.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mudabench.data.comparison.profiles import WIDE, Profile

_FEWEST_ROWS = 8
_CHANCE = 0.01  # the accepted probability that any column of any site is named by chance
_MORE_MISSING = 0.5  # the share of rows by which a site has more missing values than the fullest site
_STUCK_SHARE = 0.99
_SPIKE_SHARE = 0.2  # of a site's known values
_SPIKE_RATIO = 10  # times that value's share at other sites
_PEAK_RATIO = 3  # times the share of the site's next commonest value
_FEW_VALUES = 12
_USES_OF_A_VALUE = 4  # rows for each value, on average. With fewer, a small site's measurements look like codes.
_FEWEST_ON_A_SCALE = 4
_NEW_SHARE = 0.05  # the least share of a site's rows with values that the other sites lack
_ODD_SHARE = 0.1  # the same, for a site that has all the usual values too
_SWAPPED_SHARE = 0.25  # the least share of the usual values that a small site must lack to count as recoded
_USUAL_SHARE = 0.02  # A value with less is rare, and a column with one rare value may have others that were not seen.

_FAR_RATIO = 7  # so that a factor of 10 is found in spite of noise
_LEAST_RATIO = 1.5  # enough for a column that varies and lies wholly apart, as Fahrenheit does from Celsius
_LEAST_SPREAD_RATIO = 2  # other units change the spread too, and an offset does not
_APART = 1.5  # in standard deviations of a column's logarithms
_PLAINLY_APART = 5
_SHARE_APART = 0.1  # Among many columns, fewer than this lie a little apart by chance.


class SiteColumn(NamedTuple):
    """One column at one site."""

    site: int
    column: int


class OtherValues(NamedTuple):
    """A column in which a site has values that the other sites lack."""

    site: int
    column: int
    own: list[float]
    usual: list[float]
    is_recoded: bool  # whether they seem to stand in place of usual values, which the site lacks


class OtherUnits(NamedTuple):
    """A column that is `ratio` times larger at one site than at the usual site."""

    site: int
    column: int
    ratio: float
    usual_site: int


def empty(profile: Profile) -> Iterator[SiteColumn]:
    """Yield the columns that are mostly missing at a site, and mostly known at another."""
    missing = profile.missing_share
    stands_out = (missing - missing.min(axis=0) >= _MORE_MISSING) & (profile.rows >= _FEWEST_ROWS)
    yield from _cells(stands_out)


def stuck(profile: Profile) -> Iterator[SiteColumn]:
    """Yield the columns that have one value at a site, where they vary too much at the others for that to be chance."""
    is_filled = profile.known >= _FEWEST_ROWS
    is_constant = is_filled & (profile.commonest_share >= _STUCK_SHARE)
    varies = is_filled & ~is_constant
    mostly_varies = varies.sum(axis=0) >= is_constant.sum(axis=0)
    is_measured = (varies & (profile.distinct > _FEW_VALUES) & (profile.commonest_share < 0.5)).any(axis=0)
    for site, column in _cells(is_constant & (mostly_varies | is_measured)):
        value = profile.commonest[site, column]
        if len(profile.spans) > WIDE and (profile.commonest[varies[:, column], column] == value).any():
            continue  # among many counts, as of words, some are bound to be missing at a site
        other_values = 1 - profile.share_of(value, column)[varies[:, column]].max()
        # An ordinary shift may halve the share of the other values.
        if (1 - other_values / 2) ** profile.known[site, column] < _CHANCE / profile.known.size:
            yield SiteColumn(site, column)


def spikes(profile: Profile) -> Iterator[SiteColumn]:
    """Yield the columns of measurements in which a site keeps repeating one value, as if it had imputed it."""
    share = profile.commonest_share
    repeats = (share >= _SPIKE_SHARE) & (share < _STUCK_SHARE) & (share * profile.known >= _FEWEST_ROWS)
    for site, column in _cells(repeats & (share >= _SPIKE_RATIO * share.min(axis=0) / 2)):
        others = (np.arange(len(share)) != site) & (profile.distinct[:, column] > _FEW_VALUES)
        elsewhere = profile.share_of(profile.commonest[site, column], column)[others]
        is_rare_elsewhere = others.any() and share[site, column] >= _SPIKE_RATIO * np.median(elsewhere)
        if is_rare_elsewhere and _towers_over_the_rest(profile.shares(site, column)):
            yield SiteColumn(site, column)


def _towers_over_the_rest(shares: dict[float, float]) -> bool:
    """Return whether one value is far commoner than any other. Rounded measurements peak too, but more gently."""
    highest, *others = sorted(shares.values(), reverse=True)
    return highest >= _PEAK_RATIO * others[0]


def other_values(profile: Profile, is_source: Sequence[bool]) -> Iterator[OtherValues]:
    """Yield the columns of a few values in which a site has values that most others never do."""
    is_category = np.array([bool(span.column.values) for span in profile.spans])
    repeats = profile.known >= np.maximum(_FEWEST_ROWS, _USES_OF_A_VALUE * profile.distinct)
    has_few = repeats & (profile.distinct > 1) & ((profile.distinct <= _FEW_VALUES) | is_category)
    quantiles = profile.quantiles
    differs = (np.fmin.reduce(quantiles) != np.fmax.reduce(quantiles)).any(axis=0)
    for column in np.flatnonzero((2 * has_few.sum(axis=0) > len(has_few)) & (differs | is_category)).tolist():
        shares = {site: profile.shares(site, column) for site in np.flatnonzero(has_few[:, column]).tolist()}
        # The usual values are those of most sites. In a tie they are a source's.
        sites_with = Counter(tuple(of_site) for of_site in shares.values())
        usual_site = max(shares, key=lambda site: (sites_with[tuple(shares[site])], is_source[site]))
        for site in shares.keys() - {usual_site}:
            if found := _against_the_others(site, column, shares, usual_site, profile):
                yield found


def _against_the_others(
    site: int, column: int, shares: dict[int, dict[float, float]], usual_site: int, profile: Profile
) -> OtherValues | None:
    """Compare one site's values with the usual ones. `shares` has each site's share of each value."""
    own = shares[site]
    usual = shares[usual_site]
    others = [of_site for other, of_site in shares.items() if other != site]
    rows = int(profile.known[site, column])
    log_chance = math.log(_CHANCE / profile.known.size)

    def at_most_sites(value: float) -> float:
        """Return the share that more than half of the other sites reach."""
        return sorted(of_site.get(value, 0) for of_site in others)[(len(others) - 1) // 2]

    new_share = sum(share for value, share in own.items() if value not in usual and not at_most_sites(value))
    lost_share = sum(min(share, at_most_sites(value)) for value, share in usual.items() if value not in own)
    rows_elsewhere = int(profile.known[:, column].sum()) - rows
    # A value is new if the other sites' rows would almost surely have shown it, even at half its share here.
    is_new = new_share >= _NEW_SHARE and rows_elsewhere * math.log1p(-new_share / 2) < log_chance
    if not is_new:
        return None
    is_surely_lost = rows * math.log1p(-lost_share / 2) < log_chance
    is_recoded = is_surely_lost or (len(own) == len(usual) and lost_share >= _SWAPPED_SHARE)
    if profile.spans[column].column.values:
        # Beside a word that all sites share, a new one is more likely a new category, such as another make of scanner.
        is_recoded = is_recoded and own.keys().isdisjoint(usual)
    elif len(usual) >= _FEWEST_ON_A_SCALE:
        # A shift along a scale of ratings or counts gains values at one end, and loses them at the other.
        step = min(np.diff(list(usual)))
        is_off_the_scale = min(own) < min(usual) - 2 * step or max(own) > max(usual) + 2 * step
        unlike = [of_site for of_site in others if of_site.keys() != own.keys()]
        is_alone = not any(value in of_site for of_site in unlike for value in own.keys() - usual.keys())
        is_recoded = is_recoded and is_alone and len(own) == len(usual) and min(usual.values()) >= _USUAL_SHARE
        if not (is_recoded or (is_off_the_scale and min(usual.values()) >= _USUAL_SHARE)):
            return None
    if is_recoded or new_share >= _ODD_SHARE:
        return OtherValues(site, column, list(own), list(usual), is_recoded)
    return None


def other_units(profile: Profile) -> Iterator[OtherUnits]:
    """Yield the columns that are far larger or smaller at a site than at the middle site."""
    is_number = np.array([not span.column.values for span in profile.spans])
    sizes = np.where(is_number & (profile.commonest_share < _STUCK_SHARE), profile.log_size, np.nan)
    # The sizes are logarithms, so a difference between two is the logarithm of a ratio.
    measured = np.count_nonzero(~np.isnan(sizes), axis=0)
    every = np.arange(sizes.shape[1])
    middle = np.argsort(sizes, axis=0)[measured // 2, every]  # NaN sorts last
    log_ratios = sizes - sizes[middle, every]
    middle_noise = profile.log_spread[middle, every]
    noise = np.maximum(profile.log_spread, middle_noise)
    spread = profile.spread
    middle_spread = spread[middle, every]
    spread_follows = np.where(
        log_ratios > 0, spread >= _LEAST_SPREAD_RATIO * middle_spread, middle_spread >= _LEAST_SPREAD_RATIO * spread
    )

    far = spread_follows & (np.abs(log_ratios) > np.maximum(np.log(_FAR_RATIO), _APART * noise))
    varies = np.minimum(profile.log_spread, middle_noise) > 1e-3
    plain = (far | (varies & (np.abs(log_ratios) > np.log(_LEAST_RATIO)))) & (
        np.abs(log_ratios) > _PLAINLY_APART * noise
    )
    far |= plain
    is_many = far.sum(axis=1) > _SHARE_APART * np.count_nonzero(~np.isnan(log_ratios), axis=1)
    for site, column in _cells(far & (plain.any(axis=1) | is_many)[:, None]):
        yield OtherUnits(site, column, float(np.exp(log_ratios[site, column])), int(middle[column]))


def _cells(holds: NDArray[Any]) -> Iterator[SiteColumn]:
    """Return the places at which an array of (sites, columns) is true."""
    return (SiteColumn(site, column) for site, column in np.argwhere(holds).tolist())
