// A forward cell as one would write it by hand: two matrix products, then a loop over the gates.
#include <cblas.h>

#include <cmath>

#include "bench/engines/contestant.h"

namespace runnel::bench {
namespace {

// On exp, which the compiler vectorises.
float Sigmoid(float x) { return 1 / (1 + std::exp(-x)); }
float Tanh(float x) { return 2 * Sigmoid(2 * x) - 1; }

// For one stream: `x` and `r` are the input's and the state's products, [gates, size].
using Gates = void (*)(const float* x, const float* r, const float* bias, int size, float* h,
                       float* c);

void LstmGates(const float* x, const float* r, const float* bias, int size, float* __restrict h,
               float* __restrict c) {
  for (int i = 0; i < size; ++i) {
    const auto sum = [&](int gate) {
      return x[gate * size + i] + r[gate * size + i] + bias[gate * size + i];
    };
    c[i] = Sigmoid(sum(1)) * c[i] + Sigmoid(sum(0)) * Tanh(sum(2));
    h[i] = Sigmoid(sum(3)) * Tanh(c[i]);
  }
}

void GruGates(const float* x, const float* r, const float* bias, int size, float* __restrict h,
              float* /*c*/) {
  for (int i = 0; i < size; ++i) {
    const int j = size + i, k = 2 * size + i;
    const float update = Sigmoid(x[i] + r[i] + bias[i]);
    const float reset = Sigmoid(x[j] + r[j] + bias[j]);
    const float candidate = Tanh(x[k] + bias[k] + reset * (r[k] + bias[k + size]));
    h[i] = candidate + update * (h[i] - candidate);
  }
}

void RnnGates(const float* x, const float* r, const float* bias, int size, float* __restrict h,
              float* /*c*/) {
  for (int i = 0; i < size; ++i) h[i] = Tanh(x[i] + r[i] + bias[i]);
}

class OpenBlasLoop : public Contestant {
 public:
  OpenBlasLoop(Task& task, Gates gates)
      : task_(task),
        gates_(gates),
        steps_(task.inputs[0].shape[0]),
        batch_(task.inputs[0].shape[1]),
        hidden_(task.weights[0].shape[2]),
        columns_(task.weights[0].shape[1] * hidden_),
        from_input_(steps_ * batch_ * columns_),
        from_state_(batch_ * columns_),
        h_(batch_ * hidden_),
        c_(batch_ * hidden_) {}

  void Step(int chunk) override {
    Multiply(task_.inputs[0].floats(chunk), steps_ * batch_, task_.weights[0], from_input_);
    for (int step = 0; step < steps_; ++step) {
      Multiply(h_.data(), batch_, task_.weights[1], from_state_);
      for (int row = 0; row < batch_; ++row) {
        gates_(&from_input_[(step * batch_ + row) * columns_], &from_state_[row * columns_],
               task_.weights[2].floats(), hidden_, &h_[row * hidden_], &c_[row * hidden_]);
      }
      std::copy(h_.begin(), h_.end(), task_.outputs[0].floats() + step * h_.size());
    }
  }

  std::string Version() const override { return openblas_get_config(); }

 private:
  void Multiply(const float* values, int rows, Port& weights, std::vector<float>& out) const {
    const int depth = weights.shape.back();
    if (rows == 1) {
      cblas_sgemv(CblasRowMajor, CblasNoTrans, columns_, depth, 1, weights.floats(), depth, values,
                  1, 0, out.data(), 1);
    } else {
      cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, rows, columns_, depth, 1, values, depth,
                  weights.floats(), depth, 0, out.data(), columns_);
    }
  }

  Task& task_;
  const Gates gates_;
  const int steps_, batch_, hidden_, columns_;
  std::vector<float> from_input_, from_state_, h_, c_;
};

}  // namespace

std::unique_ptr<Contestant> MakeContestant(Task& task) {
  const std::map<std::string, Gates> gates = {
      {"LSTM", LstmGates}, {"GRU", GruGates}, {"RNN", RnnGates}};
  return std::make_unique<OpenBlasLoop>(task, gates.at(task.options.at("cell")));
}

}  // namespace runnel::bench
