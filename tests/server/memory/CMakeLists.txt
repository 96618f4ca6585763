runnel_test(memory_test *.cc LINK runnel_server runnel_model_calls runnel_test_process)
