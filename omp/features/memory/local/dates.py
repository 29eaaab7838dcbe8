"""The time that a query asks about."""

import re
from calendar import isleap
from datetime import date, datetime, time, timedelta

from msgspec import Struct

MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
MONTH_NUMBERS = {name: number for number, month in enumerate(MONTHS, 1) for name in (month, month[:3])}
UNIT_DAYS = {"day": 1, "week": 7, "month": 30, "year": 365}
RELATIVE_WORDS = frozenset({"today", "yesterday", "ago", "last", "this", "past", *WEEKDAYS})
YEARS_TRIED = 10
DAY_SECONDS = 86_400
HALF_LIFE_DAYS = 7


class Period(Struct, frozen=True):
    start: float
    end: float

    def closeness(self, moment: float) -> float:
        """1 within the period, and fading outside it."""
        if self.start <= moment < self.end:
            return 1
        days = max(self.start - moment, moment - self.end) / DAY_SECONDS
        return float(0.5 ** (days / HALF_LIFE_DAYS + 0.5))


def periods_in(query: str, today: date) -> list[Period]:
    """The period that the query names; several, if it gives no year."""
    query = query.lower()
    words = set(re.findall(r"\w+", query))
    try:
        if "-" in query and (found := re.search(r"\b((?:19|20)\d\d)-(\d\d)(?:-(\d\d))?(?!\d)", query)):
            return [_calendar(int(found[1]), int(found[2]), int(found[3] or 0))]
        if (months := words & MONTH_NUMBERS.keys()) and (periods := _named_month(query, months, today)):
            return periods
        if not words.isdisjoint(RELATIVE_WORDS) and (period := _relative(query, today)):
            return [period]
        if found := re.search(r"\b(?:in|of|during|from) ((?:19|20)\d\d)\b", query):
            return [_calendar(int(found[1]), 0, 0)]
    except (ValueError, OverflowError):  # such as 31 June
        pass
    return []


def _named_month(query: str, months: set[str], today: date) -> list[Period]:
    pattern = (
        r"\b(?P<lead>(?:in|of|during|last|early|late|mid)[ -])?(?:(?P<day>\d\d?)(?:st|nd|rd|th)? (?:of )?)?"
        rf"(?P<month>{'|'.join(months)})\b\.?(?: (?P<day_after>\d\d?)(?:st|nd|rd|th)?\b)?"
        r"(?:,? ?(?P<year>(?:19|20)\d\d)\b)?"
    )
    for found in re.finditer(pattern, query):
        month = MONTH_NUMBERS[found["month"]]
        day = int(found["day"] or found["day_after"] or 0)
        if found["year"]:
            return [_calendar(int(found["year"]), month, day)]
        if day or found["lead"]:  # alone, "may" and "march" are ordinary words
            years = range(today.year, today.year - YEARS_TRIED, -1)
            return [_calendar(year, month, day) for year in years if (month, day) != (2, 29) or isleap(year)]
    return []


def _relative(query: str, today: date) -> Period | None:
    if found := re.search(r"\b(today|yesterday)\b", query):
        return _days(today - timedelta(1 if found[1] == "yesterday" else 0), 1)
    if found := re.search(r"\b(\d{1,3}|a) (day|week|month|year)s? ago\b", query):
        unit = UNIT_DAYS[found[2]]
        number = 1 if found[1] == "a" else int(found[1])
        return _days(today - timedelta(unit * number + unit // 2), unit)
    if found := re.search(r"\b(?:last|past) (\d{1,3}) (day|week|month)s\b", query):
        length = int(found[1]) * UNIT_DAYS[found[2]]
        return _days(today - timedelta(length), length + 1)
    if found := re.search(rf"\b(?:on|last) ({'|'.join(WEEKDAYS)})\b", query):
        return _days(today - timedelta((today.weekday() - WEEKDAYS.index(found[1])) % 7 or 7), 1)
    if found := re.search(r"\b(last|this) (week|month|year)\b", query):
        back = 1 if found[1] == "last" else 0
        if found[2] == "week":
            return _days(today - timedelta(today.weekday() + 7 * back), 7)
        if found[2] == "year":
            return _calendar(today.year - back, 0, 0)
        within = today.replace(day=1) - timedelta(back)
        return _calendar(within.year, within.month, 0)
    return None


def _calendar(year: int, month: int, day: int) -> Period:
    """A day, a month or a year; 0 leaves a part open."""
    first = date(year, month or 1, day or 1)
    following = date(year + month // 12, month % 12 + 1, 1) if month else date(year + 1, 1, 1)
    return _days(first, 1 if day else (following - first).days)


def _days(first: date, length: int) -> Period:
    midnight = datetime.combine(first, time())
    return Period(midnight.timestamp(), (midnight + timedelta(length)).timestamp())
