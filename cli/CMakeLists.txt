find_package(CLI11 REQUIRED)

file(GLOB command_sources CONFIGURE_DEPENDS *.cc)
add_executable(runnel ${command_sources})
runnel_target_defaults(runnel)
target_link_libraries(runnel PRIVATE absl::status absl::strings CLI11::CLI11
  runnel_access runnel_config runnel_status runnel_triton)
set_target_properties(runnel PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# Optimising the parser triples its build time and gains nothing.
set_source_files_properties(main.cc PROPERTIES
  COMPILE_DEFINITIONS RUNNEL_VERSION="${PROJECT_VERSION}" COMPILE_OPTIONS -O0)
