// Brings a stream's audio from its caller's rate and channels to the model's, and back.
#pragma once

#include <absl/status/status.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "pipeline/chunk.h"
#include "pipeline/served_model.h"
#include "pipeline/stream_memory.h"

namespace runnel {

// The floats in CallerAudio::history.
int64_t HistorySize(const ServedModel& model, int64_t rate);
// Whether a stream of `model` can have it.
bool IsPossible(const ServedModel& model, const CallerAudio& audio);

// One chunk's share. Reused from chunk to chunk.
//
//   Begin; Read each framed input; then Write any audio outputs; Commit.
class AudioConversion {
 public:
  absl::Status Begin(const ServedModel& model, const StreamMemory& memory, const Chunk& chunk);
  // Sets `samples` to what the piece, which may be null, gives at the model's rate. With `closes`,
  // the resampler gives all that it holds.
  absl::Status Read(size_t framed, const TensorView* piece, bool closes,
                    std::vector<float>& samples);
  // Appends samples of one of a pipeline's signals to `out`. `first` came before them.
  void Write(size_t signal, std::span<const float> samples, int64_t first, bool closes,
             std::vector<std::byte>& out);
  DataType written_type() const;
  int64_t AtCallersRate(int64_t samples) const;
  void Commit(StreamMemory& memory);

  int64_t bytes() const;

 private:
  absl::Status ChooseChannels(const FramedInput& framed, const TensorView& piece);

  const ServedModel* model_ = nullptr;
  // As the chunk states them.
  Encoding encoding_ = Encoding::kFloat32;
  int64_t channels_ = 0;
  CallerAudio audio_;
  // By the framed input that has just been read.
  int64_t added_ = 0;
  std::vector<float> decoded_;
  std::vector<float> line_;
  std::vector<float> resampled_;
};

}  // namespace runnel
