# libgreenseg, shared and static, with its CMake package and pkg-config file.
#
#   cmake -S edge -B build/native && cmake --build build/native -j && cmake --install build/native
cmake_minimum_required(VERSION 3.18)

get_filename_component(root "${CMAKE_CURRENT_SOURCE_DIR}" DIRECTORY)
file(STRINGS "${root}/pyproject.toml" version REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(greenseg VERSION ${version} LANGUAGES C CXX)

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
find_package(Threads REQUIRED)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${root}/csrc/*.cpp")
list(FILTER sources EXCLUDE REGEX "/csrc/bindings/[^/]*$")
add_library(core OBJECT ${sources})
target_include_directories(core PRIVATE "${root}/csrc")
target_compile_definitions(core PRIVATE GREENSEG_BUILDING GREENSEG_VERSION="${version}")
target_compile_features(core PRIVATE cxx_std_17)
file(STRINGS "${root}/csrc/flags.txt" flags REGEX "^-")
target_compile_options(core PRIVATE ${flags})
# Most source files are short, so parsing these headers would take half of the build time.
target_precompile_headers(core PRIVATE <algorithm> <array> <cmath> <functional> <map> <memory>
  <numeric> <optional> <stdexcept> <string> <vector>)
set_target_properties(core PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

add_library(greenseg SHARED $<TARGET_OBJECTS:core>)
add_library(greenseg_static STATIC $<TARGET_OBJECTS:core>)
set_target_properties(greenseg PROPERTIES VERSION ${version} SOVERSION ${PROJECT_VERSION_MAJOR})
set_target_properties(greenseg_static PROPERTIES OUTPUT_NAME greenseg)
target_link_libraries(greenseg PRIVATE Threads::Threads)
# The C++ runtime is listed explicitly, so that a C-only project can link the static library.
set(runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER runtime INCLUDE REGEX "c\\+\\+|^m$")
target_link_libraries(greenseg_static INTERFACE ${runtime} ${CMAKE_THREAD_LIBS_INIT})
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  # Without this, the standard library's templates would be exported too.
  file(WRITE "${CMAKE_CURRENT_BINARY_DIR}/exports" "{ global: greenseg_*; local: *; };")
  target_link_options(greenseg PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports")
endif()
if(WIN32)
  # The DLL links the C++ runtime statically, and follows MSVC's file naming convention.
  target_link_options(greenseg PRIVATE -static)
  set_target_properties(greenseg PROPERTIES PREFIX "" IMPORT_PREFIX "" IMPORT_SUFFIX .lib)
  if(GREENSEG_LLVM_DLLTOOL)
    # MSVC's linker can drop parts of the import libraries that GNU ld writes.
    target_link_options(greenseg PRIVATE "LINKER:--output-def,greenseg.def")
    add_custom_command(TARGET greenseg POST_BUILD COMMAND "${GREENSEG_LLVM_DLLTOOL}" -m i386:x86-64
      -d greenseg.def -D greenseg.dll -l "$<TARGET_LINKER_FILE:greenseg>")
  endif()
endif()
foreach(library greenseg greenseg_static)
  target_include_directories(${library} INTERFACE
    "$<BUILD_INTERFACE:${root}/csrc/include>" "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
  add_library(greenseg::${library} ALIAS ${library})
endforeach()

add_executable(count_nuclei examples/count_nuclei.c)
target_link_libraries(count_nuclei PRIVATE greenseg)

add_executable(segment EXCLUDE_FROM_ALL "${root}/tests/native/segment.c")
target_link_libraries(segment PRIVATE greenseg_static -static)
add_executable(stages EXCLUDE_FROM_ALL "${root}/tests/native/stages.c")
target_link_libraries(stages PRIVATE greenseg_static -static)
target_link_options(stages PRIVATE LINKER:--wrap=clock_gettime)

if(GREENSEG_WINDOWS_PYTHON)
  include(windows-extensions.cmake)
endif()

set(package "${CMAKE_INSTALL_LIBDIR}/cmake/greenseg")
install(TARGETS greenseg greenseg_static EXPORT greenseg)
install(EXPORT greenseg NAMESPACE greenseg:: FILE greensegConfig.cmake DESTINATION "${package}")
write_basic_package_version_file(greensegConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/greensegConfigVersion.cmake" DESTINATION "${package}")
install(FILES "${root}/csrc/include/greenseg.h" TYPE INCLUDE)
install(DIRECTORY "${root}/greenseg/models/" DESTINATION "${CMAKE_INSTALL_DATADIR}/greenseg")

file(RELATIVE_PATH prefix "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_PREFIX}")
list(TRANSFORM runtime PREPEND -l)
list(JOIN runtime " " runtime)
configure_file(greenseg.pc.in greenseg.pc @ONLY)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/greenseg.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
