find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

runnel_library(runnel_report report/*.cc
  PUBLIC runnel_pipeline
  PRIVATE runnel_formats absl::str_format absl::strings)
runnel_embeddable(runnel_report)

# What the subcommands are made of.
runnel_library(runnel_command_parts common/*.cc drivers/*.cc flags/*.cc inputs/*.cc keyed/*.cc
               outputs/*.cc
  PUBLIC runnel_client runnel_config runnel_formats runnel_report nlohmann_json::nlohmann_json
  PRIVATE runnel_store absl::str_format absl::strings absl::time Threads::Threads)

file(GLOB command_sources CONFIGURE_DEPENDS *.cc)
add_executable(runnel ${command_sources})
runnel_target_defaults(runnel)
target_link_libraries(runnel PRIVATE
  runnel_access runnel_command_parts runnel_key_service runnel_monitoring runnel_triton
  absl::str_format absl::synchronization CLI11::CLI11)
set_target_properties(runnel PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# Optimising the parser triples its build time and gains nothing.
set_source_files_properties(main.cc PROPERTIES
  COMPILE_DEFINITIONS RUNNEL_VERSION="${PROJECT_VERSION}" COMPILE_OPTIONS -O0)
