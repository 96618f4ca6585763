// The native API with no client library in between, so that tests can send anything.
#pragma once

#include <gmock/gmock.h>
#include <grpcpp/grpcpp.h>

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "runnel/v1/runnel.grpc.pb.h"
#include "tests/support/server_process.h"

namespace runnel {

using Floats = std::vector<float>;
using Commands = std::vector<v1::Command>;

// From protobuf's text format.
v1::Command ParseCommand(const std::string& text);
v1::Command OpenCommand(uint64_t stream, const std::string& model, const std::string& rest = "");
v1::Command ChunkCommand(uint64_t stream, uint64_t sequence, const Floats& x,
                         const std::vector<int64_t>& shape = {1, 2});
v1::Command CloseCommand(uint64_t stream);
Floats ValuesOf(const v1::Tensor& tensor);
// The output "total" of a SummingModel, or NaN if the event is not a result.
float TotalOf(const v1::Event& event);

// With a connection of its own.
std::shared_ptr<grpc::Channel> Connect(const ServerProcess& server);

// One Stream call, cancelled when it goes.
class RawCall {
 public:
  explicit RawCall(const std::shared_ptr<grpc::Channel>& channel);
  explicit RawCall(const ServerProcess& server) : RawCall(Connect(server)) {}
  ~RawCall();

  // As one message. One thread may send while another reads.
  bool Send(const Commands& commands);
  void StopSending() { stream_->WritesDone(); }
  void Cancel() { context_.TryCancel(); }
  // An empty event once the call has ended.
  v1::Event Next();
  std::vector<v1::Event> Next(size_t count);
  // Drops the events that are left.
  grpc::Status Finish();

 private:
  grpc::ClientContext context_;
  std::unique_ptr<v1::RunnelService::Stub> stub_;
  std::unique_ptr<grpc::ClientReaderWriter<v1::StreamRequest, v1::StreamResponse>> stream_;
  std::deque<v1::Event> events_;
  bool finished_ = false;
};

// Has the models "sum" (SummingModel) and "gru" (GruModel) on disk.
class NativeTest : public testing::Test {
 protected:
  NativeTest();
  // Serves both.
  std::vector<std::string> Arguments(std::vector<std::string> flags = {}) const;

  TemporaryFolder folder_;
};

}  // namespace runnel
