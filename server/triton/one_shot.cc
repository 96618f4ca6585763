#include "server/triton/one_shot.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <atomic>
#include <list>
#include <utility>

#include "server/streams/inputs.h"
#include "server/triton/errors.h"
#include "server/triton/wire.h"

namespace runnel::triton {
namespace {

constexpr int64_t kMostRows = 4096;

// Unset unless the tensor is well formed and has the model's batch axis.
std::optional<int> BatchAxis(const ModelInfo& info, const NamedTensor& input) {
  const std::optional<size_t> index = FindTensor(info.inputs, input.name);
  const TensorView& tensor = input.tensor;
  if (!index || tensor.shape.size() != info.inputs[*index].shape.size() ||
      std::ranges::any_of(tensor.shape, [](int64_t size) { return size < 1; })) {
    return std::nullopt;
  }
  const size_t size = ByteSize(tensor.type);
  const bool whole = tensor.bytes.size() % size == 0 &&
                     std::cmp_equal(tensor.bytes.size() / size, ElementCount(tensor.shape));
  return whole ? info.inputs[*index].batch_axis : std::nullopt;
}

absl::StatusOr<int64_t> CountRows(const ServedModel& model, const Inference& inference) {
  if (model.info().state.empty() || model.framed()) return 1;
  std::optional<int64_t> rows;
  for (const NamedTensor& input : inference.inputs) {
    const std::optional<int> axis = BatchAxis(model.info(), input);
    if (!axis) continue;
    const int64_t size = input.tensor.shape[*axis];
    if (size > kMostRows || size != rows.value_or(size)) {
      return absl::InvalidArgumentError(
          absl::StrCat("input ", Quoted(input.name), " has a batch of ", size,
                       "; expected the same in every input, and at most ", kMostRows));
    }
    rows = size;
  }
  for (const TensorSpec& output : model.info().outputs) {
    if (rows.value_or(1) == 1 || output.batch_axis) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("output ", Quoted(output.name), " has no batch axis; send one row a request"));
  }
  return rows.value_or(1);
}

Tensor RowOf(const TensorView& batch, int axis, int64_t row) {
  Tensor out{batch.type, {batch.shape.begin(), batch.shape.end()}};
  const int64_t rows = std::exchange(out.shape[axis], 1);
  const size_t run = ElementCount(batch.shape.subspan(axis + 1)) * ByteSize(batch.type);
  for (size_t start = row * run; start < batch.bytes.size(); start += rows * run) {
    out.bytes.insert(out.bytes.end(), &batch.bytes[start], &batch.bytes[start] + run);
  }
  return out;
}

struct Row : Request {
  std::list<Tensor> sliced_inputs;
  absl::Status status;
  int64_t count = 0;
  std::vector<Tensor> outputs;
};

// Unset if the rows' outputs differ in shape.
std::optional<Tensor> Joined(const std::vector<Row>& rows, size_t output, int axis) {
  const Tensor& first = rows.front().outputs[output];
  for (const Row& row : rows) {
    if (row.outputs[output].shape != first.shape) return std::nullopt;
  }
  Tensor out{first.type, first.shape};
  out.shape[axis] *= std::ssize(rows);
  const size_t run = ElementCount(std::span(first.shape).subspan(axis)) * ByteSize(first.type);
  for (size_t start = 0; start < first.bytes.size(); start += run) {
    for (const Row& row : rows) {
      const std::byte* part = &row.outputs[output].bytes[start];
      out.bytes.insert(out.bytes.end(), part, part + run);
    }
  }
  return out;
}

// Listens to the streams of all rows. Each writes only its own row, and the last to end answers.
class OneShot : public StreamListener, public std::enable_shared_from_this<OneShot> {
 public:
  OneShot(std::shared_ptr<const ServedModel> model, Inference& inference, int64_t rows)
      : model_(std::move(model)), inference_(inference), rows_(rows), unfinished_(rows + 1) {}

  void Start(Scheduler& scheduler) {
    for (size_t i = 0; i < rows_.size(); ++i) {
      Row& row = rows_[i];
      FillInputs(row, static_cast<int64_t>(i));
      const auto stream =
          scheduler.Open(model_, {.sample_rate = inference_.sample_rate()}, shared_from_this());
      if (!stream.ok()) {
        row.status = stream.status();
        CountDown();
        continue;
      }
      if (!scheduler.Submit(**stream, row)) row.status = Draining();
      scheduler.Close(**stream);
    }
    CountDown();
  }

  void OnAnswer(Request& request, const Answer& answer) override {
    Row& row = static_cast<Row&>(request);
    row.status = answer.status;
    row.count = answer.count;
    for (const TensorView& output : answer.outputs) {
      row.outputs.push_back({output.type,
                             {output.shape.begin(), output.shape.end()},
                             {output.bytes.begin(), output.bytes.end()}});
    }
  }

  void OnEnd(const Ending&) override { CountDown(); }

 private:
  void FillInputs(Row& row, int64_t index) const {
    row.inputs = inference_.inputs;
    row.encoding = inference_.encoding;
    if (rows_.size() == 1) return;
    for (NamedTensor& input : row.inputs) {
      if (const std::optional<int> axis = BatchAxis(model_->info(), input)) {
        input.tensor = row.sliced_inputs.emplace_back(RowOf(input.tensor, *axis, index)).view();
      }
    }
  }

  void CountDown() {
    if (--unfinished_ == 0) inference_.Finish(Respond());
  }

  absl::Status Respond() {
    for (const Row& row : rows_) {
      if (!row.status.ok()) return row.status;
    }
    std::vector<Tensor>& outputs = rows_.front().outputs;
    std::vector<TensorView> views;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const TensorSpec& spec = model_->info().outputs[i];
      if (rows_.size() > 1) {
        std::optional<Tensor> joined = Joined(rows_, i, *spec.batch_axis);
        if (!joined) {
          return absl::InvalidArgumentError(absl::StrCat("the rows give output ", Quoted(spec.name),
                                                         " different shapes; send one a request"));
        }
        outputs[i] = *std::move(joined);
      }
      views.push_back(outputs[i].view());
    }
    inference_.WriteResponse(*model_, {.count = rows_.front().count, .outputs = views});
    return absl::OkStatus();
  }

  const std::shared_ptr<const ServedModel> model_;
  Inference& inference_;
  std::vector<Row> rows_;
  // One for each row, and one for Start.
  std::atomic<int64_t> unfinished_;
};

}  // namespace

void RunOnce(ProtocolHost& host, Inference& inference) {
  const auto model = FindModel(host.catalog, inference.model_name(), inference.model_version());
  if (!model.ok()) return inference.Finish(model.status());
  const absl::Status fits = inference.FitTo(**model);
  const absl::StatusOr<int64_t> rows = fits.ok() ? CountRows(**model, inference) : fits;
  if (!rows.ok()) return Refuse(host, inference, rows.status());
  std::make_shared<OneShot>(*model, inference, *rows)->Start(host.scheduler);
}

}  // namespace runnel::triton
