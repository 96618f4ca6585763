# Replaces operator new in every program that uses its meter.
runnel_library(runnel_memory memory/*.cc
  PUBLIC runnel_engine
  PRIVATE absl::strings absl::str_format)
if(RUNNEL_SANITIZE)
  target_compile_definitions(runnel_memory PUBLIC RUNNEL_SANITIZED)
endif()

runnel_library(runnel_files files/*.cc
  PUBLIC absl::status absl::statusor
  PRIVATE absl::strings Threads::Threads)
runnel_embeddable(runnel_files)

find_package(gRPC CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
runnel_library(runnel_log log/*.cc
  PUBLIC absl::status spdlog::spdlog
  PRIVATE runnel_pipeline absl::strings absl::time gRPC::grpc++ nlohmann_json::nlohmann_json
          $<TARGET_NAME_IF_EXISTS:absl::log_initialize> $<TARGET_NAME_IF_EXISTS:absl::log_globals>
          $<TARGET_NAME_IF_EXISTS:absl::log_sink_registry>)

runnel_library(runnel_callers callers/*.cc
  PUBLIC absl::status
  PRIVATE runnel_pipeline absl::strings)

# These two know nothing of gRPC.
runnel_library(runnel_catalog catalog/*.cc
  PUBLIC runnel_memory runnel_pipeline
  PRIVATE runnel_files absl::strings spdlog::spdlog)
runnel_library(runnel_scheduling scheduling/*.cc
  PUBLIC runnel_memory runnel_pipeline
  PRIVATE absl::strings absl::str_format Threads::Threads)

find_package(Boost 1.81 CONFIG REQUIRED COMPONENTS url GLOBAL)
find_package(OpenSSL REQUIRED)
runnel_library(runnel_net net/*.cc PUBLIC absl::status absl::statusor PRIVATE gRPC::grpc++)
# The only code that sees Boost.
runnel_library(runnel_http http/*.cc
  PUBLIC runnel_net
  PRIVATE absl::strings Boost::url nlohmann_json::nlohmann_json OpenSSL::SSL)

runnel_library(runnel_server *.cc health/*.cc native/*.cc rpc/*.cc
  PUBLIC runnel_catalog runnel_http runnel_scheduling gRPC::grpc++
  PRIVATE runnel_callers runnel_log runnel_proto runnel_health_proto gRPC::grpc++_reflection
          absl::flat_hash_map absl::strings)

runnel_library(runnel_web web/*.cc
  PUBLIC runnel_server
  PRIVATE runnel_formats runnel_proto absl::strings nlohmann_json::nlohmann_json)
runnel_embed_texts(runnel_web page_files.inc web/page/* NAME)

pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET GLOBAL hiredis)
runnel_library(runnel_store store/*.cc
  PUBLIC runnel_keys
  PRIVATE runnel_files runnel_log absl::strings absl::time OpenSSL::SSL PkgConfig::hiredis)

runnel_library(runnel_key_service keys/*.cc
  PUBLIC runnel_keys runnel_server
  PRIVATE runnel_proto absl::strings OpenSSL::Crypto)

runnel_library(runnel_triton triton/*.cc
  PUBLIC runnel_store runnel_web
  PRIVATE runnel_formats runnel_inference_proto runnel_log absl::flat_hash_map absl::flat_hash_set absl::strings
          absl::time PkgConfig::xxHash)
target_compile_definitions(runnel_triton PRIVATE RUNNEL_VERSION="${PROJECT_VERSION}")

runnel_library(runnel_access access/*.cc
  PUBLIC runnel_files runnel_log runnel_scheduling
  PRIVATE gRPC::grpc++ absl::strings OpenSSL::SSL)

find_package(prometheus-cpp CONFIG REQUIRED)
runnel_library(runnel_monitoring monitoring/*.cc
  PUBLIC runnel_server
  PRIVATE absl::str_format absl::strings prometheus-cpp::core spdlog::spdlog)
set_source_files_properties(monitoring/metrics.cc PROPERTIES
  COMPILE_DEFINITIONS RUNNEL_VERSION="${PROJECT_VERSION}")
