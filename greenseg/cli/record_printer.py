"""The line that `run` and `watch` print for each input."""

import json
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

from greenseg.cli.messages import log_message
from greenseg.export.record import InputRecord
from greenseg.io.input_spec import InputSpec
from greenseg.modality import Modality


def print_records(
    records: Generator[InputRecord, None, None], modality: Modality, as_json: bool
) -> bool:
    """Prints each successful record as it arrives, and returns whether all inputs succeeded."""
    has_succeeded = True
    with closing(records):
        for record in records:
            if record.error is not None:  # the pipeline has logged it
                has_succeeded = False
            elif as_json:
                print(json.dumps(record.to_dict()), flush=True)
            else:
                log_message(_format_record(record, modality))
    return has_succeeded


def _format_record(record: InputRecord, modality: Modality) -> str:
    assert record.input and record.cost and record.seconds is not None
    singular, plural = modality.object_nouns
    cost = record.cost
    sections = [
        f"{InputSpec(Path(record.input), record.plane)}: "
        f"{record.count} {singular if record.count == 1 else plural} "
        f"in {record.seconds * 1000:.0f} ms{_format_calibration(record)}",
        _format_statistics(record),
        f"{(cost['flops'] + cost['integer_ops']) / 1e9:.2f} G operations, "
        f"{cost['energy_j']:.2g} J {cost['energy_method'].split()[0]}, "
        f"{cost['carbon_g'] * 1000:.2g} mg CO2e",
        f"wrote {', '.join(record.outputs.values())}" if record.outputs else "",
        *(f"WARNING: {warning}" for warning in record.warnings),
    ]
    return "; ".join(filter(None, sections))


def _format_calibration(record: InputRecord) -> str:
    text = ""
    if record.pixel_size_um:
        text = f" at {record.pixel_size_um:.3g} um/px ({record.pixel_size_source})"
    elif record.assumed_pixel_size_um:
        text = f" at about {record.assumed_pixel_size_um:.3g} um/px ({record.pixel_size_source})"
    if record.channel is not None and record.channels != 1:
        name = f" ({record.channel_name})" if record.channel_name else ""
        text += f", channel {record.channel}{name} of {record.channels}"
    return text


def _format_statistics(record: InputRecord) -> str:
    items = [f"{count} {name}" for name, count in (record.class_counts or {}).items()]
    for value, template in (
        (record.nuclei_per_mm2, "{:.0f} a square mm of tissue"),
        (record.positive_percent, "{:.1f}% positive"),
        (record.h_score, "H-score {:.0f}"),
    ):
        if value is not None:
            items.append(template.format(value))
    return ", ".join(items)
