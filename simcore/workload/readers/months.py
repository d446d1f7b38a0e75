"""Dates with English month names, as spreadsheets write them."""

import re

import pandas as pd

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_NUMBERS = {name[:length]: number for number, name in enumerate(_MONTHS, 1) for length in (3, 4, None)}
_DAY, _MONTH = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<month>[a-z]{3,9})\.?"
_TIME = r"(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:\.\d+)?)?)(?: ?(?P<half>[ap])m)?"
_THEN = rf"(?:(?:,? | at |:){_TIME})?(?P<zone> ?(?:z|utc|gmt|[+-]\d\d:?\d\d))?"
_NAMED = [
    re.compile(r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?" + form)
    for form in (
        rf"{_DAY}\.?[ /-]?{_MONTH},?[ /-]?(?P<year>\d\d(?:\d\d)?){_THEN}",
        rf"{_MONTH}[ /-]{_DAY}[ ,/-] ?(?P<year>\d\d(?:\d\d)?){_THEN}",
        rf"(?P<year>\d{{4}})[ /-]{_MONTH}[ /-]{_DAY}{_THEN}",
        rf"{_MONTH} {_DAY} {_TIME}(?P<zone> (?:utc|gmt|[+-]\d{{4}}))? (?P<year>\d{{4}})",
    )
]


def _in_digits(text: str) -> str:
    tidy = " ".join(text[:80].lower().split())
    found = next(filter(None, (form.fullmatch(tidy) for form in _NAMED)), None)
    if found is None or found["month"] not in _NUMBERS:
        return text
    year, hour = int(found["year"]), int(found["hour"] or 0)
    year += 0 if year > 99 else 2000 if year < 70 else 1900
    hour = hour % 12 + 12 * (found["half"] == "p") if found["half"] and hour <= 12 else hour
    rest, zone = (found["rest"] or ":00"), (found["zone"] or "").strip()
    time = f"{hour:02}{rest}{':00' * (len(rest) == 3)}{'Z' if zone.isalpha() else zone}"
    return f"{year}-{_NUMBERS[found['month']]:02}-{int(found['day']):02} {time}"


def months_in_digits(text: pd.Series) -> pd.Series:
    """Dates with English month names, in ISO form. Other cells stay as they are."""
    named = text.str.contains(r"[A-Za-z]{3}.*\d")
    return text.mask(named, text[named].map(_in_digits)) if named.any() else text
