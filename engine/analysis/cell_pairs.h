// Pairs the inputs that cells start from with the outputs that their new state reaches.
#pragma once

#include "engine/analysis/pairing.h"

namespace runnel {

// Recurrent layers and loops first, and then cells that the exporter unrolled.
void TakeCellPairs(Pairing& pairing);

}  // namespace runnel
