import runpy
import sys
from pathlib import Path
from unittest.mock import MagicMock


def test_example_runs_with_mock_camera(tile, monkeypatch, capsys):
    module = MagicMock()
    module.Picamera2().__enter__().capture_array.side_effect = [tile, tile, KeyboardInterrupt]
    monkeypatch.setitem(sys.modules, "picamera2", module)
    runpy.run_path(Path(__file__).parents[2] / "edge/examples/picamera_live.py")["main"](0.25)
    assert "frame 1: 20 nuclei" in capsys.readouterr().out
