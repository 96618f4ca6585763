runnel_test(config_test *.cc LINK runnel_config runnel_onnx_builder runnel_test_process)
target_compile_definitions(config_test PRIVATE
  EXAMPLE_CONFIG="${PROJECT_SOURCE_DIR}/config/example.yaml")
