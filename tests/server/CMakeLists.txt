add_subdirectory(catalog)
add_subdirectory(memory)
add_subdirectory(scheduling)

runnel_test(server_test *.cc LINK runnel_server runnel_test_process)
