find_package(nlohmann_json REQUIRED)

runnel_test(zoo_test *.cc
  LINK runnel_model_calls runnel_formats hwy::hwy nlohmann_json::nlohmann_json)
