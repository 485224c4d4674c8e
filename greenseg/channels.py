"""Selection of a channel by its name."""

import re
from collections.abc import Sequence

from greenseg.pixels import UnsupportedImageError

# A stain matches anywhere in a name. "DNA" and "nuclei" must match the full name, because they
# also occur in the names of antibodies.
_NUCLEAR_STAIN = r"(?<![a-z])(dapi|hoechst|draq-?5|sytox|to-?pro|h2b|sir-?dna)(?![a-z])"
_NUCLEAR_TARGET = r"\s*(dna|nuclei|nucleus|nuclear)[ _]?\d*\s*"


def parse_channel(text: str) -> int | str:
    """Returns a channel index if `text` is an integer, and otherwise the channel name."""
    return int(text) if text.removeprefix("-").isdecimal() else text


def is_nuclear_channel(name: str) -> bool:
    return bool(re.search(_NUCLEAR_STAIN, name, re.I) or re.fullmatch(_NUCLEAR_TARGET, name, re.I))


def find_channel_index(channel: int | str | None, channel_names: Sequence[str]) -> int | None:
    """Returns the index of `channel`.

    If `channel` is None, returns the index of the only nuclear channel, or None if `channel_names`
    has none or several.
    """
    if channel is None:
        indices = [index for index, name in enumerate(channel_names) if is_nuclear_channel(name)]
        return indices[0] if len(indices) == 1 else None
    # An integer that is too large to be an index may be a name, such as a wavelength.
    if isinstance(channel, int) and (
        channel < len(channel_names) or str(channel) not in channel_names
    ):
        return channel
    folded_names = [name.casefold() for name in channel_names]
    folded_name = str(channel).casefold()
    if folded_names.count(folded_name) != 1:
        available = f"are {', '.join(channel_names)}" if any(channel_names) else "have no names"
        raise UnsupportedImageError(
            f"no single channel is named {channel!r}; the channels {available}, and count from 0"
        )
    return folded_names.index(folded_name)


def get_unambiguous_name(channel_index: int, channel_names: Sequence[str]) -> str | None:
    """Returns the channel's name, or None if it is blank, repeated or equal to an index."""
    if channel_index >= len(channel_names):
        return None
    name = channel_names[channel_index]
    is_index = name in map(str, range(len(channel_names)))
    return name if name.strip() and channel_names.count(name) == 1 and not is_index else None
