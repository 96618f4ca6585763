#pragma once

namespace runnel {

// From now on SIGTERM, SIGINT and SIGHUP wait for NextSignal, and SIGPIPE is ignored. A second
// SIGINT ends the process at once. Call once.
void CatchSignals();
// Blocks until one comes, and returns its number.
int NextSignal();

}  // namespace runnel
