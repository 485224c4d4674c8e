import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import locket
import pytest

ROOT = Path(__file__).parents[2]
CMAKE = Path(sys.executable).with_name("cmake")
WARNING_FLAGS = "-Wall -Wextra -Werror"
CROSS_TARGETS = {
    "aarch64": ("aarch64-linux-gnu", "qemu-aarch64", "cortex-a53"),
    "armv7": ("arm-linux-gnueabihf", "qemu-arm", "cortex-a7"),
}


@pytest.fixture(scope="session")
def install_library(tmp_path_factory, worker_id):
    """Returns a function that builds and installs the library for a target and returns its prefix.

    The build treats warnings as errors.
    """
    temp_directory = tmp_path_factory.getbasetemp()
    # The pytest-xdist workers of a run share this directory.
    shared_directory = temp_directory if worker_id == "master" else temp_directory.parent

    @cache
    def build_and_install(target):
        build_directory = shared_directory / f"library-{target}"
        options = ["-DCMAKE_INSTALL_LIBDIR=lib"]
        if target in CROSS_TARGETS:
            triple, emulator, _ = CROSS_TARGETS[target]
            if not (shutil.which(f"{triple}-g++") and shutil.which(emulator)):
                pytest.skip(f"needs Debian's g++-{triple} and qemu-user")
            options.append(f"-DCMAKE_TOOLCHAIN_FILE={ROOT}/edge/toolchains/{target}.cmake")
            options.append("-DCMAKE_CXX_FLAGS_RELEASE=-O1")  # This halves the compile time.
        with locket.lock_file(shared_directory / f"{target}.lock"):
            for arguments in (
                ["-S", ROOT / "edge", "-B", build_directory, *options],
                ["--build", build_directory, "-j", str(os.cpu_count()), "-t", "all", "segment"],
                ["--install", build_directory, "--prefix", build_directory / "prefix"],
            ):
                subprocess.run(
                    [CMAKE, *arguments],
                    check=True,
                    env=os.environ | {"CFLAGS": WARNING_FLAGS, "CXXFLAGS": WARNING_FLAGS},
                )
        return build_directory / "prefix"

    return build_and_install


@pytest.fixture(scope="session")
def get_segment_command(install_library):
    """Returns a function that returns the command that runs segment.c for a target.

    The program is linked with the static library.
    """

    @cache
    def get_command(target):
        build_directory = install_library(target).parent
        _, emulator, cpu = CROSS_TARGETS.get(target, (None, None, None))
        return [
            *([shutil.which(emulator), "-cpu", cpu] if emulator else []),
            build_directory / "segment",
        ]

    return get_command
