runnel_library(runnel_keys *.cc
  PUBLIC runnel_pipeline
  PRIVATE absl::flat_hash_map absl::flat_hash_set absl::strings PkgConfig::xxHash)
runnel_embeddable(runnel_keys)
