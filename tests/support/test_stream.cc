#include "tests/support/test_stream.h"

#include <stdexcept>

#include "pipeline/checkpoint.h"
#include "tests/support/onnx_builder.h"
#include "tests/support/temporary_folder.h"

namespace runnel {

std::shared_ptr<const ServedModel> Serve(const std::string& onnx, const ModelSettings& settings,
                                         const std::string& name, int64_t version) {
  const auto model =
      LoadServedModel(name, version, TemporaryFolder().Write("m.onnx", onnx), settings);
  if (!model.ok()) throw std::runtime_error(model.status().ToString());
  return *model;
}

absl::Status ServeError(const std::string& onnx, const ModelSettings& settings) {
  return LoadServedModel("model", 1, TemporaryFolder().Write("m.onnx", onnx), settings).status();
}

std::string BlankCheckpoint(const ServedModel& model) {
  return WriteCheckpoint(model, NewMemory(model, 0, {}).value());
}

void RunAll(Scheduler& scheduler) {
  Worker worker(scheduler);
  while (worker.RunBatch()) {
  }
}

std::shared_ptr<TestStream> TestStream::Open(Scheduler& scheduler,
                                             std::shared_ptr<const ServedModel> model,
                                             const OpenOptions& options, absl::Status* refusal) {
  auto test = std::make_shared<TestStream>();
  const auto stream = scheduler.Open(std::move(model), options, test);
  if (refusal != nullptr) *refusal = stream.status();
  if (!stream.ok()) return nullptr;
  test->scheduler_ = &scheduler;
  test->stream_ = *stream;
  return test;
}

bool TestStream::Submit(Request request, std::vector<std::pair<std::string, Tensor>> inputs) {
  for (auto& input : inputs) {
    const auto& [name, tensor] = inputs_.emplace_back(std::move(input));
    request.inputs.push_back({name, tensor.view()});
  }
  return scheduler_->Submit(*stream_, requests_.emplace_back(std::move(request)));
}

bool TestStream::Send(const Floats& values, Shape shape, std::optional<uint64_t> sequence) {
  if (shape.empty()) shape = {std::ssize(values)};
  return Submit({.sequence = sequence}, {{"x", MakeTensor(shape, values)}});
}

std::vector<Recorded> TestStream::answers() const {
  const std::lock_guard lock(mutex_);
  return answers_;
}

std::optional<Ending> TestStream::ending() const {
  const std::lock_guard lock(mutex_);
  return ending_;
}

Floats TestStream::Joined(size_t output) const {
  Floats joined;
  for (const Recorded& answer : answers()) {
    if (answer.count == 0) continue;
    joined.insert(joined.end(), answer.outputs[output].begin(), answer.outputs[output].end());
  }
  return joined;
}

void TestStream::OnAnswer(Request& /*request*/, const Answer& answer) {
  Recorded recorded{answer.status, answer.sequence, answer.count, answer.position};
  recorded.checkpoint = answer.checkpoint;
  recorded.update = answer.update;
  for (const TensorView& output : answer.outputs) {
    recorded.shapes.emplace_back(output.shape.begin(), output.shape.end());
    ToFloats(output.type, output.bytes.data(),
             recorded.outputs.emplace_back(ElementCount(output.shape)));
  }
  const std::lock_guard lock(mutex_);
  EXPECT_FALSE(ending_) << "an answer came after the end";
  answers_.push_back(std::move(recorded));
}

void TestStream::OnEnd(const Ending& ending) {
  const std::lock_guard lock(mutex_);
  EXPECT_FALSE(ending_) << "the stream ended twice";
  ending_ = ending;
}

}  // namespace runnel
