// The C++ client against real servers.
#include "client/cpp/client.h"

#include <gmock/gmock.h>

#include <atomic>
#include <cmath>
#include <csignal>
#include <thread>

#include "client/cpp/stream_list.h"
#include "tests/support/server_process.h"
#include "tests/support/stream_models.h"

namespace runnel::client {
namespace {

using ::testing::HasSubstr;
using namespace std::chrono_literals;

constexpr int64_t kShape[] = {1, 2};
constexpr char kOpenStreams[] = R"(runnel_streams_open{model="sum"})";

absl::Status Send(Stream& stream, float value) {
  const float values[] = {value, 0};
  return stream.Send({{"x", View(values, kShape)}});
}

// The sum that an answer holds, or its error.
std::string Text(const absl::StatusOr<Result>& result) {
  return result.ok() ? std::to_string(std::lround(result->floats()[0]))
                     : result.status().ToString();
}

std::string Next(Stream& stream) { return Text(stream.Receive()); }

std::string Add(Stream& stream, float value) {
  const float values[] = {value, 0};
  return Text(stream.Process({{"x", View(values, kShape)}}));
}

class ClientTest : public testing::Test {
 protected:
  void Serve(std::vector<std::string> flags = {}) {
    // No outgoing connection takes a port of this address, so a server can have its port again.
    if (flags.empty()) flags = {"--listen", "127.0.0.2:0"};
    flags.insert(flags.end(),
                 {model_, "--output", "total", "--threads", "1", "--drain-timeout", "100ms"});
    server_.emplace(flags);
  }

  Client Connect(ClientOptions options = {}) {
    if (!server_) Serve();
    options.addresses.push_back(server_->address());
    return Client::Connect(options).value();
  }

  void Stop(int signal) {
    server_->Signal(signal);
    EXPECT_EQ(server_->Wait(), signal == SIGTERM ? 0 : 128 + signal);
  }

  TemporaryFolder folder_;
  std::string model_ = folder_.Write("sum.onnx", SummingModel());
  std::optional<ServerProcess> server_;
};

TEST_F(ClientTest, DescribesModels) {
  const Client client = Connect();
  ASSERT_EQ(client.ListModels()->size(), 1);
  const ModelDescription model = client.Describe("sum").value();
  EXPECT_EQ(model.inputs.at(0).name, "x");
  EXPECT_EQ(model.inputs.at(0).shape, Shape({1, 2}));
  EXPECT_EQ(model.state.at(0).name, "state_in");
  EXPECT_TRUE(absl::IsNotFound(client.Describe("other").status()));
  EXPECT_TRUE(absl::IsNotFound(client.Open({.model = "other"}).status()));
}

TEST_F(ClientTest, StartsFromStateResetsAndForks) {
  const Client client = Connect();
  const float start[] = {100};
  const int64_t shape[] = {1};
  Stream stream =
      client.Open({.model = "sum", .initial_state = {{"state_in", View(start, shape)}}}).value();
  ASSERT_TRUE(Send(stream, 1).ok());
  Stream fork = client.Open({.model = "sum", .checkpoint = stream.Checkpoint().value()}).value();
  EXPECT_EQ(Next(stream), "101");
  ASSERT_TRUE(stream.Reset().ok());
  EXPECT_EQ(stream.Receive()->count, 0);
  EXPECT_EQ(Add(stream, 2), "2");
  EXPECT_EQ(Add(fork, 2), "103");
  EXPECT_FALSE(client.Open({.model = "sum", .checkpoint = "damaged"}).ok());
  EXPECT_TRUE(absl::IsInvalidArgument(client.Open({.model = "sum", .label = "\xFF"}).status()));
}

TEST_F(ClientTest, StateIsSetAndReadByNameAndOutlivesACrash) {
  const Client client = Connect({.log = [](LogLevel, const std::string&) {}});
  Stream stream = client.Open({.model = "sum", .label = "call-7"}).value();
  const auto sum_in = [&](const std::vector<std::string>& names) {
    EXPECT_TRUE(stream.GetState(names).ok());
    const Result result = stream.Receive().value();
    EXPECT_EQ(result.state.size(), 1);
    return *reinterpret_cast<const float*>(result.state.at("state_in").bytes.data());
  };
  EXPECT_EQ(Add(stream, 1), "1");
  EXPECT_EQ(sum_in({}), 1);
  const float hundred[] = {100};
  const int64_t shape[] = {1};
  ASSERT_TRUE(stream.SetState({{"state_in", View(hundred, shape)}}).ok());
  EXPECT_TRUE(stream.Receive()->state.empty());

  const std::string address = server_->address();
  Stop(SIGKILL);
  Serve({"--listen", address});
  EXPECT_EQ(Add(stream, 2), "102");
  EXPECT_EQ(ListStreams({.addresses = {address}}).streams.at(0).label, "call-7");
  ASSERT_TRUE(stream.GetState({"other"}).ok());
  EXPECT_THAT(Next(stream), HasSubstr("'other'"));
  stream.Recover();
  EXPECT_EQ(sum_in({"state_in"}), 102);
}

TEST_F(ClientTest, AStreamDoesNotGoPastARefusedChunkUnasked) {
  const Client client = Connect();
  Stream stream = client.Open({.model = "sum"}).value();
  client.SendTogether([&] {
    for (const float value : {1.0F, NAN, 2.0F}) ASSERT_TRUE(Send(stream, value).ok());
  });
  for (const char* answer : {"1", "INVALID_ARGUMENT", "FAILED_PRECONDITION"}) {
    EXPECT_THAT(Next(stream), testing::StartsWith(answer));
  }
  EXPECT_THAT(Add(stream, 4), HasSubstr("an earlier one was refused"));
  stream.Recover();
  ASSERT_TRUE(Send(stream, 10).ok());
  ASSERT_TRUE(stream.Close().ok());
  EXPECT_EQ(Next(stream), "11");
  EXPECT_THAT(Next(stream), HasSubstr("OUT_OF_RANGE"));
  EXPECT_TRUE(absl::IsFailedPrecondition(Send(stream, 1)));
}

TEST_F(ClientTest, AChunkTooLargeForTheServerIsNotSent) {
  Serve({"--limits-message-bytes", "4096"});
  const Client client = Connect();
  Stream stream = client.Open({.model = "sum"}).value();
  const std::vector<float> large(2000);
  EXPECT_THAT(stream.Send({{"x", View(large, kShape)}}).ToString(), HasSubstr("at most 4096"));
  client.SendTogether([&] {
    for (int i = 0; i < 500; ++i) ASSERT_TRUE(Send(stream, 1).ok());
  });
  for (int i = 1; i <= 500; ++i) ASSERT_EQ(Next(stream), std::to_string(i));
  EXPECT_EQ(client.resumes(), 0);
}

TEST_F(ClientTest, ThreadsShareOneClientAndDroppedStreamsAreFreed) {
  const Client client = Connect();
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (int step = 1; step <= 4; ++step) {
      threads.emplace_back([&client, step] {
        Stream stream = client.Open({.model = "sum"}).value();
        for (int i = 1; i <= 100; ++i) ASSERT_EQ(Add(stream, step), std::to_string(i * step));
        ASSERT_TRUE(Send(stream, 1).ok());
      });
    }
  }
  EXPECT_TRUE(Eventually([&] { return server_->Metric(kOpenStreams) == 0; }));
}

TEST_F(ClientTest, ACallbackCanSendTheNextChunk) {
  std::atomic<float> total = 0;
  std::optional<Stream> stream;
  const auto on_result = [&](const absl::StatusOr<Result>& result) {
    total = result->floats()[0];
    EXPECT_TRUE(total == 300 || Send(*stream, 1).ok());
  };
  stream = Connect().Open({.model = "sum", .max_ahead = 1, .on_result = on_result}).value();
  ASSERT_TRUE(Send(*stream, 1).ok());
  EXPECT_TRUE(Eventually([&] { return total == 300; }));
  EXPECT_TRUE(stream->Close().ok());
}

TEST_F(ClientTest, AStreamOutlivesCrashesAndDrains) {
  const Client client = Connect();
  const std::string address = server_->address();
  Stream stream = client.Open({.model = "sum", .checkpoint_interval = 4}).value();
  int total = 0;
  for (const int signal : {SIGKILL, SIGTERM, SIGKILL}) {
    for (int i = 0; i < 7; ++i) ASSERT_EQ(Add(stream, 1), std::to_string(++total));
    EXPECT_THAT(Add(stream, NAN), HasSubstr("INVALID_ARGUMENT"));
    Stop(signal);
    ASSERT_TRUE(Send(stream, 1).ok());
    Serve({"--listen", address});
    ASSERT_EQ(Next(stream), std::to_string(++total));
  }
  EXPECT_EQ(client.resumes(), 3);
  EXPECT_EQ(stream.resumes(), 3);
}

TEST_F(ClientTest, StreamsWorkAndResumeOnSeveralConnections) {
  constexpr int kConnections = 20;
  Serve();
  const std::string address = server_->address();
  const std::string server_files = "/proc/" + std::to_string(server_->pid()) + "/fd";
  const auto open_files = [&] {
    return std::distance(std::filesystem::directory_iterator(server_files), {});
  };
  const int64_t before = open_files();
  const Client client = Connect({.connections = kConnections});
  EXPECT_TRUE(Eventually([&] { return open_files() >= before + kConnections; }));
  auto streams = client.OpenAll(std::vector<StreamOptions>(30, {.model = "sum"})).value();
  for (Stream& stream : streams) EXPECT_EQ(Add(stream, 1), "1");
  Stop(SIGTERM);
  Serve({"--listen", address});
  for (Stream& stream : streams) EXPECT_EQ(Add(stream, 1), "2");
}

TEST_F(ClientTest, AStreamRestartsOnOtherWeightsOnlyIfItMay) {
  const Client client = Connect();
  const std::string address = server_->address();
  Stream lenient = client.Open({.model = "sum"}).value();
  Stream strict = client.Open({.model = "sum", .allow_restart = false}).value();
  ASSERT_EQ(Add(lenient, 1), "1");
  ASSERT_EQ(Add(strict, 1), "1");
  Stop(SIGKILL);
  folder_.Write("sum.onnx", SummingModel({1, kAnySize}));
  Serve({"--listen", address, "--shape", "x=1,2"});
  ASSERT_TRUE(Send(lenient, 5).ok());
  const Result result = lenient.Receive().value();
  EXPECT_EQ(Text(result), "5");
  EXPECT_EQ(result.position, 1);
  EXPECT_EQ(result.update, Update::kRestart);
  EXPECT_EQ(result.model, lenient.model());
  EXPECT_THAT(Add(strict, 1), testing::StartsWith("FAILED_PRECONDITION"));
  EXPECT_FALSE(strict.status().ok());
}

TEST_F(ClientTest, OutputsKeepThePlacesInWhichTheyWereDescribed) {
  server_.emplace(std::vector<std::string>{model_, "--listen", "127.0.0.2:0", "--output", "total"});
  const Client client = Connect();
  const std::string address = server_->address();
  ASSERT_EQ(client.Describe("sum")->outputs.size(), 1);
  Stream moved = client.Open({.model = "sum"}).value();
  ASSERT_EQ(Add(moved, 3), "3");
  Stop(SIGKILL);
  server_.emplace(std::vector<std::string>{model_, "--listen", address});
  Stream opened = client.Open({.model = "sum", .checkpoint_interval = 0}).value();
  EXPECT_EQ(Add(moved, 3), "6");
  EXPECT_EQ(Add(opened, 1), "1");
  EXPECT_EQ(Add(opened, 1), "2");
  EXPECT_EQ(opened.model()->outputs.at(1).name, "echo");
}

TEST_F(ClientTest, TheLastHopIsPaddedAfterARefusedChunkButNotPastOneUnasked) {
  Serve({"--frame", "x=2:2"});
  const Client client = Connect();
  for (const bool recovers : {true, false}) {
    Stream stream = client.Open({.model = "sum"}).value();
    const int64_t shape[] = {1};
    for (const float sample : {4.0F, NAN}) {
      ASSERT_TRUE(stream.Send({{"x", View({&sample, 1}, shape)}}).ok());
      EXPECT_EQ(stream.Receive().ok(), sample == 4);
    }
    if (recovers) stream.Recover();
    stream.StartClose(/*pad=*/true);
    EXPECT_THAT(Next(stream), testing::StartsWith(recovers ? "4" : "FAILED_PRECONDITION"));
    EXPECT_TRUE(stream.Close().ok());
  }
}

TEST_F(ClientTest, AChunkPastItsDeadlineFailsAloneAndStillRuns) {
  Stream stream = Connect().Open({.model = "sum", .max_ahead = 1, .chunk_timeout = 300ms}).value();
  server_->Signal(SIGSTOP);
  // A signal takes a moment to stop every thread.
  int sent = 1;
  while (!Add(stream, 1).starts_with("DEADLINE_EXCEEDED")) ++sent;
  EXPECT_THAT(Add(stream, 1), HasSubstr("no answer in 0.3 s"));
  ++sent;
  server_->Signal(SIGCONT);
  std::string answer;
  do {
    answer = Add(stream, 1);
    ++sent;
  } while (answer.starts_with("DEADLINE_EXCEEDED"));
  EXPECT_EQ(answer, std::to_string(sent));
}

TEST_F(ClientTest, NewStreamsOpenWhileAReplicaIsFrozen) {
  const ServerProcess healthy({model_, "--output", "total"});
  Serve();
  const Client client =
      Client::Connect({.addresses = {server_->address(), healthy.address()}}).value();
  server_->Signal(SIGSTOP);
  EXPECT_TRUE(client.Describe("sum").ok());
  auto streams = client.OpenAll(std::vector<StreamOptions>(10, {.model = "sum"})).value();
  for (Stream& stream : streams) EXPECT_EQ(Add(stream, 1), "1");
}

TEST_F(ClientTest, WithoutResumingALostServerEndsTheStream) {
  Stream stream = Connect().Open({.model = "sum", .checkpoint_interval = 0}).value();
  ASSERT_EQ(Add(stream, 1), "1");
  Stop(SIGKILL);
  EXPECT_THAT(Add(stream, 1), HasSubstr("UNAVAILABLE"));
}

TEST_F(ClientTest, AnIdleStreamOpensAgainWhenItIsUsed) {
  Serve({"--limits-idle-timeout", "100ms"});
  Stream stream = Connect().Open({.model = "sum"}).value();
  ASSERT_EQ(Add(stream, 1), "1");
  ASSERT_TRUE(Eventually([&] { return server_->Metric(kOpenStreams) == 0; }));
  EXPECT_EQ(Add(stream, 2), "3");
}

TEST_F(ClientTest, AFullServerSendsStreamsToAnother) {
  const ServerProcess roomy({model_, "--output", "total"});
  Serve({"--limits-streams", "2"});
  const std::vector<StreamOptions> options(10, {.model = "sum"});
  std::vector<Stream> streams = Connect({.addresses = {roomy.address()}}).OpenAll(options).value();
  for (Stream& stream : streams) EXPECT_EQ(Add(stream, 1), "1");
  EXPECT_GE(roomy.Metric(kOpenStreams), 8);
}

TEST(Client, SaysWhyItCannotConnect) {
  const auto error = [](const ClientOptions& options) {
    return Client::Connect(options).status().ToString();
  };
  EXPECT_THAT(error({.addresses = {"localhost"}}), HasSubstr("expected HOST:PORT"));
  EXPECT_THAT(error({.addresses = {"localhost:1"}, .key_file = "key"}), HasSubstr("go together"));
}

}  // namespace
}  // namespace runnel::client
