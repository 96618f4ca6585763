// Comes before any Highway header. Tiles are arrays of vectors, which sizeless vector types cannot
// form; the other targets left out add build time and no speed.
#pragma once

#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
