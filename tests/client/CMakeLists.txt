runnel_test(client_test cpp/*.cc LINK runnel_client runnel_onnx_builder runnel_proto runnel_test_process)
add_dependencies(client_test runnel)

add_executable(journal_driver journal_driver.cc)
runnel_target_defaults(journal_driver)
target_link_libraries(journal_driver PRIVATE runnel_client runnel_proto absl::strings)
set_target_properties(journal_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
