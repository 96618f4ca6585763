// Each call and command of the native API, against a real server.
#include <cmath>
#include <map>

#include "tests/end_to_end/native/raw_client.h"

namespace runnel {
namespace {

using grpc::StatusCode;
using testing::ElementsAre;
using testing::HasSubstr;

class ApiTest : public NativeTest {
 protected:
  grpc::Status Run(const v1::RunRequest& request, v1::RunResponse& response) {
    grpc::ClientContext context;
    return stub_->Run(&context, request, &response);
  }

  ServerProcess server_{Arguments({"--threads", "2"})};
  std::unique_ptr<v1::RunnelService::Stub> stub_ = v1::RunnelService::NewStub(Connect(server_));
};

TEST_F(ApiTest, ListsAndDescribesModels) {
  grpc::ClientContext list_context;
  v1::ListModelsResponse list;
  ASSERT_TRUE(stub_->ListModels(&list_context, {}, &list).ok());
  ASSERT_EQ(list.models_size(), 2);
  const v1::Model& gru = list.models(0);
  EXPECT_EQ(gru.name(), "gru");
  EXPECT_THAT(gru.inputs(0).shape(), ElementsAre(1, 1, 4));
  EXPECT_EQ(gru.outputs(0).name(), "y");
  EXPECT_EQ(gru.state(0).name(), "h");

  grpc::ClientContext describe_context;
  v1::DescribeModelRequest request;
  request.set_model("lstm");
  v1::DescribeModelResponse described;
  const grpc::Status status = stub_->DescribeModel(&describe_context, request, &described);
  EXPECT_EQ(status.error_code(), StatusCode::NOT_FOUND);
  EXPECT_THAT(status.error_message(), HasSubstr("'gru', 'sum'"));
}

TEST_F(ApiTest, AStreamFromOpenToClose) {
  RawCall call(server_);
  // The bytes are those of 2.0.
  call.Send({OpenCommand(0, "sum", R"(checkpoint_interval: 2 initial_state {
                 name: "state_in" type: DATA_TYPE_FLOAT32 shape: 1 data: "\0\0\0\x40" })"),
             ChunkCommand(0, 0, {1, 2}), ChunkCommand(0, 1, {1, 2}),
             ParseCommand("reset { sequence: 2 }"), ParseCommand("take_checkpoint {}"),
             ParseCommand("close { checkpoint: true }")});
  const auto events = call.Next(7);
  EXPECT_EQ(events[0].opened().version(), 1);
  EXPECT_EQ(TotalOf(events[1]), 5);
  EXPECT_EQ(TotalOf(events[2]), 8);
  EXPECT_EQ(events[3].checkpoint().next_sequence(), 2);
  EXPECT_EQ(events[4].result().sequence(), 2);
  EXPECT_EQ(events[5].checkpoint().next_sequence(), 3);
  EXPECT_EQ(events[6].closed().checkpoint().data(), events[5].checkpoint().data());

  v1::Command fork = OpenCommand(1, "sum");
  fork.mutable_open()->set_checkpoint(events[3].checkpoint().data());
  call.Send({fork, ChunkCommand(1, 2, {1, 2})});
  call.StopSending();
  EXPECT_EQ(call.Next().opened().next_sequence(), 2);
  EXPECT_EQ(TotalOf(call.Next()), 11);
  EXPECT_TRUE(call.Next().has_closed());
  EXPECT_TRUE(call.Finish().ok());
  EXPECT_EQ(server_.Metric(R"(runnel_chunks_total{model="sum"})"), 3);
  EXPECT_EQ(server_.Metric(R"(runnel_resumes_total{model="sum"})"), 1);
  EXPECT_EQ(server_.Metric(R"(runnel_streams_open{model="sum"})"), 0);
}

TEST_F(ApiTest, ABadChunkIsNamedAndCostsNoStreamItsState) {
  RawCall call(server_);
  call.Send({OpenCommand(1, "sum"), OpenCommand(2, "sum"), ChunkCommand(1, 0, {1, 2})});
  call.Next(3);
  Commands bad(5, ChunkCommand(1, 1, {1, 2}));
  const auto tensor = [&](int i) { return bad[i].mutable_chunk()->mutable_inputs(0); };
  tensor(0)->set_name("y");
  tensor(1)->set_type(v1::DATA_TYPE_INT32);
  tensor(2)->set_type(static_cast<v1::DataType>(8));
  tensor(3)->add_shape(-1);
  tensor(4)->mutable_data()->pop_back();
  bad.push_back(ChunkCommand(1, 1, {NAN, 2}));
  call.Send(bad);
  for (const v1::Event& event : call.Next(bad.size())) {
    EXPECT_EQ(event.failure().code(), StatusCode::INVALID_ARGUMENT);
    EXPECT_THAT(event.failure().message(), HasSubstr("'x'"));
  }
  call.Send({ChunkCommand(2, 0, {5, 5})});
  EXPECT_EQ(TotalOf(call.Next()), 10);
  call.Send({ChunkCommand(1, 2, {1, 2}), ParseCommand("stream: 1 skip { sequence: 1 }"),
             ChunkCommand(1, 2, {1, 2})});
  const auto events = call.Next(3);
  EXPECT_EQ(events[0].failure().code(), StatusCode::FAILED_PRECONDITION);
  EXPECT_EQ(TotalOf(events[2]), 6);
  EXPECT_EQ(server_.Metric(R"(runnel_errors_total{model="sum",code="INVALID_ARGUMENT"})"), 6);
}

TEST_F(ApiTest, RefusesCommandsForTheWrongStream) {
  RawCall call(server_);
  call.Send({OpenCommand(1, "lstm"), ChunkCommand(1, 0, {1, 2}), OpenCommand(2, "sum"),
             OpenCommand(2, "sum"), OpenCommand(3, "sum", "checkpoint: 'RNCK'"),
             ParseCommand("stream: 2")});
  const auto events = call.Next(6);
  EXPECT_EQ(events[0].closed().code(), StatusCode::NOT_FOUND);
  EXPECT_EQ(events[1].failure().code(), StatusCode::NOT_FOUND);
  EXPECT_EQ(events[3].failure().code(), StatusCode::ALREADY_EXISTS);
  EXPECT_THAT(events[4].closed().message(), HasSubstr("damaged"));
  EXPECT_EQ(events[5].failure().code(), StatusCode::UNIMPLEMENTED);
}

TEST_F(ApiTest, FreesStreamsWhenTheClientGoes) {
  const std::string gauge = R"(runnel_streams_open{model="gru"})";
  RawCall call(server_);
  call.Send({OpenCommand(1, "gru"), OpenCommand(2, "gru")});
  call.Next(2);
  EXPECT_EQ(server_.Metric(gauge), 2);
  call.Cancel();
  EXPECT_TRUE(Eventually([&] { return server_.Metric(gauge) == 0; }));
}

TEST_F(ApiTest, RunsAWholeSequenceInOneCall) {
  v1::RunRequest request;
  request.mutable_open()->set_model("sum");
  request.mutable_close()->set_checkpoint(true);
  for (int i = 0; i < 3; ++i) *request.add_chunks() = ChunkCommand(0, 0, {1, 2}).chunk();
  v1::RunResponse response;
  ASSERT_TRUE(Run(request, response).ok());
  request.mutable_open()->set_checkpoint(response.checkpoint().data());
  ASSERT_TRUE(Run(request, response).ok());
  ASSERT_EQ(response.results_size(), 3);
  EXPECT_THAT(ValuesOf(response.results(2).outputs(1)), ElementsAre(18));

  *request.mutable_chunks(1) = ChunkCommand(0, 0, {1, INFINITY}).chunk();
  const grpc::Status status = Run(request, response);
  EXPECT_EQ(status.error_code(), StatusCode::INVALID_ARGUMENT);
  EXPECT_THAT(status.error_message(), HasSubstr("chunk 1: "));
}

TEST_F(ApiTest, AThousandStreamsOnTwoModelsGetWhatTheyGetAlone) {
  constexpr int kStreams = 1000;
  constexpr int kChunks = 4;
  constexpr int kCalls = 10;
  const auto open = [](int id) { return OpenCommand(id, id % 2 == 0 ? "sum" : "gru"); };
  const auto chunk = [](int id, int number) {
    const float x = std::sin(static_cast<float>(id * kChunks + number));
    return id % 2 == 0 ? ChunkCommand(id, number, {x, 1})
                       : ChunkCommand(id, number, {x, -x, 1, x * x}, {1, 1, 4});
  };

  std::deque<RawCall> calls;
  for (int i = 0; i < kCalls; ++i) calls.emplace_back(server_);
  for (int number = -1; number < kChunks; ++number) {
    std::vector<Commands> messages(kCalls);
    for (int id = 0; id < kStreams; ++id) {
      messages[id * kCalls / kStreams].push_back(number < 0 ? open(id) : chunk(id, number));
    }
    for (int i = 0; i < kCalls; ++i) calls[i].Send(messages[i]);
  }
  std::map<uint64_t, std::vector<std::string>> together;
  for (RawCall& call : calls) {
    for (const v1::Event& event : call.Next(kStreams / kCalls * (kChunks + 1))) {
      if (event.has_result()) together[event.stream()].push_back(event.SerializeAsString());
    }
  }
  EXPECT_EQ(server_.Metric(R"(runnel_streams_open{model="gru"})"), kStreams / 2);
  EXPECT_LT(server_.Metric(R"(runnel_batch_size_count{model="gru"})"), kStreams * kChunks / 8);

  RawCall alone(server_);
  for (int id = 0; id < kStreams; ++id) {
    Commands commands = {open(id)};
    for (int number = 0; number < kChunks; ++number) commands.push_back(chunk(id, number));
    alone.Send(commands);
    ASSERT_TRUE(alone.Next().has_opened());
    ASSERT_EQ(together[id].size(), kChunks);
    for (const std::string& result : together[id]) {
      ASSERT_EQ(alone.Next().SerializeAsString(), result) << "stream " << id;
    }
  }
}

TEST_F(ApiTest, ASecondServerCannotTakeThePort) {
  Process second({RunnelBinary(), "serve", folder_.Path("sum.onnx"), "--listen", server_.address(),
                  "--metrics-listen", "127.0.0.1:0"});
  EXPECT_EQ(second.Wait(), 1);
  EXPECT_THAT(second.Errors(), HasSubstr("cannot listen on " + server_.address()));
}

using FramedApiTest = NativeTest;

TEST_F(FramedApiTest, TakesPcmInPiecesAndPadsOnClose) {
  const ServerProcess server({folder_.Path("sum.onnx"), "--frame", "x=2:2"});
  RawCall call(server);
  call.Send({OpenCommand(0, "sum"), ParseCommand(R"(chunk { encoding: ENCODING_PCM16 inputs {
                 type: DATA_TYPE_INT16 shape: 3 data: "\0\x40\0\x20\0\x80" } })"),
             ParseCommand("close { pad: true }")});
  const auto events = call.Next(4);
  EXPECT_THAT(ValuesOf(events[1].result().outputs(0)), ElementsAre(0.5, 0.25));
  EXPECT_THAT(ValuesOf(events[2].result().outputs(0)), ElementsAre(-1, 0));
  EXPECT_EQ(events[2].result().position(), 2);
  EXPECT_TRUE(events[3].has_closed());
}

}  // namespace
}  // namespace runnel
