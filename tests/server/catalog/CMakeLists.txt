runnel_test(catalog_test *.cc LINK runnel_catalog runnel_test_stream)
