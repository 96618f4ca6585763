// How a matrix is cut into panels.
#include <algorithm>

#include "engine/kernels/steps.h"

namespace runnel {

Panels::Panels(int64_t depth, int64_t width, Precision precision)
    : precision(precision), depth(static_cast<int32_t>(depth)), width(static_cast<int32_t>(width)) {
  const auto pieces = [](int32_t whole, int32_t piece) { return (whole + piece - 1) / piece; };
  const int lanes = VectorLanes();
  const int32_t vectors = pieces(this->width, lanes);
  words = pieces(this->depth, TermsPerWord(precision));
  rows = words + (precision == Precision::kInt8 ? kInt8ExtraRows : 0);
  padded_width = vectors * lanes;
  const int most = IsLarge() ? std::min(kMostVectors, kLargePitch / lanes) : kMostVectors;
  panel_width = pieces(vectors, pieces(vectors, most)) * lanes;
  last_panel = (padded_width - 1) / panel_width * panel_width;
}

Panels Panels::InArena(int64_t depth, int64_t width, Rows rows) {
  Panels panels(depth, width, Precision::kFloat32);
  panels.data.offset = rows.first;
  panels.arena_pitch = rows.stride;
  panels.panel_width = panels.padded_width;
  panels.last_panel = 0;
  return panels;
}

}  // namespace runnel
