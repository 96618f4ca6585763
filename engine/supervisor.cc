#include "engine/supervisor.h"

#include <utility>

namespace runnel {
namespace {

thread_local Supervisor* supervisor = nullptr;

}  // namespace

Supervisor::Supervisor() : outer_(std::exchange(supervisor, this)) {}
Supervisor::~Supervisor() { supervisor = outer_; }

void StopIfAsked() {
  if (supervisor != nullptr && supervisor->ShouldStop()) throw Stopped();
}

std::shared_ptr<const void> TakePlanReceipt() {
  return supervisor != nullptr ? supervisor->PlanReceipt() : nullptr;
}

}  // namespace runnel
