// `runnel recipe`: lists the built-in pipelines, or prints one to edit.
#include <iostream>

#include "cli/command.h"
#include "pipeline/recipes.h"

namespace runnel {
namespace {

class RecipeCommand : public Command {
 public:
  std::vector<Flag> Flags() override {
    return {{"NAME", "", "Print this one (default: list them)", SetText(name_)},
            {"MODEL", "", "Print the variant that fits this file or folder", SetPath(path_)}};
  }

  absl::Status Run() override {
    if (name_.empty()) {
      for (const std::string& name : RecipeNames()) std::cout << name << "\n";
      return absl::OkStatus();
    }
    const absl::StatusOr<std::string> text = RecipeText(name_, path_);
    if (text.ok()) std::cout << *text;
    return text.status();
  }

 private:
  std::string name_;
  std::string path_;
};

}  // namespace

std::unique_ptr<Command> NewRecipeCommand() { return std::make_unique<RecipeCommand>(); }

}  // namespace runnel
