// A model in the Python process.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "pipeline/served_model.h"
#include "python/interpreter.h"
#include "python/keywords.h"
#include "python/results.h"
#include "python/workspace.h"

namespace runnel::python {

// Guarded by the GIL.
class LoadedModel {
 public:
  static std::unique_ptr<LoadedModel> Load(const nb::bytes& path,
                                           const std::vector<Keyword>& keywords);
  explicit LoadedModel(std::shared_ptr<const ServedModel> served);

  // Raises once the model is closed. A call keeps its copy, so that closing harms none under way.
  std::shared_ptr<const ServedModel> served() const;
  const ResultMaker& results() const { return results_; }
  Workspaces& workspaces() { return workspaces_; }

  // The fields of the wire API's Model.
  nb::dict Describe() const;
  // What `runnel inspect` prints.
  nb::str Report() const;
  void Close();

 private:
  std::shared_ptr<const ServedModel> served_;
  ResultMaker results_;
  Workspaces workspaces_;
};

}  // namespace runnel::python
