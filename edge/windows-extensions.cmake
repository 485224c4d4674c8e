# The Python extensions, for build-windows-wheel. They share the DLL's objects.
#
# GREENSEG_WINDOWS_PYTHON is the directory of a python.exe. GREENSEG_TOOLS is a host Python of the
# same version, with pybind11 and Cython.
execute_process(COMMAND "${GREENSEG_TOOLS}" -c "import pybind11; print(pybind11.get_include(), end='')"
  OUTPUT_VARIABLE pybind11)
file(GLOB python_library "${GREENSEG_WINDOWS_PYTHON}/python3??.dll")

file(GLOB bindings "${root}/csrc/bindings/*.cpp")
add_library(_core MODULE ${bindings} $<TARGET_OBJECTS:core>)
target_compile_features(_core PRIVATE cxx_std_17)
target_compile_options(_core PRIVATE ${flags})
target_precompile_headers(_core PRIVATE <pybind11/numpy.h> <pybind11/stl.h>)

set(scan "${root}/greenseg/train/features/_scan.pyx")
add_custom_command(OUTPUT _scan.c DEPENDS "${scan}" COMMAND "${GREENSEG_TOOLS}" -m cython -o _scan.c "${scan}")
add_library(_scan MODULE _scan.c)

foreach(extension _core _scan)
  target_include_directories(${extension} PRIVATE "${root}/csrc")
  target_include_directories(${extension} SYSTEM PRIVATE "${GREENSEG_WINDOWS_PYTHON}/include" "${pybind11}")
  target_compile_definitions(${extension} PRIVATE MS_WIN64)
  target_link_libraries(${extension} PRIVATE "${python_library}" -static -s)
  set_target_properties(${extension} PROPERTIES PREFIX "" SUFFIX .pyd)
endforeach()
