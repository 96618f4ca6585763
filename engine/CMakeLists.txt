runnel_library(runnel_engine *.cc */*.cc
  PUBLIC absl::status absl::statusor
  PRIVATE absl::strings absl::str_format absl::flat_hash_map absl::flat_hash_set hwy::hwy
          onnx_proto protobuf::libprotobuf PkgConfig::OpenBLAS PkgConfig::xxHash Threads::Threads)
add_library(Runnel::engine ALIAS runnel_engine)
