import threading

import numpy as np
import pytest

from greenseg.integrations.pymmcore import Segmenter


@pytest.fixture
def core(monkeypatch, tmp_path):
    from pymmcore_plus import CMMCorePlus

    adapters = pytest.importorskip("mm_test_adapters", reason="the demo camera is for x86-64")
    core = CMMCorePlus(adapter_paths=[str(adapters.device_adapter_path())])
    core.loadSystemConfiguration()
    yield core
    core.unloadAllDevices()


@pytest.mark.external
def test_acquisition_segments_only_dapi_frames(core, fluo):
    import useq

    results = []
    frames = []
    handler = Segmenter(
        fluo, lambda result, event: results.append((event.index["t"], result)), config="DAPI"
    )
    core.mda.events.frameReady.connect(lambda image, event: frames.append(image))
    core.mda.run(
        useq.MDASequence(channels=["DAPI", "FITC"], time_plan={"interval": 0, "loops": 3}),
        output=handler,
    )
    handler.close()
    assert [t for t, _ in results] == [0, 1, 2] and len(frames) == 6
    for (_, result), frame in zip(results, frames[::2], strict=True):
        np.testing.assert_array_equal(result.labels, fluo.segment(frame).labels)
        assert result.pixel_size_um == core.getPixelSizeUm() > 0


@pytest.mark.external
def test_slow_consumer_drops_frames_without_blocking_handler(core, fluo):
    import useq

    all_arrived = threading.Event()

    class CountingSegmenter(Segmenter):
        def frameReady(self, image, event, meta):
            super().frameReady(image, event, meta)
            if self.submitted == 30:
                all_arrived.set()

    handler = CountingSegmenter(fluo, lambda *_: all_arrived.wait(60), capacity=2)
    core.mda.run(useq.MDASequence(time_plan={"interval": 0, "loops": 30}), output=handler)
    handler.close()
    assert handler.submitted == 30 and handler.done <= 3 and handler.dropped == 30 - handler.done


@pytest.mark.external
@pytest.mark.parametrize("packed", [False, True])
def test_raw_color_frames_are_decoded_as_bgrx(he, tile, packed):
    import useq

    bgrx = np.dstack([tile[..., ::-1], tile[..., 0]])
    with Segmenter(he) as handler:
        handler.frameReady(
            bgrx.view(np.uint32)[..., 0] if packed else bgrx, useq.MDAEvent(), {"pixel_size_um": 0}
        )
    np.testing.assert_array_equal(handler.latest.labels, he.segment(tile).labels)
