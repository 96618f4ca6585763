add_subdirectory(memory)
add_subdirectory(streams)

runnel_test(server_test *.cc LINK runnel_server runnel_test_process)
