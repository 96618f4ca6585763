#include <cmath>
#include <cstring>
#include <oneapi/dnnl/dnnl.hpp>

#include "bench/engines/contestant.h"

namespace runnel::bench {
namespace {

using Layout = dnnl::memory::format_tag;
using Type = dnnl::memory::data_type;
using Desc = dnnl::memory::desc;

// One bare cell. Weights are packed, and inputs narrowed, before the timing starts.
class OneDnn : public Contestant {
 public:
  explicit OneDnn(Task& task) : task_(task), carries_(!task.state.empty()) {
    attributes_.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    ChoosePrecision(task.options.at("precision"));
    const dnnl::rnn_primitive_desc_base cell = Describe(task.options.at("cell"));
    primitive_ = dnnl::primitive(cell);

    Port& input = task.inputs[0];
    for (int chunk = 0; chunk < task.chunks; ++chunk) {
      chunks_.push_back(Convert(input.floats(chunk), Layout::tnc, cell.src_layer_desc()));
    }
    arguments_ = {{DNNL_ARG_WEIGHTS_LAYER,
                   Convert(task.weights[0].floats(), Layout::ldgoi, cell.weights_layer_desc())},
                  {DNNL_ARG_WEIGHTS_ITER,
                   Convert(task.weights[1].floats(), Layout::ldgoi, cell.weights_iter_desc())},
                  {DNNL_ARG_BIAS, {cell.bias_desc(), engine_, task.weights[2].floats()}},
                  {DNNL_ARG_DST_LAYER, {cell.dst_layer_desc(), engine_}},
                  {DNNL_ARG_SCRATCHPAD, {cell.scratchpad_desc(), engine_}}};
    AddState(DNNL_ARG_SRC_ITER, DNNL_ARG_DST_ITER, cell.src_iter_desc());
    AddState(DNNL_ARG_SRC_ITER_C, DNNL_ARG_DST_ITER_C, cell.src_iter_c_desc());
  }

  void Step(int chunk) override {
    arguments_[DNNL_ARG_SRC_LAYER] = chunks_[chunk];
    primitive_.execute(stream_, arguments_);
    for (const auto& [from, to] : state_) std::swap(arguments_[from], arguments_[to]);
  }

  void Publish() override {
    dnnl::memory from = arguments_[DNNL_ARG_DST_LAYER];
    dnnl::memory to({from.get_desc().get_dims(), Type::f32, Layout::tnc}, engine_,
                    task_.outputs[0].floats());
    dnnl::reorder(from, to).execute(stream_, from, to);
  }

  std::string Version() const override {
    return std::to_string(dnnl::version()->major) + "." + std::to_string(dnnl::version()->minor);
  }

 private:
  void ChoosePrecision(const std::string& precision) {
    if (precision == "bf16") data_type_ = weight_type_ = output_type_ = Type::bf16;
    if (precision != "int8") return;
    data_type_ = Type::u8;
    weight_type_ = Type::s8;
    // bench/cells.py keeps inputs within 1, and weights within 1/sqrt(hidden).
    attributes_.set_rnn_data_qparams(127, 128);
    attributes_.set_rnn_weights_qparams(0, {127 * std::sqrt(1.0f * task_.weights[1].shape.back())});
  }

  dnnl::rnn_primitive_desc_base Describe(const std::string& kind) const {
    const std::vector<int64_t>& in = task_.inputs[0].shape;  // [steps, batch, width]
    const std::vector<int64_t>& size =
        task_.weights[0].shape;  // [directions, gates, hidden, width]
    const int64_t directions = size[0], gates = size[1], hidden = size[2];
    const Desc x(in, data_type_, Layout::tnc);
    const Desc y({in[0], in[1], directions * hidden}, output_type_, Layout::tnc);
    const Desc w({1, directions, in[2], gates, hidden}, weight_type_, Layout::any);
    const Desc r({1, directions, hidden, gates, hidden}, weight_type_, Layout::any);
    const Desc b({1, directions, task_.weights[2].shape[1], hidden}, Type::f32, Layout::ldgo);
    const Desc h = carries_ ? Desc({1, 1, in[1], hidden}, data_type_, Layout::ldnc) : Desc();
    const Desc c = carries_ ? Desc({1, 1, in[1], hidden}, Type::f32, Layout::ldnc) : Desc();
    const auto infer = dnnl::prop_kind::forward_inference;
    const auto way = directions == 2 ? dnnl::rnn_direction::bidirectional_concat
                                     : dnnl::rnn_direction::unidirectional_left2right;
    if (kind == "LSTM") {
      return dnnl::lstm_forward::primitive_desc(engine_, infer, way, x, h, c, w, r, b, y, h, c,
                                                attributes_);
    }
    if (kind == "GRU") {
      return dnnl::lbr_gru_forward::primitive_desc(engine_, infer, way, x, h, w, r, b, y, h,
                                                   attributes_);
    }
    return dnnl::vanilla_rnn_forward::primitive_desc(engine_, infer, dnnl::algorithm::eltwise_tanh,
                                                     way, x, h, w, r, b, y, h, attributes_);
  }

  dnnl::memory Convert(float* values, Layout layout, const Desc& wanted) {
    dnnl::memory from({wanted.get_dims(), Type::f32, layout}, engine_, values);
    if (layout == Layout::ldgoi) {
      // Weights can be quantised only from this order.
      from = Reorder(from, {wanted.get_dims(), Type::f32, Layout::ldigo}, {});
    }
    return Reorder(from, wanted, attributes_);
  }

  dnnl::memory Reorder(dnnl::memory from, const Desc& wanted, const dnnl::primitive_attr& how) {
    dnnl::memory to(wanted, engine_);
    const dnnl::reorder::primitive_desc reorder(from, to, how);
    dnnl::reorder(reorder).execute(stream_,
                                   {{DNNL_ARG_FROM, from},
                                    {DNNL_ARG_TO, to},
                                    {DNNL_ARG_SCRATCHPAD, {reorder.scratchpad_desc(), engine_}}});
    return to;
  }

  void AddState(int from, int to, const Desc& desc) {
    if (desc.is_zero()) return;
    arguments_[from] = {desc, engine_};
    arguments_[to] = {desc, engine_};
    const int zero = desc.get_data_type() == Type::u8 ? 128 : 0;
    std::memset(arguments_[from].get_data_handle(), zero, desc.get_size());
    state_.emplace_back(from, to);
  }

  Task& task_;
  const bool carries_;
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  Type data_type_ = Type::f32;
  Type weight_type_ = Type::f32;
  Type output_type_ = Type::f32;
  dnnl::primitive_attr attributes_;
  dnnl::primitive primitive_;
  std::vector<dnnl::memory> chunks_;
  std::unordered_map<int, dnnl::memory> arguments_;
  std::vector<std::pair<int, int>> state_;
};

}  // namespace

std::unique_ptr<Contestant> MakeContestant(Task& task) { return std::make_unique<OneDnn>(task); }

}  // namespace runnel::bench
