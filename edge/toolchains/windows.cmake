# 64-bit Windows, from Debian's g++-mingw-w64-x86-64-posix and llvm.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_C_COMPILER x86_64-w64-mingw32-gcc-posix)
set(CMAKE_CXX_COMPILER x86_64-w64-mingw32-g++-posix)
set(CMAKE_RC_COMPILER x86_64-w64-mingw32-windres)
# GCC aligns the Windows stack to 16 bytes only, but spills AVX registers with aligned moves.
set(CMAKE_CXX_FLAGS_INIT -Wa,-muse-unaligned-vector-move)
find_program(GREENSEG_LLVM_DLLTOOL llvm-dlltool REQUIRED)
