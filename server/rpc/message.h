// Protobuf messages as calls hold them.
#pragma once

#include <absl/status/status.h>
#include <google/protobuf/arena.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/support/byte_buffer.h>

#include <cstdint>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <tuple>

#include "server/memory/meter.h"
#include "server/rpc/call_load.h"
#include "server/scheduling/statistics.h"

namespace runnel {

template <typename T>
absl::Status Unreadable() {
  return absl::InvalidArgumentError("the message is not a valid " +
                                    std::string(T::descriptor()->full_name()));
}

// A message on an arena of its own, whose size counts as queued for as long as it lives. It must
// not outlive the two counters.
template <typename T>
class Message {
 public:
  Message(Counter& call_bytes, Counter& server_bytes)
      : arena_(ArenaOptions()),
        value_(*T::default_instance().New(&arena_)),
        call_bytes_(call_bytes),
        server_bytes_(server_bytes) {}
  ~Message() { Charge(-bytes_); }
  Message(const Message&) = delete;
  Message& operator=(const Message&) = delete;

  T& operator*() const { return value_; }
  T* operator->() const { return &value_; }

  int64_t bytes() const { return bytes_; }
  void Charge(int64_t bytes) {
    bytes_ += bytes;
    call_bytes_ += bytes;
    server_bytes_ += bytes;
  }

  // Empties `buffer`.
  absl::Status Parse(grpc::ByteBuffer& buffer, const std::shared_ptr<MemoryBudget>& budget) {
    const auto length = static_cast<int64_t>(buffer.Length());
    bool parsed = false;
    try {
      // Many tiny fields take dozens of times their length.
      std::optional<MemoryMeter> meter;
      if (length >= kLeastCountedBytes) meter.emplace(budget, MemoryUse::kWorking);
      parsed = grpc::SerializationTraits<T>::Deserialize(&buffer, &value_).ok();
    } catch (const std::bad_alloc&) {
      buffer.Clear();
      return NoMemoryForMessages(*budget);
    }
    Charge(length + static_cast<int64_t>(arena_.SpaceAllocated()));
    return parsed ? absl::OkStatus() : Unreadable<T>();
  }

 private:
  static google::protobuf::ArenaOptions ArenaOptions() {
    google::protobuf::ArenaOptions options;
    options.start_block_size = 1000;  // One chunk or result, and still a size that malloc caches.
    options.max_block_size = kLeastCountedBytes;  // So that a MemoryMeter can stop a parse.
    return options;
  }

  google::protobuf::Arena arena_;
  T& value_;
  Counter& call_bytes_;
  Counter& server_bytes_;
  int64_t bytes_ = 0;
};

// Into one slice: gRPC's own serialiser cuts many, and is slower for it.
template <typename T>
grpc::ByteBuffer Serialize(const T& message) {
  grpc::Slice slice(message.ByteSizeLong());
  std::ignore = message.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(slice.begin()));
  return {&slice, 1};
}

}  // namespace runnel
