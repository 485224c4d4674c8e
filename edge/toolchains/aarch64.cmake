# 64-bit ARM, with Debian's g++-aarch64-linux-gnu: a Raspberry Pi 3, 4, 5 or Zero 2.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
