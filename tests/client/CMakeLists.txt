runnel_test(client_test cpp/*.cc LINK runnel_client runnel_onnx_builder runnel_proto runnel_test_process)
add_dependencies(client_test runnel)
