// A slot names one scalar of one stream. Moving data is only a matter of listing slots anew.
#pragma once

#include <cstdint>

#include "engine/values/index_list.h"

namespace runnel {

using Slot = int32_t;
using Slots = IndexList;

}  // namespace runnel
