// A model's outputs as JSON: rows as nested lists, events as objects, and audio as its length.
#pragma once

#include <string>
#include <vector>

#include "pipeline/description.h"
#include "pipeline/served_model.h"

namespace runnel {

struct JsonOutput {
  // "name":
  std::string key;
  Content content = Content::kTensor;
};

std::vector<JsonOutput> JsonOutputsOf(const ServedModel& model);

// Adds the rows or the events of `tensor` to a list that `text` has begun.
void AppendListItems(const JsonOutput& output, const TensorView& tensor, std::string& text);

}  // namespace runnel
