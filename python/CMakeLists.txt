# One module, on the stable ABI, for every Python from 3.10 on.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
nanobind_add_module(runnel_python ${sources} BACKEND_MODULE nanobind_backend
                    BACKEND_PYPI nanobind_backend NB_DOMAIN runnel
                    NOMINSIZE PROTECT_STACK NB_SUPPRESS_WARNINGS)
runnel_target_defaults(runnel_python)
# Each file would spend its time on the same headers.
set_target_properties(runnel_python PROPERTIES OUTPUT_NAME _runnel_engine UNITY_BUILD ON
                      UNITY_BUILD_BATCH_SIZE 0)
target_compile_definitions(runnel_python PRIVATE RUNNEL_VERSION="${PROJECT_VERSION}")
target_link_libraries(runnel_python PRIVATE
  runnel_formats runnel_keys runnel_report runnel_settings absl::cleanup absl::strings Python::NumPy)
# It exports only its entry, so that no other module's symbols can stand in for the engine's.
target_link_options(runnel_python PRIVATE LINKER:--exclude-libs,ALL)

# What the wheel holds.
if(SKBUILD)
  install(TARGETS runnel_python LIBRARY DESTINATION . COMPONENT python)
  install(TARGETS runnel RUNTIME DESTINATION runnel_engine.bin COMPONENT python)
  install(FILES _runnel_command.py _runnel_engine.pyi DESTINATION . COMPONENT python)
endif()
