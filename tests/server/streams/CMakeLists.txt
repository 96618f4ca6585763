runnel_test(streams_test *.cc LINK runnel_streams runnel_onnx_builder runnel_test_process)
target_compile_definitions(streams_test PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
