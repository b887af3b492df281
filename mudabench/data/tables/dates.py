"""Recognising columns of dates or times, in the formats that people and programs write."""

import re
from collections.abc import Sequence
from itertools import islice

import numpy as np

from mudabench.data.tables.columns import Column

_MOST_WORDS_TRIED = 1000

_MONTH = (
    r"(jan(uary?)?|feb(ruary?)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t(ember)?)?|oct(ober)?|nov(ember)?"
    r"|dec(ember)?)\.?"
)
_WEEKDAY = r"(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?,? "
_DAY_NUMBER = r"(0?[1-9]|[12]\d|3[01])"
_MONTH_NUMBER = r"(0?[1-9]|1[0-2])"
_YEAR = r"(19|20)\d\d"
_ORDINAL = r"(st|nd|rd|th|\.)?"
_TIME = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)?\s?([ap]m)?\s?(z|utc|gmt|[a-z]{1,3}[dse]t|[-+]\d\d:?\d\d)?"
_DAYS = (
    rf"{_YEAR}[-/](0[1-9]|1[0-2])",  # 2021-03
    rf"{_YEAR}-W[0-5]\d",  # 2021-W03
    rf"{_MONTH_NUMBER}/{_YEAR}",  # 3/2021
    rf"\d{{4}}[-/._]{_MONTH_NUMBER}[-/._]{_DAY_NUMBER}",  # 2021-03-14
    rf"\d{{4}}\u5e74{_MONTH_NUMBER}\u6708{_DAY_NUMBER}\u65e5",  # 2021年3月14日
    rf"{_YEAR}\d{{4}}T\d{{4,6}}Z?",  # 20210314T0930
    rf"{_DAY_NUMBER}[-/.]\s?{_DAY_NUMBER}[-/.]\s?(\d\d)?\d\d",  # 14.03.2021 and 3/14/21
    rf"({_WEEKDAY})?(\d{{1,4}}{_ORDINAL}[-/ ]?)?{_MONTH}[-/ ]?(\d{{1,2}}{_ORDINAL},?[-/ ])?\d{{2,4}}",  # 14 Mar 2021
    rf"{_WEEKDAY}{_MONTH} +{_DAY_NUMBER} {_TIME} {_YEAR}",  # Sun Mar 14 09:30:00 2021
    rf"{_DAY_NUMBER}[-/ ]{_MONTH}",  # 14-Mar
)
_DATE = re.compile(rf"(?i)({'|'.join(_DAYS)})(,?[ T:]{_TIME})?|{_TIME}")


def are_written_dates(columns: Sequence[Column]) -> bool:
    """Return whether most of the distinct cells are dates. The others may say that a date is unknown.

    Numbers count among the others, since a spreadsheet may have turned one measurement into `1-Mar`.
    """
    cells = (cell for column in columns for cell in column.categories().categories)
    matches = [bool(_DATE.fullmatch(cell)) for cell in islice(cells, _MOST_WORDS_TRIED)]
    return 2 * sum(matches) > len(matches)


def are_compact_dates(numbers: np.ndarray) -> bool:
    """Return whether all the numbers are days, written as 20210314."""
    if numbers.min() < 1900_01_01 or numbers.max() > 2100_12_31:
        return False
    dates = numbers.astype(np.int64)
    days = dates % 100
    months = dates // 100 % 100
    return bool(np.isin(days, range(1, 32)).all() and np.isin(months, range(1, 13)).all())
