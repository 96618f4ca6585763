// Plans a While. Its body gets a plan of its own, whose state is a frame in this plan's arena.
#include "engine/plan/compile.h"
#include "engine/plan/copies.h"

namespace runnel {

void PlanOperation(Planner& planner, const While& loop, const std::vector<Slots>& outputs) {
  Program body = *loop.body;
  std::vector<StateBinding> bindings;
  Places frame;
  for (int i = 0; i < std::ssize(loop.initial); ++i) {
    // What the body only reads is state that stays.
    if (i >= std::ssize(outputs)) body.outputs.push_back(body.inputs[i]);
    body.outputs[i].may_be_missing = true;
    bindings.push_back({.input = i, .output = i, .offset = std::ssize(frame)});
    const Places words = WordPlaces(planner, loop.initial[i]);
    frame.insert(frame.end(), words.begin(), words.end());
    frame.resize(planner.Padded(std::ssize(frame)), kAnyPlace);
  }
  const Region whole = planner.arena().Allocate(std::ssize(frame));
  CopyTo(planner, frame, whole.first);
  const auto start_of = [&](size_t i) {
    return whole.first + static_cast<Place>(i < bindings.size() ? bindings[i].offset : whole.size);
  };
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].empty()) continue;
    planner.OutputRun(outputs[i], {start_of(i), start_of(i + 1) - start_of(i)});
  }
  const Place captured = start_of(outputs.size());
  planner.arena().Free({captured, whole.first + whole.size - captured});
  planner.Add(WhileStep{.body = Compile(std::move(body), bindings, planner.packer().options(),
                                        planner.packer().store()),
                        .frame = whole.first,
                        .most_trips = loop.most_trips});
}

}  // namespace runnel
