find_package(yaml-cpp REQUIRED)

# yaml-cpp's target has a namespace from version 0.8 on.
runnel_library(runnel_config *.cc
  PUBLIC runnel_catalog runnel_files runnel_log runnel_scheduling
  PRIVATE absl::strings absl::time PkgConfig::libevent
          $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)
