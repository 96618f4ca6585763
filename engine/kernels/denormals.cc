#include "engine/kernels/denormals.h"

#include <fpu_control.h>

namespace runnel {
namespace {

#if defined(__x86_64__)
constexpr uint32_t kFlush = 0x8040;  // MXCSR.FTZ and MXCSR.DAZ
uint32_t Mode() { return __builtin_ia32_stmxcsr(); }
void SetMode(uint32_t mode) { __builtin_ia32_ldmxcsr(mode); }
#elif defined(__aarch64__)
constexpr uint32_t kFlush = 1 << 24;  // FPCR.FZ
uint32_t Mode() {
  fpu_control_t mode;
  _FPU_GETCW(mode);
  return mode;
}
void SetMode(uint32_t mode) { _FPU_SETCW(mode); }
#else
#error "Runnel runs on x86-64 and AArch64"
#endif

}  // namespace

FlushDenormals::FlushDenormals() : callers_mode_(Mode()) { SetMode(callers_mode_ | kFlush); }
FlushDenormals::~FlushDenormals() { SetMode(callers_mode_); }

}  // namespace runnel
