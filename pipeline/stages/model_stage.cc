#include "pipeline/stages/model_stage.h"

#include <algorithm>

#include "pipeline/byte_count.h"
#include "pipeline/stages/flow.h"

namespace runnel {
namespace {

// Keeps one stream's turn short, and its working memory small.
constexpr int64_t kMostMultiplyAddsInTurn = 4'000'000;
constexpr int64_t kMostRoomInTurn = 256 << 10;

int64_t RoomFor(const ModelStage::Input& input) {
  return input.converted * int64_t{sizeof(double)};
}

void Convert(const ModelStage::Input& input, const float* item, std::vector<float>& reordered,
             std::byte* out) {
  const int64_t inner = input.converted / input.window / input.outer;
  reordered.resize(input.converted);
  for (int64_t t = 0; t < input.window; ++t) {
    for (int64_t o = 0; o < input.outer; ++o) {
      std::copy_n(item + (t * input.outer + o) * inner, inner,
                  &reordered[(o * input.window + t) * inner]);
    }
  }
  FromFloats(reordered, input.type, out);
}

}  // namespace

absl::Status ModelStage::Run(Flow& flow) const {
  const int64_t count = flow.signal(pace).count;
  Flow::Notes& notes = flow.notes();
  if (notes.next == count) return absl::OkStatus();
  const ChunkPlan& used = plan != nullptr ? *plan : *flow.plan();
  if (notes.next == 0) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      const int64_t bytes = ByteCount(outputs[i].type, used.output_shapes()[i]);
      std::byte* room = flow.Emit(outputs[i].signal, count, bytes);
      if (gate) std::fill_n(room, count * bytes, std::byte{0});
    }
  }
  int64_t room_each = 0;
  for (const Input& input : inputs) room_each += RoomFor(input);
  int64_t most = 1;
  if (!block || flow.alone()) {
    const int64_t bytes_each = room_each + used.working_memory().for_each_job;
    most = kMostRoomInTurn / (bytes_each + 1);
    if (!flow.alone()) most = std::min(most, kMostMultiplyAddsInTurn / (used.multiply_adds() + 1));
    most = std::clamp<int64_t>(most, 1, kMostJobsInTurn);
  }
  notes.bytes.resize(most * room_each);
  std::byte* room = notes.bytes.data();
  for (; notes.next < count && flow.job_count() < most; ++notes.next) {
    if (gate && *flow.signal(*gate).floats(notes.next) == 0) continue;
    const Flow::Tensors tensors =
        flow.Ask(used, inputs.size(), outputs.size(), block ? &flow.state(*block) : nullptr);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Input& input = inputs[i];
      if (!input.signal) continue;
      const Signal& signal = flow.signal(*input.signal);
      tensors.inputs[i] = input.converted == 0 ? signal.item(notes.next) : room;
      if (input.converted != 0) Convert(input, signal.floats(notes.next), notes.floats, room);
      room += RoomFor(input);
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      // The room is this stage's own, from Emit.
      tensors.outputs[i] = const_cast<std::byte*>(flow.signal(outputs[i].signal).item(notes.next));
    }
  }
  return absl::OkStatus();
}

void ModelStage::Count(Counts& counts) const {
  for (const Output& output : outputs) counts.items[output.signal] = counts.items[pace];
}

}  // namespace runnel
