// Whatever bytes come on a connection to the HTTP port, it ends, and leaves no stream and no queued
// byte behind.
#include <grpcpp/server_builder.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <string>
#include <string_view>
#include <thread>

#include "formats/audio.h"
#include "server/http/port.h"
#include "server/rpc/call.h"
#include "server/triton/triton_protocol.h"
#include "server/web/socket_messages.h"
#include "server/web/web_protocol.h"
#include "tests/fuzz/seeds.h"
#include "tests/fuzz/served_models.h"

namespace runnel {
namespace {

constexpr std::string_view kEndOfHead = "\r\n\r\n";

std::string Post(const std::string& target, const std::string& body, const std::string& more = "") {
  return "POST " + target + " HTTP/1.1\r\nContent-Length: " + std::to_string(body.size()) + more +
         "\r\n\r\n" + body;
}

std::string Socket(const std::string& target, const std::vector<std::string>& messages) {
  std::string bytes = "GET /v1/stream/" + target +
                      " HTTP/1.1\r\nHost: h\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                      "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
                      "Sec-WebSocket-Protocol: runnel, runnel.token.dG9rZW4\r\n\r\n";
  for (const std::string& message : messages) {
    const auto size = static_cast<uint16_t>(message.size());
    bytes += message.starts_with('{') ? '\x81' : '\x82';
    bytes += size < 126
                 ? std::string{static_cast<char>(0x80 | size)}
                 : std::string{'\xfe', static_cast<char>(size >> 8), static_cast<char>(size)};
    bytes += std::string(4, '\0') + message;  // A mask that changes nothing.
  }
  return bytes;
}

std::vector<std::string> Seeds() {
  const std::string head = R"({"id":"1","parameters":{"sequence_id":7,"sequence_start":true},)"
                           R"("inputs":[{"name":"x","datatype":"FP32","shape":[1,2],)";
  const std::string binary = head + R"("parameters":{"binary_data_size":8}}]})";
  const std::string chunked =
      "POST /v1/run/a?encoding=pcm16 HTTP/1.1\r\nExpect: 100-continue\r\n"
      "Transfer-Encoding: chunked\r\n\r\n8\r\n12345678\r\n0\r\n\r\n";
  const auto model = FuzzedCatalog().Find("s", std::nullopt).value();
  return {
      "GET /v1/models HTTP/1.1\r\nHost: a\r\nOrigin: http://a\r\n\r\nHEAD / HTTP/1.0\r\n\r\n",
      "GET /v2/models/p/versions/1/config HTTP/1.1\r\n\r\n",
      chunked,
      Post("/v2/models/s/infer", head + R"("data":[[1,2.5]]}],"outputs":[{"name":"total"}]})"),
      Post("/v2/models/s/infer", binary + "12345678",
           "\r\nInference-Header-Content-Length: " + std::to_string(binary.size())),
      Post("/v1/run/p?output=a", EncodeWav(std::vector<float>(20, 0.5), 16000).value()),
      Socket("p?encoding=mulaw&checkpoint_interval=1", {"123456789", R"({"close":true})"}),
      Socket("g?label=a%20b", {R"({"inputs":{"x":[1,2,3,4]}})", R"({"reset":true})"}),
      Socket("s?resume=true", {CheckpointMessage(*model, 0, FirstCheckpoint(*model)), "12345678"})};
}

// One for all runs, since threads are slow to start.
class FuzzedPort {
 public:
  void Send(std::string_view bytes) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) != 0) std::abort();
    port_->Adopt(ends[1]);
    // A WebSocket's client must wait for the handshake.
    const size_t head = std::min(bytes.find(kEndOfHead), bytes.size()) + kEndOfHead.size();
    for (const std::string_view part :
         {bytes.substr(0, head), bytes.substr(std::min(head, bytes.size()))}) {
      send(ends[0], part.data(), part.size(), MSG_NOSIGNAL);
      Work();
    }
    // A recording needs the side thread. Some are cut short, which is worth trying too.
    for (int turn = 0; turn < kTurns && bytes.starts_with("POST /v1/run/"); ++turn) Pause();
    close(ends[0]);
    Work();
    while (port_->counts().connections > 0) Pause();
    // Sequences outlive their requests, until they are idle.
    while (scheduler_.statistics().streams_open > 0 || scheduler_.statistics().queued_bytes != 0) {
      scheduler_.Sweep();
      Pause();
    }
  }

 private:
  static constexpr int kTurns = 8;

  void Work() {
    while (port_->Poll(false) == EventSource::Polled::kEvent || worker_.RunBatch()) {
    }
  }

  void Pause() {
    std::this_thread::sleep_for(std::chrono::microseconds(20));
    Work();
  }

  CallRegistry calls_;
  Scheduler scheduler_{{.limits = {.idle_timeout = std::chrono::milliseconds(1)}}};
  Worker worker_{scheduler_};
  ProtocolHost host_{FuzzedCatalog(), scheduler_,
                     *grpc::ServerBuilder().AddCompletionQueue().release(), calls_,
                     [](const Peer&) { return std::string(); }};
  std::unique_ptr<Protocol> web_ = NewWebProtocol(host_);
  std::unique_ptr<Protocol> triton_ = TritonProtocol(nullptr)(host_);
  std::unique_ptr<HttpPort> port_ = HttpPort::Create(
      {.service = [this](HttpRequest request) { return Route(host_.routes, std::move(request)); },
       .side_threads = 1});
};

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  return WriteSeeds(*argc, *argv, Seeds());
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static auto* const port = new FuzzedPort();
  port->Send({reinterpret_cast<const char*>(data), size});
  return 0;
}

}  // namespace runnel
