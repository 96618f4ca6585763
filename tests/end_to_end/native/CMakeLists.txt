runnel_test(native_api_test *.cc
  LINK runnel_proto runnel_health_proto runnel_onnx_builder runnel_test_process absl::strings)
add_dependencies(native_api_test runnel)
