runnel_test(pipeline_test *.cc LINK runnel_test_stream)
target_compile_definitions(pipeline_test PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
