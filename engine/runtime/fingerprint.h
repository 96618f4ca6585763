// Identifies a model for the checkpoints of its streams.
#pragma once

#include <string>

#include "engine/analysis/analysis.h"

namespace runnel {

// Covers the file, pinned values, precision and what is carried. Checkpoints hold it, so the text
// that is hashed must never change.
std::string Fingerprint(const Analysis& analysis, const std::string& file_digest,
                        Precision precision);
// Covers only the file and the precision.
std::string WeightsFingerprint(const Analysis& analysis, Precision precision);

}  // namespace runnel
