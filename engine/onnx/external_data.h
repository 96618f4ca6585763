// Finds the files that hold a model's weights outside the model's own file.
#pragma once

#include <filesystem>
#include <string>

namespace runnel {

// `location` is relative to the folder of `model`. Links are followed first, and must lead into
// that folder, into the one where the model's own link leads, or into the store of the Hugging Face
// cache that holds the model. So a model cannot read out a file elsewhere as its weights.
// Throws ModelError.
std::filesystem::path LocateExternalData(const std::filesystem::path& model,
                                         const std::string& location);

}  // namespace runnel
