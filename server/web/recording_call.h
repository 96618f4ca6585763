// POST /v1/run/MODEL: a whole recording in, and all its results out.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "formats/audio.h"
#include "formats/byte_source.h"
#include "server/native/wire.h"
#include "server/web/http_call.h"
#include "server/web/recording_results.h"
#include "server/web/stream_query.h"

namespace runnel {

// The file is held as it came. Once it is whole, a side thread decodes a piece and the stream runs
// it, in turns, so only one of them has this object's data at a time.
class RecordingCall final : public HttpCall, public StreamListener {
 public:
  using HttpCall::HttpCall;

 private:
  void OnRequest() override;
  void OnPiece(std::string_view piece, bool is_last, bool is_text) override;
  void OnDone() override;
  void OnAnswer(Request& request, const Answer& answer) override;
  void OnEnd(const Ending& ending) override;

  absl::Status Prepare();
  // Sets memory aside for so much more of the file, or of its results.
  absl::Status Hold(int64_t bytes);
  void Refuse(const absl::Status& why);
  void RefuseSize();
  // These run on a side thread.
  void Start();
  absl::StatusOr<AudioReader> OpenReader() const;
  void Feed();
  absl::Status Decode();

  void Fail(const absl::Status& why);

  StreamQuery query_;
  std::shared_ptr<ByteSource> file_;
  int64_t file_bytes_ = 0;
  MemoryCharge charge_;
  OpenedStream opened_;
  std::optional<AudioReader> reader_;
  int sample_rate_ = 0;
  int64_t frames_ = 0;
  Request piece_;
  std::vector<float> samples_;
  Shape shape_;
  std::optional<RecordingResults> results_;
  bool whole_ = false;
};

}  // namespace runnel
