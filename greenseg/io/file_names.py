"""Parses the channel, well, field of view, time and z index from a microscope's file names."""

import re
from pathlib import Path
from typing import NamedTuple

_END = r"(?=[-_. ]|$)"
_GUID = r"[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}"
_FLUOROPHORES = r"DAPI|Hoechst|E?GFP|[CYR]FP|FITC|TRITC|Cy[357]|mCherry|TxRed|Texas Red|Trans|BF"

# For each part of a name, the last match of the first matching pattern is used.
_DEFAULT_PATTERNS = {
    "well": (
        r"r(?P<row>\d\d)c(?P<column>\d\d)(?=f\d)",  # Opera and Operetta
        r"(?<![^\W_])(?P<row>[A-P]) - (?P<column>\d\d?)(?=\()",  # IN Cell
        rf"(?:(?<![^\W_])|Well)(?P<row>[A-Z]|A[A-F])(?P<column>[0-4]\d)(?:(?=f\d)|{_END})",
        rf"(?:(?<![^\W_])|Well)(?P<row>[A-P])(?P<column>[12]?\d){_END}",
    ),
    "field": (
        r"(?<=\d)[fF](?P<field>\d+)(?=[pdL]\d|[-_]|$)",  # Opera, CellInsight and Yokogawa
        r"(?<=\()fld (?P<field>\d+)",
        rf"(?i)[-_](?:s|f|site|field|pos|xy)_?(?P<field>\d+){_END}",
    ),
    "time": (
        r"(?<=\d)sk(?P<time>\d+)",
        r" time (?P<time>\d+)",
        rf"[-_][tT](?P<time>\d+)(?:(?=F\d)|{_END})",
    ),
    "z": (
        r"(?<=f\d\d)p(?P<z>\d+)",
        r"(?<=A\d\d)Z(?P<z>\d+)(?=C\d)",
        rf"[-_ ][zZ] ?(?P<z>\d+)(?:(?=[c)])|{_END})",
    ),
    "channel": (
        rf"_(?P<channel>w\d)(?:{_GUID}|(?P<name>[^_]*))",  # MetaXpress and MetaMorph
        r"(?i)[-_](?P<channel>ch\d+)",  # Opera, Leica and Keyence
        rf"(?:(?<=f\d\d)|_)(?P<channel>d\d){_END}",  # CellInsight and EVOS
        r"(?<=Z\d\d)(?P<channel>C\d\d)$",
        r" ?wv (?P<channel>[^)]+?)(?= z \d| time \d|\))",
        r"_?(?P<channel>c\d)(?=_ORG$)",  # ZEN
        rf"(?i)[-_ ]+(?P<channel>{_FLUOROPHORES}){_END}",
    ),
}
_PER_CHANNEL_TOKEN_PATTERN = rf"(?<=L\d\d)A\d\d(?=Z\d)|{_GUID}"
_PART_NAMES = ("channel", "well", "row", "column", "field", "time", "z")


class ParsedName(NamedTuple):
    parts: dict[str, str]
    spans: dict[str, tuple[int, int]]  # Each part's index range in `stem`, with its separator.
    stem: str

    def get_common_stem(self, *part_names: str) -> str:
        """Returns the stem that is common to files which differ only in these parts."""
        return self._remove_parts(part_names, len(self.stem)) or "field"

    @property
    def well_prefix(self) -> str:
        return self._remove_parts(_PART_NAMES, self.spans["well"][0])

    def _remove_parts(self, part_names: tuple[str, ...], stem_length: int) -> str:
        spans = [self.spans[name] for name in part_names if name in self.spans]
        spans += [match.span() for match in re.finditer(_PER_CHANNEL_TOKEN_PATTERN, self.stem)]
        characters = (
            character
            for index, character in enumerate(self.stem[:stem_length])
            if not any(start <= index < end for start, end in spans)
        )
        return "".join(characters).strip("-_. ")


def check_pattern(pattern: str) -> None:
    try:
        groups = set(re.compile(pattern).groupindex)
    except re.error as error:
        raise ValueError(
            f"pattern '{pattern}' is not a valid regular expression: {error}"
        ) from None
    if pattern != "none" and not (
        groups and groups <= set(_PART_NAMES) and len(groups & {"row", "column"}) != 1
    ):
        raise ValueError(
            f"pattern has the named groups {sorted(groups)}, expected one or more of channel, "
            "field, time, z, and well or both row and column, as in (?P<channel>...)"
        )


def parse_name(path: Path, pattern: str | None) -> ParsedName:
    stem = re.sub(r"(?i)\.ome$", "", path.stem)
    parsed = ParsedName({}, {}, stem)
    if pattern is None:
        for part_name, patterns in _DEFAULT_PATTERNS.items():
            match_lists = (list(re.finditer(candidate, stem)) for candidate in patterns)
            if matches := next(filter(None, match_lists), None):
                groups = matches[-1].groupdict()
                parsed.parts.update({name: text for name, text in groups.items() if text})
                parsed.spans[part_name] = matches[-1].span()
        if time_match := re.fullmatch(r"TimePoint_(\d+)", path.parent.name):
            parsed.parts["time"] = time_match[1]
    elif pattern != "none" and (match := re.search(pattern, path.name)):
        for part_name, text in match.groupdict().items():
            if text:
                parsed.parts[part_name] = text
                parsed.spans["well" if part_name == "row" else part_name] = match.span(part_name)
    _normalize_well(parsed.parts)
    if "well" not in parsed.parts:
        parsed.spans.pop("well", None)
    return parsed


def _normalize_well(parts: dict[str, str]) -> None:
    """Rewrites the well, or the row and column, in `parts` to the form "B07"."""
    if match := re.fullmatch(r"([A-Za-z]{1,2})[-_ ]*(\d+)", parts.get("well", "")):
        parts["row"], parts["column"] = match.groups()
    row = parts.pop("row", "")
    column = parts.pop("column", "")
    if row.isdecimal():
        row = ("A" if int(row) > 26 else "") + chr(ord("A") + (int(row) - 1) % 26)
    if row and column:
        parts["well"] = row.upper() + column.zfill(2)
