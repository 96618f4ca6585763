#include "client/cpp/unary_caller.h"

#include <thread>

#include "client/cpp/backoff.h"

namespace runnel::client {
namespace {

bool MayYetSucceed(const absl::Status& status) {
  return IsTransient(status) || absl::IsDeadlineExceeded(status);
}

}  // namespace

absl::Status UnaryCaller::Call(const Attempt& attempt) {
  const std::lock_guard lock(mutex_);
  const Clock::time_point deadline = Clock::now() + options_.connect_timeout;
  for (Backoff backoff;;) {
    absl::Status status = CallAny(attempt);
    const Clock::time_point retry_at = Clock::now() + backoff.Next();
    if (!MayYetSucceed(status) || retry_at >= deadline) return status;
    std::this_thread::sleep_until(retry_at);
  }
}

absl::Status UnaryCaller::CallAny(const Attempt& attempt) {
  absl::Status status;
  if (stub_ != nullptr) {
    status = CallCurrent(attempt);
    if (status.ok()) return status;
  }
  const absl::StatusOr<std::vector<Address>> addresses = Resolve(options_.addresses);
  if (!addresses.ok()) return addresses.status();
  // In a rollout, one replica may have a model or a token that another lacks.
  absl::Status refusal;
  for (const Address& address : *addresses) {
    const auto channel = Dial(address, options_);
    if (!channel.ok()) return channel.status();
    address_ = address;
    stub_ = v1::RunnelService::NewStub(*channel);
    status = CallCurrent(attempt);
    if (status.ok()) return status;
    if (!MayYetSucceed(status)) refusal = status;
  }
  stub_ = nullptr;
  return refusal.ok() ? status : refusal;
}

absl::Status UnaryCaller::CallCurrent(const Attempt& attempt) {
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + options_.connect_timeout);
  const absl::Status status = Authorize(options_, context);
  return status.ok() ? FromGrpc(attempt(*stub_, context), address_) : status;
}

}  // namespace runnel::client
