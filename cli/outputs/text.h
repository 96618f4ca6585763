// Tensors and names as the text of CSV.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "engine/tensor.h"

namespace runnel {

// In quotes, if it needs them.
std::string CsvCell(std::string_view text);
// ",y" for one column, and ",y_0,y_1" for two.
void AppendColumnNames(const std::string& stem, size_t columns, std::string& text);
// A comma and a number for each element, of those that Words gives.
void AppendCells(std::span<const float> words, DataType type, std::string& text);

}  // namespace runnel
