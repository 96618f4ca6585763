// Joins stages into a graph, and keeps track of each signal's timing.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pipeline/stages/numbers.h"
#include "pipeline/stages/stage.h"
#include "pipeline/stages/timing.h"
#include "pipeline/stages/window.h"

namespace runnel {

// Signals with one clock always have the same number of items.
struct SignalClock {
  int64_t period = 1;
  // The most samples from the start of an item's period to the one that completes it.
  int64_t delay = 0;
  ReadyAt ready_at;
  // The stages that cut the items, if they are windows or made of them. A window that moves by
  // one item cuts nothing anew.
  struct Cut {
    WindowStage* stage = nullptr;
    // The period of its input.
    int64_t unit = 1;
  };
  std::vector<Cut> cuts;
};

// A signal, as later stages need to know it.
struct Wire {
  SignalId id = 0;
  const SignalClock* clock = nullptr;
  // Those of the spectrum that it is or comes from, if any.
  std::vector<float> taper;
  int64_t transform_size = 0;
  // If its items are windows, and no more than rescaled.
  std::optional<Windowing> windowing;
  // The model that gave it.
  std::shared_ptr<const Model> model;
};

// Each method throws ModelError, with no place in the file.
class Assembler {
 public:
  Assembler(const std::string& input, int64_t channels);

  const Wire& input() const { return input_; }
  const SignalSpec& spec(const Wire& wire) const { return graph_.signals[wire.id]; }
  StageGraph& graph() { return graph_; }

  // What follows belongs to this stage of the file.
  void Describe(const std::string& name, const std::string& kind);
  const std::string& name() const { return graph_.described.back().name; }
  void Add(std::shared_ptr<const Stage> stage);
  Wire NewRows(const SignalClock* clock, Shape shape, DataType type = DataType::kFloat32);
  Wire NewEvents();
  // Each returns the block's index.
  size_t NewState(const std::string& part, DataType type, StreamState initial);
  size_t NewState(const std::shared_ptr<const Model>& model);

  void NeedFloats(const Wire& wire) const;
  Wire Window(const Wire& in, const Windowing& windowing);
  // `delay` is what the blocks lag by, beyond the zeros in front of their windows.
  Wire Overlap(const Wire& in, int64_t delay);
  Wire Split(const Wire& in);
  Wire Scale(const Wire& in, std::vector<float> factors, std::vector<float> offsets);
  // The same signals on one clock.
  std::vector<Wire> Align(std::vector<Wire> wires);
  Wire Gate(const Wire& control, const Wire& pace, int64_t hold);

  // `shapes` are by the model's inputs.
  std::shared_ptr<const ChunkPlan> Compile(const Model& model, const std::vector<Shape>& shapes);
  // `inputs` are aligned, and are for the model's inputs that are used. Returns its outputs.
  std::vector<Wire> Run(const std::shared_ptr<const Model>& model, const std::vector<Wire>& inputs,
                        const std::optional<Wire>& gate = std::nullopt);

 private:
  const SignalClock* NewClock(SignalClock clock);

  StageGraph graph_;
  std::deque<SignalClock> clocks_;
  Wire input_;
};

// Without its axes of size 1.
Shape Squeezed(Shape shape);

}  // namespace runnel
