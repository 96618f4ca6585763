#include "pipeline/stages/search.h"

#include <algorithm>
#include <cstring>

#include "pipeline/stages/events.h"
#include "pipeline/stages/flow.h"
#include "pipeline/stages/numbers.h"

namespace runnel {
namespace {

// Most frames are blank, so the next few are joined at once. Those after a token are joined again.
constexpr int64_t kFramesAhead = 4;

class Searcher {
 public:
  Searcher(const SearchStage& stage, Flow& flow)
      : stage_(stage),
        flow_(flow),
        encoded_(flow.signal(stage.encoded)),
        notes_(flow.notes()),
        held_(flow.state(stage.numbers_block)) {}

  void Run() {
    ReadScores();
    const int64_t end = encoded_.count * stage_.frames;
    for (; notes_.next < end && !IsHeard(notes_.next); ++notes_.next) Take(0);
    if (notes_.next == end) {
      if (flow_.closes()) EndUtterance();
    } else if (held_.decoded == 0) {
      AskDecoder();
    } else {
      AskJoiner(std::min(end, notes_.next + kFramesAhead));
    }
  }

 private:
  bool IsHeard(int64_t frame) {
    return !stage_.gate || *flow_.signal(*stage_.gate).floats(frame / stage_.frames) != 0;
  }

  void AskDecoder() {
    const Flow::Tensors tensors = flow_.Ask(*stage_.decoder, 1, 1, nullptr);
    tensors.inputs[0] = flow_.state(stage_.context_block).data();
    tensors.outputs[0] = flow_.state(stage_.decoded_block).data();
    held_.decoded = 1;
  }

  void AskJoiner(int64_t end) {
    const int64_t size = stage_.vocabulary.size();
    notes_.floats.resize(kFramesAhead * size);
    for (int64_t frame = notes_.next; frame < end && IsHeard(frame); ++frame) {
      const Flow::Tensors tensors = flow_.Ask(*stage_.joiner, 2, 1, nullptr);
      tensors.inputs[0] =
          encoded_.floats(frame / stage_.frames) + frame % stage_.frames * stage_.frame_width;
      tensors.inputs[1] = flow_.state(stage_.decoded_block).data();
      tensors.outputs[0] = &notes_.floats[notes_.asked++ * size];
    }
  }

  void ReadScores() {
    const int64_t size = stage_.vocabulary.size();
    for (int64_t i = 0; i < notes_.asked && held_.decoded != 0; ++i, ++notes_.next) {
      const float* scores = &notes_.floats[i * size];
      Take(std::max_element(scores, scores + size) - scores);
    }
    notes_.asked = 0;
  }

  // The best token of the next frame.
  void Take(int64_t id) {
    const double now =
        static_cast<double>(encoded_.first * stage_.frames + notes_.next) * stage_.period;
    if (stage_.vocabulary.IsSilent(id)) {
      if (now + stage_.period - held_.end >= stage_.silence) EndUtterance();
      return;
    }
    if (Length() == SearchStage::kMostTokens ||
        (now - held_.start >= stage_.most_length && stage_.vocabulary.StartsWord(id))) {
      EndUtterance();
    }
    if (Length() == 0) held_.start = now;
    held_.end = now + stage_.period;
    flow_.state(stage_.utterance_block)[Length()] = static_cast<float>(id);
    held_.length = static_cast<double>(Length() + 1);
    EmitEvent(flow_, stage_.tokens,
              {{"time", Seconds(now)}, {"id", id}, {"text", stage_.vocabulary.token(id)}});

    const auto context = std::as_writable_bytes(std::span(flow_.state(stage_.context_block)));
    std::shift_left(context.begin(), context.end(), sizeof id);
    std::memcpy(context.last(sizeof id).data(), &id, sizeof id);
    held_.decoded = 0;
  }

  void EndUtterance() {
    if (Length() == 0) return;
    const auto ids = std::span(flow_.state(stage_.utterance_block)).first(Length());
    const std::string text = stage_.vocabulary.Spell(ids);
    EmitEvent(flow_, stage_.utterances,
              {{"start", Seconds(held_.start)}, {"end", Seconds(held_.end)}, {"text", text}});
    std::ranges::fill(ids, 0);
    held_.length = 0;
  }

  int64_t Length() const {
    return static_cast<int64_t>(std::clamp<double>(held_.length, 0, SearchStage::kMostTokens));
  }

  // A token may come in the silence that is added at the close.
  double Seconds(double samples) const {
    return std::min(samples, static_cast<double>(flow_.samples_taken())) / stage_.sample_rate;
  }

  const SearchStage& stage_;
  Flow& flow_;
  const Signal& encoded_;
  Flow::Notes& notes_;
  HeldNumbers<SearchStage::Numbers> held_;
};

}  // namespace

absl::Status SearchStage::Run(Flow& flow) const {
  if (flow.signal(encoded).count > 0 || flow.closes()) Searcher(*this, flow).Run();
  return absl::OkStatus();
}

}  // namespace runnel
