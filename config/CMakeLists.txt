find_package(yaml-cpp REQUIRED)

# yaml-cpp's target has a namespace from version 0.8 on.
set(yaml $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)

# What one model needs, which the Python module uses too.
set(settings_sources model_files.cc wording.cc)
runnel_library(runnel_settings ${settings_sources}
  PUBLIC runnel_pipeline
  PRIVATE absl::strings absl::time ${yaml})
runnel_embeddable(runnel_settings)

file(GLOB server_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
list(REMOVE_ITEM server_sources ${settings_sources})
runnel_library(runnel_config ${server_sources}
  PUBLIC runnel_catalog runnel_files runnel_log runnel_scheduling runnel_settings
  PRIVATE absl::strings absl::time PkgConfig::libevent ${yaml})
