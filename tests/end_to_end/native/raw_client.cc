#include "tests/end_to_end/native/raw_client.h"

#include <google/protobuf/text_format.h>

#include <algorithm>
#include <cmath>

#include "tests/support/stream_models.h"

namespace runnel {

v1::Command ParseCommand(const std::string& text) {
  v1::Command command;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &command)) << text;
  return command;
}

v1::Command OpenCommand(uint64_t stream, const std::string& model, const std::string& rest) {
  v1::Command command = rest.empty() ? v1::Command() : ParseCommand("open {" + rest + "}");
  command.set_stream(stream);
  command.mutable_open()->set_model(model);
  return command;
}

v1::Command ChunkCommand(uint64_t stream, uint64_t sequence, const Floats& x,
                         const std::vector<int64_t>& shape) {
  v1::Command command;
  command.set_stream(stream);
  command.mutable_chunk()->set_sequence(sequence);
  v1::Tensor& tensor = *command.mutable_chunk()->add_inputs();
  tensor.set_name("x");
  tensor.set_type(v1::DATA_TYPE_FLOAT32);
  tensor.mutable_shape()->Add(shape.begin(), shape.end());
  tensor.mutable_data()->assign(reinterpret_cast<const char*>(x.data()), x.size() * sizeof(float));
  return command;
}

v1::Command CloseCommand(uint64_t stream) {
  v1::Command command;
  command.set_stream(stream);
  command.mutable_close();
  return command;
}

Floats ValuesOf(const v1::Tensor& tensor) {
  Floats values(tensor.data().size() / sizeof(float));
  std::ranges::copy(tensor.data(), reinterpret_cast<char*>(values.data()));
  return values;
}

float TotalOf(const v1::Event& event) {
  return event.result().outputs_size() == 2 ? ValuesOf(event.result().outputs(1)).back() : NAN;
}

std::shared_ptr<grpc::Channel> Connect(const ServerProcess& server) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return grpc::CreateCustomChannel(server.address(), grpc::InsecureChannelCredentials(), arguments);
}

RawCall::RawCall(const std::shared_ptr<grpc::Channel>& channel)
    : stub_(v1::RunnelService::NewStub(channel)), stream_(stub_->Stream(&context_)) {}

RawCall::~RawCall() {
  Cancel();
  if (!finished_) Finish();
}

bool RawCall::Send(const Commands& commands) {
  v1::StreamRequest request;
  request.mutable_commands()->Add(commands.begin(), commands.end());
  return stream_->Write(request);
}

v1::Event RawCall::Next() {
  if (v1::StreamResponse response; events_.empty() && stream_->Read(&response)) {
    for (v1::Event& event : *response.mutable_events()) events_.push_back(std::move(event));
  }
  if (events_.empty()) return {};
  v1::Event event = std::move(events_.front());
  events_.pop_front();
  return event;
}

std::vector<v1::Event> RawCall::Next(size_t count) {
  std::vector<v1::Event> events(count);
  std::ranges::generate(events, [this] { return Next(); });
  return events;
}

grpc::Status RawCall::Finish() {
  for (v1::StreamResponse response; stream_->Read(&response);) {
  }
  finished_ = true;
  return stream_->Finish();
}

NativeTest::NativeTest() {
  folder_.Write("sum.onnx", SummingModel());
  folder_.Write("gru.onnx", GruModel());
}

std::vector<std::string> NativeTest::Arguments(std::vector<std::string> flags) const {
  flags.insert(flags.begin(), {folder_.Path("sum.onnx"), folder_.Path("gru.onnx")});
  return flags;
}

}  // namespace runnel
