runnel_library(runnel_client *.cc
  PUBLIC absl::status absl::statusor
  PRIVATE runnel_proto absl::flat_hash_map absl::flat_hash_set absl::strings Threads::Threads)
add_library(Runnel::client ALIAS runnel_client)
# gRPC's headers take most of each file's build time.
set_target_properties(runnel_client PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
