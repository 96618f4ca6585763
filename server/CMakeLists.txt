# The stream layer knows nothing of gRPC.
runnel_library(runnel_streams streams/*.cc
  PUBLIC runnel_engine
  PRIVATE absl::strings absl::str_format PkgConfig::xxHash Threads::Threads)

find_package(gRPC CONFIG REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
runnel_library(runnel_server *.cc native/*.cc rpc/*.cc
  PUBLIC runnel_streams gRPC::grpc++
  PRIVATE runnel_proto runnel_health_proto gRPC::grpc++_reflection prometheus-cpp::core
          absl::flat_hash_map absl::strings)
set_source_files_properties(metrics.cc PROPERTIES
  COMPILE_DEFINITIONS RUNNEL_VERSION="${PROJECT_VERSION}")
