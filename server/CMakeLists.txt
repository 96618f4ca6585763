# Replaces operator new in every program that uses its meter.
runnel_library(runnel_memory memory/*.cc
  PUBLIC runnel_engine
  PRIVATE absl::strings absl::str_format)
target_compile_definitions(runnel_memory PUBLIC $<$<BOOL:${RUNNEL_SANITIZE}>:RUNNEL_SANITIZED>)

# The stream layer knows nothing of gRPC.
runnel_library(runnel_streams streams/*.cc
  PUBLIC runnel_memory
  PRIVATE absl::strings absl::str_format PkgConfig::xxHash Threads::Threads)

find_package(gRPC CONFIG REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
runnel_library(runnel_server *.cc native/*.cc net/*.cc rpc/*.cc
  PUBLIC runnel_streams gRPC::grpc++
  PRIVATE runnel_proto runnel_health_proto gRPC::grpc++_reflection prometheus-cpp::core
          absl::flat_hash_map absl::strings)
set_source_files_properties(metrics.cc PROPERTIES
  COMPILE_DEFINITIONS RUNNEL_VERSION="${PROJECT_VERSION}")

find_package(spdlog CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
runnel_library(runnel_reload files/*.cc log/*.cc reload/*.cc
  PUBLIC runnel_streams spdlog::spdlog
  PRIVATE absl::strings absl::time gRPC::grpc++ nlohmann_json::nlohmann_json Threads::Threads
          $<TARGET_NAME_IF_EXISTS:absl::log_initialize> $<TARGET_NAME_IF_EXISTS:absl::log_globals>
          $<TARGET_NAME_IF_EXISTS:absl::log_sink_registry>)

find_package(OpenSSL REQUIRED)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET GLOBAL hiredis)
runnel_library(runnel_triton triton/*.cc store/*.cc
  PUBLIC runnel_server
  PRIVATE runnel_inference_proto runnel_reload absl::flat_hash_map absl::flat_hash_set absl::strings
          absl::time OpenSSL::Crypto PkgConfig::hiredis PkgConfig::xxHash)
set_source_files_properties(triton/triton_protocol.cc PROPERTIES
  COMPILE_DEFINITIONS RUNNEL_VERSION="${PROJECT_VERSION}")

runnel_library(runnel_access access/*.cc
  PUBLIC runnel_reload
  PRIVATE gRPC::grpc++ absl::strings OpenSSL::SSL)

pkg_check_modules(libevent REQUIRED IMPORTED_TARGET GLOBAL
  libevent_core libevent_extra libevent_pthreads)
runnel_library(runnel_status status/*.cc
  PUBLIC runnel_server
  PRIVATE absl::str_format absl::strings PkgConfig::libevent prometheus-cpp::core spdlog::spdlog)
