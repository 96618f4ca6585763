// How the process's file descriptors are shared out.
#pragma once

#include <sys/resource.h>

#include <algorithm>
#include <climits>

namespace runnel {

struct DescriptorLimit {
  // It may change while the process runs.
  static DescriptorLimit Current() {
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    return {static_cast<int>(std::min<rlim_t>(files.rlim_cur, INT_MAX))};
  }

  // The last ones, which calls may not take. Half are for the metrics port, and the rest
  // for reloads, TLS files and Redis.
  int reserved() const { return std::min(128, most / 4); }
  // A new descriptor is always the lowest that is free, so its number tells how many are in use.
  bool IsReserved(int descriptor) const { return descriptor >= most - reserved(); }

  int most = 0;
};

}  // namespace runnel
