// The C++ client of a Runnel service.
//
//   auto client = runnel::client::Client::Connect({.addresses = {"localhost:8001"}});
//   auto stream = client->Open({.model = "vad"});
//   auto result = stream->Process({{.tensor = runnel::client::View(samples, shape)}});
//
// A stream outlives its server: it resumes on another, and each result arrives exactly once.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/tensor.h"
#include "pipeline/description.h"

namespace runnel::client {

enum class LogLevel : uint8_t { kInfo, kWarning };

struct ClientOptions {
  // Each is HOST:PORT. Streams are spread over every address that the hosts resolve to.
  std::vector<std::string> addresses;
  // Files are read again for each connection, so they can be rotated. Any but the token implies
  // `tls`, which without a `ca_file` trusts the system's authorities.
  bool tls = false;
  std::string ca_file;
  std::string certificate_file;
  std::string key_file;
  std::string token_file;
  // The name that servers' certificates must hold. Empty means the host in the address.
  std::string server_name;
  // How long to look for a server: to connect or open a stream, and to resume a stream.
  std::chrono::milliseconds connect_timeout = std::chrono::seconds(5);
  std::chrono::milliseconds resume_timeout = std::chrono::seconds(60);
  std::chrono::milliseconds resolve_interval = std::chrono::seconds(10);
  // To each address. One is the cheapest; more suit a proxy that balances by connection.
  int connections = 1;
  // Streams leave a server that owes them answers, once it has ignored a health check for most of
  // this time and another has opened them. A slow model does not count.
  std::chrono::milliseconds silence_timeout = std::chrono::seconds(1);
  // Takes a line about streams that moved, or a warning about those that lost their server, were
  // updated or failed. Runs on the client's thread. Unset, warnings go to standard error.
  std::function<void(LogLevel, const std::string&)> log;
};

using runnel::ModelDescription;
using runnel::TensorInfo;

struct Input {
  // Inputs may all go unnamed, in the order of Stream::model().
  std::string_view name;
  TensorView tensor;
};
using Inputs = std::vector<Input>;

inline TensorView View(std::span<const float> values, std::span<const int64_t> shape) {
  return {DataType::kFloat32, shape, std::as_bytes(values)};
}

// How samples are written: in a float32, an int16, or a uint8 tensor. With kFloat32, int16 is PCM
// all the same for a framed input or a model with a sample rate.
enum class Encoding : uint8_t { kFloat32, kPcm16, kMuLaw, kALaw };

// What became of a stream's state when it went on with other weights: see the model's `on_update`.
enum class Update : uint8_t { kNone, kRestart, kKeep };

struct Result {
  // Times the model ran: 1 for a chunk, any number for framed samples, 0 for other commands.
  int64_t count = 0;
  // Chunks that ran before this one. For a framed model, samples before the first window's hop.
  int64_t position = 0;
  // In the order of `model`, and none when `count` is 0. For a framed model each has one more axis
  // in front, of size `count`. A pipeline's `count` is 1, and its outputs have no such axis: see
  // Content.
  std::vector<Tensor> outputs;
  // Set on the first result with outputs that a new model gives.
  Update update = Update::kNone;
  // What gave this result: Stream::model() at the time.
  std::shared_ptr<const ModelDescription> model;
  // In the answer to GetState.
  std::map<std::string, Tensor, std::less<>> state;

  // The elements of a float32 output.
  std::span<const float> floats(size_t output = 0) const {
    const std::vector<std::byte>& bytes = outputs.at(output).bytes;
    return {reinterpret_cast<const float*>(bytes.data()), bytes.size() / sizeof(float)};
  }
  // A pipeline's events: a JSON object and a line feed for each.
  std::string_view events(size_t output = 0) const {
    const std::vector<std::byte>& bytes = outputs.at(output).bytes;
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }
};

struct StreamOptions {
  std::string model;
  // Unset means the checkpoint's, or else the highest.
  std::optional<int64_t> version;
  Inputs initial_state;
  // For a model that draws random numbers. Unset, the stream has its own, or its checkpoint's.
  std::optional<uint64_t> seed;
  // From Stream::Checkpoint, to go on from there.
  std::string checkpoint;
  // What the audio has, if known. The server converts framed audio to the model's.
  int sample_rate = 0;
  int channels = 0;
  Encoding encoding = Encoding::kFloat32;
  // Chunks between the checkpoints that resuming needs: more where state is large, fewer where
  // chunks are. Zero turns resuming off.
  int checkpoint_interval = 32;
  // Whether an overloaded server may hand the stream back, to be resumed elsewhere or later.
  bool allow_handback = true;
  // Send waits while this many chunks have no answer.
  int max_ahead = 128;
  // Takes what Receive would return, and the error that ends the stream. Runs on the client's
  // thread, where it may call Send, Reset, GetState, SetState, Recover and StartClose, and nothing
  // else that waits.
  std::function<void(absl::StatusOr<Result>)> on_result;
  // Whether the stream may start over with new weights, if no replica has its own and the model's
  // `on_update` says so. Otherwise it ends.
  bool allow_restart = true;
  // False makes `version` only where the stream starts, so that an update may take it to another.
  bool keep_version = true;
  // A chunk that has no answer so long after Send is answered with DEADLINE_EXCEEDED. It still
  // runs, its own result is dropped, and the stream goes on.
  std::optional<std::chrono::milliseconds> chunk_timeout;
  // Names the stream in the server's log and in ListStreams. UTF-8, of at most 256 bytes.
  std::string label;
};

class Router;
struct Session;

// For one thread at a time, or for one that sends and one that receives. Destroying a stream that
// is still open drops what has not been answered.
class Stream {
 public:
  Stream(Stream&&) noexcept = default;
  Stream& operator=(Stream&& other) noexcept;
  ~Stream();

  // Sends a chunk and waits for its result. Not for use while other results are due. A chunk that
  // is refused changes nothing, and needs no Recover.
  absl::StatusOr<Result> Process(const Inputs& inputs);
  // Copies and sends a chunk. If that succeeds, Receive will give exactly one answer to it.
  absl::Status Send(const Inputs& inputs);
  // Returns the stream to its start. Answered like a chunk.
  absl::Status Reset(const Inputs& initial_state = {});
  // Both take names from ModelDescription::state, and are answered like a chunk. GetState's Result
  // has copies of those, or of all. SetState leaves the rest of the stream as it is.
  absl::Status GetState(const std::vector<std::string>& names = {});
  absl::Status SetState(const Inputs& state);
  // Waits for the next answer, in order. A chunk that is refused gets its error here and changes
  // nothing. OUT_OF_RANGE follows the last answer of a closed stream.
  absl::StatusOr<Result> Receive();
  // After a refused chunk, later ones get FAILED_PRECONDITION and do not run, until this is called.
  // Then send the chunk again, corrected, or skip it by sending the next.
  void Recover();

  // Waits for all that was sent, and returns the stream as it then stands.
  absl::StatusOr<std::string> Checkpoint();
  // Ends the stream once all is answered. With `pad`, zeros complete a last partial hop, or a
  // pipeline gives all that it still holds. That is one more answer; `inputs` are those that are
  // not framed. It is the default for a pipeline, unless a checkpoint was the last thing asked for.
  void StartClose(std::optional<bool> pad = {}, const Inputs& inputs = {});
  // Also waits for the end. Answers not yet received stay available.
  absl::Status Close();
  // As the replica that runs the stream describes it, which a move or an update may change. Inputs
  // and outputs keep the order in which this client last described the model or the stream had
  // them, and any new ones follow.
  std::shared_ptr<const ModelDescription> model() const;
  // The error that ended the stream, if one has.
  absl::Status status() const;
  // Its share of Client::resumes. Safe to call from any thread, and from `on_result`.
  int64_t resumes() const;

 private:
  friend class Client;
  Stream(std::shared_ptr<Router> router, std::shared_ptr<Session> session)
      : router_(std::move(router)), session_(std::move(session)) {}

  std::shared_ptr<Router> router_;
  std::shared_ptr<Session> session_;
};

class UnaryCaller;

// Safe to use from any thread. All of its streams on one connection share one call. Copies share
// the connections, which last until the last copy and stream have gone.
class Client {
 public:
  // Fails unless a server answers, and accepts the credentials, within the connect timeout.
  static absl::StatusOr<Client> Connect(const ClientOptions& options);

  absl::StatusOr<std::vector<ModelDescription>> ListModels() const;
  absl::StatusOr<ModelDescription> Describe(const std::string& model,
                                            std::optional<int64_t> version = {}) const;

  absl::StatusOr<Stream> Open(const StreamOptions& options) const;
  // Opens all or none, in one round trip.
  absl::StatusOr<std::vector<Stream>> OpenAll(std::span<const StreamOptions> options) const;

  // Packs what `send` sends, on any streams, into as few messages as will hold it.
  void SendTogether(const std::function<void()>& send) const;
  // Times that a stream has been opened again: after a crash, a drain, a hand-back or a move.
  int64_t resumes() const;

 private:
  friend class Keyed;
  Client(std::shared_ptr<UnaryCaller> unary, std::shared_ptr<Router> router)
      : unary_(std::move(unary)), router_(std::move(router)) {}

  std::shared_ptr<UnaryCaller> unary_;
  std::shared_ptr<Router> router_;
};

}  // namespace runnel::client
