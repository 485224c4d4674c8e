import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.external
@pytest.mark.skipif(
    not shutil.which("xvfb-run"), reason="needs Debian's xvfb, xauth and Qt's libraries"
)
def test_plugin_segments_and_trains_from_corrected_labels_in_real_viewer(tmp_path):
    xdg_variables = {
        f"XDG_{category}_HOME": str(tmp_path) for category in ("CONFIG", "CACHE", "DATA")
    }
    script = Path(__file__).with_name("napari_session.py")
    env = {
        name: value for name, value in os.environ.items() if not name.startswith("QT_")
    } | xdg_variables
    subprocess.run(
        ["xvfb-run", "-a", "-s", "-screen 0 1400x900x24", sys.executable, script, tmp_path],
        check=True,
        env=env,
        timeout=400,
    )
    assert (tmp_path / "viewer.png").exists()
