runnel_test(engine_test *.cc */*.cc LINK runnel_engine)
