// Records in this process's memory.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "pipeline/keys/record_store.h"

namespace runnel {

// Told what a store is about to hold, in bytes. Returns false if there is no room to grow to that.
using ResizeHook = std::function<bool(int64_t bytes)>;

// With a null `resize`, it has no limit.
std::unique_ptr<RecordStore> NewMemoryStore(ResizeHook resize = nullptr);

}  // namespace runnel
