// What a Triton repository says of a model that only Triton's protocol heeds.
#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/tensor.h"

namespace runnel {

// One request's tensor, with its batch axis if it has one. Sizes of kAnySize correspond in order.
struct Reshape {
  Shape for_client;
  Shape for_model;

  bool operator==(const Reshape&) const = default;
};

// An input that tells the model whether a request starts its sequence, or ends it.
struct ControlInput {
  std::string name;
  bool tells_end = false;
  float if_not = 0;
  float if_so = 1;

  bool operator==(const ControlInput&) const = default;
};

struct TritonSettings {
  // By the name of the input or output.
  std::map<std::string, Reshape> reshapes;
  std::vector<ControlInput> controls;
  // After this long with no request, a sequence expires. Unset leaves that to the server.
  std::optional<std::chrono::milliseconds> idle_time;

  bool operator==(const TritonSettings&) const = default;
};

}  // namespace runnel
