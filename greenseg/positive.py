"""Parsing of the `positive` option: the rule that grades each nucleus."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from greenseg.channels import find_channel_index, parse_channel

#: "0.2,0.4,0.6" or the same as numbers, for DAB; otherwise as in "GFP>1200" or "ratio_1>2".
RuleLike = str | float | Sequence[float] | None
# The left side of a rule may name a quantity and a channel, as in "ring_mean_GFP".
_QUANTITY_AND_CHANNEL = (
    r"((?:mean|integrated|median|std|max)_intensity|background|(?:net_)?ratio"
    r"|ring_(?:mean|median|std|max|integrated))_(.+)"
)


@dataclass(frozen=True)
class PositiveRule:
    subject: int | str | None = None  # a channel or a column; None for DAB
    thresholds: tuple[float, ...] = ()

    @property
    def refers_to_channel(self) -> bool:
        return self.subject is not None and not str(self.subject).endswith(("_od", "_px"))

    def resolve_column(self, channel_names: Sequence[str]) -> str:
        """Returns the core's name for the thresholded column, or "" for the model's default."""
        if not self.refers_to_channel:
            return str(self.subject or "")
        quantity = "mean_intensity"
        channel = self.subject
        is_channel_name = str(channel).casefold() in map(str.casefold, channel_names)
        if not is_channel_name and (match := re.fullmatch(_QUANTITY_AND_CHANNEL, str(channel))):
            quantity = match[1]
            channel = parse_channel(match[2])
        return f"{quantity}_{find_channel_index(channel, channel_names)}"


def parse_positive_rule(rule: RuleLike) -> PositiveRule:
    if rule is None:
        return PositiveRule()
    if not isinstance(rule, str):
        return PositiveRule(None, tuple(map(float, rule if isinstance(rule, Sequence) else [rule])))
    subject, _, numbers = (part.strip() for part in rule.rpartition(">"))
    try:
        thresholds = tuple(map(float, numbers.split(",")))
    except ValueError:
        raise ValueError(
            f"`positive` is {rule!r}, expected DAB densities such as 0.2,0.4,0.6, or CHANNEL>VALUE"
        ) from None
    is_dab = subject.lower() in ("", "dab")
    return PositiveRule(None if is_dab else parse_channel(subject), thresholds)
