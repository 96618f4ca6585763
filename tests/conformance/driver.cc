// Lets the Python tests use the engine thousands of times without starting a process for each.
// engine.py is the other end. A request is one of
//
//   load MODE PATH                 MODE is a StateMode's number
//   run TENSOR...                  the next chunk of the one stream, in the order of the inputs
//
// and a tensor is "TYPE RANK SIZE...\n" and its bytes. An answer starts "ok" or "refused LENGTH".
#include <algorithm>
#include <iostream>

#include "engine/model.h"

namespace runnel {
namespace {

// Each chunk also runs in a batch that fills a vector's lanes and spills over.
constexpr int kBatch = 19;

Tensor ReadTensor() {
  int type = 0;
  size_t rank = 0;
  std::cin >> type >> rank;
  Tensor tensor{static_cast<DataType>(type), Shape(rank)};
  for (int64_t& size : tensor.shape) std::cin >> size;
  tensor.bytes.resize(ElementCount(tensor.shape) * ByteSize(tensor.type));
  std::cin.ignore().read(reinterpret_cast<char*>(tensor.bytes.data()), std::ssize(tensor.bytes));
  return tensor;
}

void WriteTensor(const Tensor& tensor) {
  std::cout << static_cast<int>(tensor.type);
  for (const int64_t size : tensor.shape) std::cout << ' ' << size;
  std::cout << '\n';
  std::cout.write(reinterpret_cast<const char*>(tensor.bytes.data()), std::ssize(tensor.bytes));
}

struct Stream {
  StreamState state;
  std::vector<Tensor> outputs;
  std::vector<void*> places;
  std::vector<int64_t> lengths;
};

class Driver {
 public:
  absl::Status Load() {
    int mode = 0;
    std::string path;
    std::getline(std::cin >> mode >> std::ws, path);
    const auto model = Model::Load(path, {.state_mode = static_cast<StateMode>(mode)});
    if (!model.ok()) return model.status();
    model_ = *model;
    state_ = model_->NewState();
    const ModelInfo& info = model_->info();
    std::cout << "ok " << info.inputs.size() << ' ' << info.outputs.size() << ' '
              << info.state.size() << '\n'
              << info.state_summary << '\n'
              << info.fingerprint << '\n';
    for (const TensorSpec& spec : info.inputs) std::cout << spec.name << '\n';
    for (const TensorSpec& spec : info.outputs) std::cout << spec.name << '\n';
    for (const StateSpec& spec : info.state) std::cout << spec.name << '\n';
    return absl::OkStatus();
  }

  absl::Status Run() {
    std::vector<Tensor> inputs(model_->info().inputs.size());
    std::vector<TensorView> views;
    std::vector<const void*> elements;
    for (Tensor& input : inputs) {
      input = ReadTensor();
      views.push_back(input.view());
      elements.push_back(input.bytes.data());
    }
    const auto plan = model_->Prepare(views);
    if (!plan.ok()) return plan.status();
    std::vector<Stream> streams(1 + kBatch);
    std::vector<Job> jobs;
    jobs.reserve(streams.size());
    for (Stream& stream : streams) {
      Open(**plan, stream);
      jobs.push_back({plan->get(), elements, stream.places, &stream.state, {}, stream.lengths});
    }
    runner_.Run(std::span(jobs).first(1));
    if (!jobs[0].status.ok()) return jobs[0].status;
    runner_.Run(std::span(jobs).subspan(1));
    const auto agrees = [&](const Stream& stream) {
      // The words of an integer may look like a NaN.
      return std::ranges::equal(std::as_bytes(std::span(stream.state)),
                                std::as_bytes(std::span(streams[0].state))) &&
             std::ranges::equal(stream.outputs, streams[0].outputs, {}, &Tensor::bytes,
                                &Tensor::bytes);
    };
    state_ = streams[0].state;
    std::cout << "ok " << std::ranges::all_of(streams, agrees) << '\n';
    for (size_t i = 0; i < streams[0].outputs.size(); ++i) {
      Tensor& output = streams[0].outputs[i];
      if (const auto axis = (*plan)->LengthAxis(i)) output.shape[*axis] = streams[0].lengths[i];
      output.bytes.resize(ElementCount(output.shape) * ByteSize(output.type));
      WriteTensor(output);
    }
    return absl::OkStatus();
  }

 private:
  void Open(const ChunkPlan& plan, Stream& stream) const {
    stream.state = state_;
    stream.lengths.resize(plan.output_shapes().size());
    for (size_t i = 0; i < plan.output_shapes().size(); ++i) {
      const DataType type = model_->info().outputs[i].type;
      const Shape& shape = plan.output_shapes()[i];
      stream.outputs.push_back(
          {type, shape, std::vector<std::byte>(ElementCount(shape) * ByteSize(type))});
      stream.places.push_back(stream.outputs.back().bytes.data());
    }
  }

  std::shared_ptr<const Model> model_;
  StreamState state_;
  Runner runner_;
};

}  // namespace
}  // namespace runnel

int main() {
  runnel::Driver driver;
  for (std::string request; std::cin >> request; std::cout.flush()) {
    const absl::Status status = request == "load" ? driver.Load() : driver.Run();
    if (!status.ok()) {
      std::cout << "refused " << status.message().size() << '\n' << status.message();
    }
  }
}
