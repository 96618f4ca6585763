find_package(yaml-cpp REQUIRED)

# yaml-cpp's target has a namespace from version 0.8 on.
set(yaml $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)

# What one model needs, which the Python module uses too.
set(settings_sources model_files.cc triton_model.cc wording.cc)
runnel_library(runnel_settings ${settings_sources}
  PUBLIC runnel_pipeline
  PRIVATE absl::strings absl::time ${yaml})
runnel_embeddable(runnel_settings)

file(GLOB server_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
list(REMOVE_ITEM server_sources ${settings_sources})
runnel_library(runnel_config ${server_sources}
  PUBLIC runnel_catalog runnel_files runnel_log runnel_scheduling runnel_settings
  PRIVATE runnel_callers runnel_http absl::strings absl::time ${yaml})

add_custom_command(
  OUTPUT triton_config.pb.cc triton_config.pb.h triton_tuning.pb.cc triton_tuning.pb.h
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out . triton_config.proto
          triton_tuning.proto
  DEPENDS triton_config.proto triton_tuning.proto)
add_library(runnel_triton_config STATIC triton_config.pb.cc triton_tuning.pb.cc)
# It parses a few small files, and optimising it would only lengthen the build.
target_compile_options(runnel_triton_config PRIVATE -O0)
target_include_directories(runnel_triton_config SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(runnel_triton_config PUBLIC protobuf::libprotobuf)
runnel_embeddable(runnel_triton_config)
target_link_libraries(runnel_settings PRIVATE runnel_triton_config absl::str_format)
