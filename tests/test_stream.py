import threading

import numpy as np
import pytest
from scipy import ndimage

from greenseg import Stream, _core
from greenseg.evaluate.metrics import compute_scores
from greenseg.synthetic import draw_field, draw_tile


def test_scale_is_reused_across_small_changes_and_empty_frames(fluo):
    intensity = draw_field()[0]
    enlarged = ndimage.zoom(intensity, 1.07, order=1)[:384, :384]
    initial_diameter_px, new_diameter_px = (
        fluo.segment(frame).assumed_diameter_px for frame in (intensity, enlarged)
    )
    stream = Stream(fluo)
    frames = [intensity, *[enlarged] * 3, *[0 * intensity] * 3, enlarged]
    assert {stream.segment(frame).assumed_diameter_px for frame in frames} == {initial_diameter_px}
    stream.recalibrate()
    assert stream.segment(enlarged).assumed_diameter_px == new_diameter_px != initial_diameter_px
    uncached_stream = Stream(fluo, hold=False)
    assert [uncached_stream.segment(frame).assumed_diameter_px for frame in frames[:2]] == [
        initial_diameter_px,
        new_diameter_px,
    ]


def test_static_scene_gets_cheap_scale_checks_and_periodic_full_search(he):
    frame = draw_tile()[0]
    stream = Stream(he, threads=1)
    costs = [stream.segment(frame).cost["stages"].get("scale", {}) for _ in range(31)]
    full_search_ops, *check_ops = (cost["integer_ops"] for cost in costs[::3])
    assert sorted(check_ops)[-2] < full_search_ops / 3 and max(check_ops) == full_search_ops


@pytest.mark.parametrize("degraded_frame_count", [1, 2, 3])
@pytest.mark.parametrize(
    "degrade",
    [
        lambda frame: ndimage.gaussian_filter(frame, 7, axes=(0, 1)),
        lambda frame: frame // 5,
        lambda frame: np.minimum(frame, np.iinfo(frame.dtype).max // 2) * 2,
        lambda frame: frame[:128, :128].repeat(3, axis=0).repeat(3, axis=1),
        lambda frame: np.full_like(frame, 200),
    ],
    ids=["unfocused", "dim", "bright", "different objective", "empty"],
)
def test_stream_recovers_from_degraded_frames_within_three_frames(
    he, fluo, degrade, degraded_frame_count
):
    for model, (frame, truth) in ((he, draw_tile()), (fluo, draw_field())):
        stream = Stream(model)
        results = [
            stream.segment(submitted_frame)
            for submitted_frame in [degrade(frame)] * degraded_frame_count + [frame] * 3
        ]
        assert compute_scores(truth, results[-1].labels)["f1"] > 0.97


def make_blocked_stream(he, tile, **options):
    """Returns a stream whose worker thread blocks on frame 0 until `release_event` is set."""
    processed_tags = []
    started_event = threading.Event()
    release_event = threading.Event()
    stream = Stream(
        he,
        lambda _, tag: (processed_tags.append(tag), started_event.set(), release_event.wait()),
        **options,
    )
    stream.submit(tile, 0)
    started_event.wait()
    return stream, processed_tags, release_event


@pytest.mark.parametrize(
    ("policy", "expected_tags"), [("drop-oldest", [0, 5, 6]), ("drop-newest", [0, 1, 2])]
)
def test_full_queue_drops_frames_by_policy_and_counts_them(he, tile, policy, expected_tags):
    stream, processed_tags, release_event = make_blocked_stream(he, tile, when_full=policy)
    for tag in range(1, 7):
        stream.submit(tile, tag)
    release_event.set()
    stream.close()
    assert (processed_tags, stream.submitted, stream.done, stream.dropped) == (
        expected_tags,
        7,
        3,
        4,
    )
    with pytest.raises(ValueError, match="closed"):
        stream.submit(tile)


def test_blocking_policy_drops_no_frames(he, tile):
    stream, processed_tags, release_event = make_blocked_stream(
        he, tile, when_full="block", capacity=1
    )
    producer = threading.Thread(target=lambda: [stream.submit(tile, tag) for tag in range(1, 5)])
    producer.start()
    producer.join(0.1)
    assert producer.is_alive() and stream.submitted <= 2
    release_event.set()
    producer.join()
    stream.flush()
    assert (processed_tags, stream.dropped) == ([0, 1, 2, 3, 4], 0)


def test_failed_frames_are_counted_and_submitted_buffer_is_copied(he, tile, caplog):
    counts = []
    buffer = tile.copy()
    with Stream(he, lambda result, _: counts.append(result.count), capacity=9) as stream:
        for frame in (tile[..., 0], tile[..., 0], buffer):
            stream.submit(frame)
        buffer[:] = 255
    assert (counts, stream.failed, stream.latest.count) == ([20], 2, 20)
    assert "grey" in str(stream.error) and len(caplog.records) == 1


@pytest.mark.parametrize("options", [{"capacity": 0}, {"when_full": "drop"}, {"pixel_size_um": 90}])
def test_invalid_options_are_rejected_by_constructor(he, options):
    with pytest.raises(ValueError):
        Stream(he, **options)


@pytest.mark.parametrize("option", ["scratch_bytes", "appearances", "origin_xy", "hold"])
def test_stream_methods_reject_internal_options(he, tile, option):
    with Stream(he) as stream:
        for method in (stream.segment, stream.submit):
            with pytest.raises(TypeError, match=option):
                method(tile, **{option: 1})


@pytest.mark.parametrize(
    ("channel", "pixel_nm"), [(0, 1e30), (0, 1e-30), (0, -1), (0, np.nan), (1, 250)]
)
def test_core_validates_calibration(fluo, tile, channel, pixel_nm):
    options = _core.Options()
    options.calibration = _core.Calibration(channel, pixel_nm)
    with pytest.raises(ValueError, match=r"out of range|the channel is"):
        _core.Session(fluo.core).segment(tile[..., :1], options)
