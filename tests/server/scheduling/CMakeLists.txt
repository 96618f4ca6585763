runnel_test(scheduling_test *.cc LINK runnel_test_stream)
