# It knows nothing of gRPC or of scheduling.
runnel_library(runnel_pipeline *.cc
  PUBLIC runnel_engine
  PRIVATE absl::strings absl::str_format PkgConfig::xxHash)
add_library(Runnel::pipeline ALIAS runnel_pipeline)
