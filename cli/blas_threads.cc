// Keeps OpenBLAS from starting threads.
//
// As it loads, it starts one for each CPU, and each spins for a tenth of a second. The engine never
// uses them, but can say so only later. So the process shows one CPU while its libraries load.
#include <sched.h>

namespace runnel {
namespace {

cpu_set_t allowed_cpus;
bool narrowed = false;

// Runs before any sanitizer has started.
__attribute__((no_sanitize("address", "thread"))) void ShowOneCpu() {
  static cpu_set_t one;
  const int cpu = sched_getcpu();
  if (cpu < 0 || sched_getaffinity(0, sizeof(allowed_cpus), &allowed_cpus) != 0) return;
  CPU_SET(cpu, &one);
  narrowed = sched_setaffinity(0, sizeof(one), &one) == 0;
}

[[gnu::used, gnu::section(".preinit_array")]] void (*const kBeforeLibraries)() = ShowOneCpu;

[[gnu::constructor]] void ShowAllCpus() {
  if (narrowed) sched_setaffinity(0, sizeof(allowed_cpus), &allowed_cpus);
}

}  // namespace
}  // namespace runnel
