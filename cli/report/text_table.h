// Columns of text, aligned for a terminal.
#pragma once

#include <string>
#include <vector>

namespace runnel {

using TextRow = std::vector<std::string>;

// Each line is indented by two spaces. Control characters are escaped.
std::string AlignColumns(std::vector<TextRow> rows);

// `text`, with control characters escaped so that a model's names cannot steer the terminal.
std::string Printable(const std::string& text);

}  // namespace runnel
