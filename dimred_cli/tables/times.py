"""Durations and pandas's periods as text. pandas itself is not among the requirements."""

import re

import numpy as np

# As Python, pandas and spreadsheets print one: "1 day, 2:00:00", "-1 days +23:00:00.5", "3 days", "26:00:00"
_DURATION = re.compile(
    r"(?:(-?[0-9]+) days?,? ?)?(?:([-+]?)([0-9]+):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?))?"
)
# NumPy's unit for each frequency that it counts as pandas does. pandas 2.2 renamed most of them.
_UNITS = {"A": "Y", "H": "h", "T": "m", "min": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")


def duration_days(cell: str) -> float | None:
    """The duration in days, or ``None`` if the cell holds none."""
    if not cell or not (match := _DURATION.fullmatch(cell)):
        return None
    days, sign, hours, minutes, seconds = match.groups("0")
    clock = (3600 * int(hours) + 60 * int(minutes) + float(seconds)) / 86400
    return int(days) + (-clock if sign == "-" else clock)


def spelled_periods(ordinals: np.ndarray, frequency: str) -> np.ndarray:
    """Periods as ISO dates, from their counts since 1970. A week is its first day, and a quarter is like 2024Q1."""
    unit, _, ending = frequency.lstrip("0123456789").partition("-")
    if unit == "Q":
        return np.array([f"{1970 + count // 4}Q{count % 4 + 1}" for count in ordinals.tolist()], object)
    if unit == "B":
        return np.busday_offset(np.array("1970-01-01", "datetime64[D]"), ordinals).astype(str)
    if unit == "W":  # week 0 of those that end on a Sunday began on 22 December 1969
        unit, ordinals = "D", 7 * ordinals - 10 + _WEEKDAYS.index(ending)
    return ordinals.astype(f"datetime64[{_UNITS.get(unit, unit)}]").astype(str)
