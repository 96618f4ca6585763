// Lets a program watch the loading and compiling on one of its threads, and stop them.
#pragma once

#include <memory>
#include <new>

namespace runnel {

// Unwinds a load or a compile, which then fails with RESOURCE_EXHAUSTED. A supervised program may
// throw it from operator new too, for large blocks. So the engine must survive that: Abseil's hash
// tables do only if their elements have no destructor.
struct Stopped : std::bad_alloc {};

// Supervises the thread that made it, for as long as it lives.
class Supervisor {
 public:
  Supervisor();
  virtual ~Supervisor();
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;

  // Asked for each operation in each stage, so it must be quick.
  virtual bool ShouldStop() = 0;
  // Called when a plan is compiled and the compiler's own memory is freed. The plan keeps the
  // result, which may stand for the plan's memory. See also Model::DropIdlePlan.
  virtual std::shared_ptr<const void> PlanReceipt() { return nullptr; }

 private:
  Supervisor* outer_;
};

// For the engine. Neither does anything on a thread that has no supervisor.
void StopIfAsked();
std::shared_ptr<const void> TakePlanReceipt();

}  // namespace runnel
