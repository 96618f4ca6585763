// Makes users' text safe to show to others.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace runnel {

// UTF-8 whatever `text` is, from at most `bytes` of it. "..." marks a cut.
std::string Clipped(std::string_view text, size_t bytes);

// Writes as \uXXXX the characters beyond ASCII that end a line, steer a terminal, or turn the
// direction of the text after them. JSON keeps its meaning.
std::string EscapeWideControls(std::string_view text);

}  // namespace runnel
