"""Durations, costs, sizes and counts, as people type and read them."""

import re

MIB = 1 << 20
GIB = 1 << 30

# Bounded, so that no input can overflow a float.
_NUMBER = r"(?:[0-9]{1,15}(?:\.[0-9]{1,15})?|\.[0-9]{1,15})"
_GROUPED = r"[1-9][0-9]{0,2}(?:,[0-9]{3}){1,4}(?:\.[0-9]{1,15})?"

_SECONDS = {
    **dict.fromkeys(("d", "day", "days"), 86_400.0),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3_600.0),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    "ms": 0.001,
}


def parse_duration(text: str) -> float:
    """Seconds, from `90s`, `30m` or `1h30m`. A bare number is seconds."""
    given = text.strip().lower()
    if re.fullmatch(_NUMBER, given):
        return float(given)
    part = rf"({_NUMBER})\s*([a-z]+)\s*"
    if re.fullmatch(f"(?:{part})+", given):
        parts = re.findall(part, given)
        if all(unit in _SECONDS for _, unit in parts):
            return sum(float(number) * _SECONDS[unit] for number, unit in parts)
    raise ValueError(f"{text!r} is not a duration; write it like 90s, 30m or 1h30m")


def parse_cost(text: str) -> float:
    """US dollars, from `5`, `$5` or `5.00`. `5,00` is refused rather than guessed at."""
    match = re.fullmatch(rf"\$?\s*({_NUMBER}|{_GROUPED})\s*(?:usd)?", text.strip().lower())
    if not match:
        raise ValueError(f"{text!r} is not a cost in US dollars; write it like 5, $5 or 5.00")
    return float(match[1].replace(",", ""))


def parse_size(text: str) -> int:
    """Bytes, from `512m`, `4GB` or `4GiB`. Every unit is a power of 1024, as in Docker."""
    match = re.fullmatch(rf"({_NUMBER})\s*(?:([kmgt])(?:i?b|i)?|b)?", text.strip().lower())
    if not match:
        raise ValueError(f"{text!r} is not a size; write it like 512MB or 4GB")
    return round(float(match[1]) * (1 << 10 * " kmgt".index(match[2] or " ")))


def parse_count(text: str) -> int:
    """A whole number, from `200000`, `200,000`, `200k` or `1.5M`."""
    match = re.fullmatch(rf"({_NUMBER}|{_GROUPED})\s*([kmb])?", text.strip().lower().replace("_", ""))
    # Without a suffix, 200.000 could be two hundred or two hundred thousand.
    if not match or ("." in match[1] and not match[2]):
        raise ValueError(f"{text!r} is not a whole number; write it like 50000, 200k or 1.5M")
    scale: int = 1000 ** " kmb".index(match[2] or " ")
    return round(float(match[1].replace(",", "")) * scale)


def format_duration(seconds: float) -> str:
    """`45s`, `2m5s` or `1h30m`: at most two units, in a form that `parse_duration` reads."""
    if 0 < seconds < 0.95:
        return f"{max(seconds, 0.1):.1f}s"
    minutes, rest = divmod(max(round(seconds), 0), 60)
    hours, minutes = divmod(minutes, 60)
    parts = ((hours, "h"), (minutes, "m")) if hours else ((minutes, "m"), (rest, "s"))
    return "".join(f"{number}{unit}" for number, unit in parts if number) or "0s"


def format_cost(usd: float) -> str:
    """`$0.42`. Less than a cent gets more digits, so that spending never reads as nothing."""
    return f"${max(usd, 0.0001):.4f}" if 0 < usd < 0.01 else f"${usd:,.2f}"


def format_size(size: int) -> str:
    return _scaled(size, 1024, (" B", " kB", " MB", " GB", " TB"))


def format_count(count: int) -> str:
    return _scaled(count, 1000, ("", "k", "M", "B"))


def _scaled(value: float, step: int, units: tuple[str, ...]) -> str:
    index = 0
    while round(value, 1) >= step and index < len(units) - 1:
        value /= step
        index += 1
    return f"{value:.1f}".removesuffix(".0") + units[index]
