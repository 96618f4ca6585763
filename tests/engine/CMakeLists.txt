runnel_test(engine_test *.cc */*.cc LINK runnel_engine runnel_onnx_builder runnel_model_calls
  runnel_test_process)
target_compile_definitions(engine_test PRIVATE MODELS_PAGE="${PROJECT_SOURCE_DIR}/docs/models.md")
# Both this test and ThreadSanitizer replace operator new.
if(NOT RUNNEL_SANITIZE MATCHES thread)
  runnel_test(allocation_test runtime/allocation/*.cc LINK runnel_model_calls)
endif()
