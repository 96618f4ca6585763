// Greedy search of a transducer. For each frame of the encoder:
//
//   token = argmax joiner(frame, decoder(last tokens))
//
// The decoder runs again only after a token that is not silent.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "pipeline/stages/stage.h"
#include "pipeline/stages/vocabulary.h"

namespace runnel {

struct SearchStage final : Stage {
  // Times are in samples of the input.
  struct Numbers {
    // Zero until the decoder has seen the last tokens.
    double decoded = 0;
    // Of the utterance so far.
    double length = 0;
    double start = 0;
    double end = 0;
  };
  // An utterance is cut at so many.
  static constexpr int64_t kMostTokens = 512;

  explicit SearchStage(Vocabulary words) : vocabulary(std::move(words)) {}

  absl::Status Run(Flow& flow) const override;

  // Its items are [frames, frame_width].
  SignalId encoded = 0;
  int64_t frames = 0;
  int64_t frame_width = 0;
  // Where its item is zero, those frames are silence.
  std::optional<SignalId> gate;
  SignalId tokens = 0;
  SignalId utterances = 0;

  std::shared_ptr<const ChunkPlan> decoder;
  // Takes the frame, and then the decoder's output.
  std::shared_ptr<const ChunkPlan> joiner;
  Vocabulary vocabulary;
  // Numbers; the last tokens, as int64; the decoder's output; the utterance's tokens.
  size_t numbers_block = 0;
  size_t context_block = 0;
  size_t decoded_block = 0;
  size_t utterance_block = 0;

  double sample_rate = 0;
  // Samples for each frame.
  double period = 0;
  // An utterance ends after so long with no token, or at the first word past `most_length`.
  double silence = 0;
  double most_length = 0;
};

}  // namespace runnel
