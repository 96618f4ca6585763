// Names a model's weights and settings, for checkpoints. The digests must never change.
#pragma once

#include "engine/analysis/analysis.h"

namespace runnel {

// Fills in the fingerprints of `analysis.info`.
void SetFingerprints(Analysis& analysis, Precision precision);

}  // namespace runnel
