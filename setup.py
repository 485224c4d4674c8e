"""The base dependencies and the two extensions; everything else is in pyproject.toml."""

import platform
import shutil
import sys
from glob import glob

from Cython.Build import cythonize
from pybind11 import get_include
from pybind11.setup_helpers import ParallelCompile
from setuptools import Extension, setup

ParallelCompile(max=4).install()
ON_WINDOWS = sys.platform == "win32"


def make_numpy_1_requirements(name: str, min_version: str, numpy_2_version: str) -> list[str]:
    """Returns requirements that exclude `numpy_2_version` and later before Python 3.13.

    Those releases need NumPy 2, which breaks picamera2 on systems with the older Pythons.
    """
    return [f"{name}>={min_version}", f"{name}<{numpy_2_version}; python_version < '3.13'"]


dependencies = ["locket>=1.0", "numpy>=1.24", "pillow>=10.1", "tqdm>=4.60"]
dependencies += ["waitress>=3.0.1", "werkzeug>=3.0"]
dependencies += make_numpy_1_requirements("roifile", "2023.8.30", "2026.3")
dependencies += make_numpy_1_requirements("tifffile", "2024.8.30", "2026.4")
if sys.maxsize > 2**32 or not platform.machine().startswith(("arm", "aarch64")):
    dependencies += make_numpy_1_requirements("imagecodecs", "2023.9.18", "2026.2")

with open("csrc/flags.txt") as lines:
    flags = ["-std=c++17", "-fvisibility=hidden", "-g0"]
    flags += [line.strip() for line in lines if line.startswith("-")]
common_flags = ["-O3"]
link_flags = []
if ON_WINDOWS:
    if not shutil.which("g++"):
        sys.exit(
            "greenseg uses GCC's vector types, which MSVC lacks. Install a wheel, or put the g++ "
            "of MinGW-w64 (such as MSYS2's mingw-w64-ucrt-x86_64-gcc) on the PATH."
        )
    # GCC aligns the Windows stack to 16 bytes only, but spills AVX registers with aligned moves.
    flags.append("-Wa,-muse-unaligned-vector-move")
    common_flags.append("-DMS_WIN64")
    link_flags.append("-static")
elif sys.platform == "darwin":
    flags.append("-mmacosx-version-min=11.0")

core = Extension(
    "greenseg._core",
    sorted(glob("csrc/*/**/*.cpp", recursive=True)),
    depends=sorted(glob("csrc/**/*.h", recursive=True)),
    include_dirs=["csrc", get_include()],
    extra_compile_args=[*common_flags, *flags],
    extra_link_args=link_flags,
    language="c++",
)
scan = Extension(
    "greenseg.train.features._scan",
    ["greenseg/train/features/_scan.pyx"],
    extra_compile_args=common_flags,
    extra_link_args=link_flags,
)

setup(
    install_requires=dependencies,
    ext_modules=[core, *cythonize([scan], build_dir="build")],
    options={"build_ext": {"compiler": "mingw32"}} if ON_WINDOWS else {},
)
