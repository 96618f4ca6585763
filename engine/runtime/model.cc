#include "engine/model.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <cmath>
#include <new>
#include <set>

#include "engine/analysis/analysis.h"
#include "engine/error.h"
#include "engine/explain.h"
#include "engine/kernels/steps.h"
#include "engine/onnx/import.h"
#include "engine/ops/lower.h"
#include "engine/runtime/chunk_planner.h"
#include "engine/runtime/fingerprint.h"
#include "engine/runtime/model_of_graph.h"
#include "engine/wording.h"

namespace runnel {
namespace {

// The compiler throws; nothing outside the engine does. `context()` goes in front of the message.
template <class Work, class Context>
auto Guarded(Work work, Context context) -> absl::StatusOr<decltype(work())> {
  try {
    return work();
  } catch (const LimitError& error) {
    return absl::ResourceExhaustedError(context() + error.what());
  } catch (const ModelError& error) {
    return absl::InvalidArgumentError(context() + error.what());
  } catch (const ValuesNeeded& needed) {
    return absl::InvalidArgumentError(absl::StrCat(context(), "a shape depends on the value of '",
                                                   absl::StrJoin(needed.inputs, "', '"),
                                                   "'; pin it with ", Mention(setting::kPinned)));
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError(context() + "out of memory");
  } catch (const std::exception& error) {
    // A fault of Runnel's own, which must not take the other models' streams down with it.
    return absl::InternalError(context() + "internal error: " + error.what());
  }
}

class LoadedModel final : public Model {
 public:
  LoadedModel(Analysis analysis, const ModelOptions& options)
      : planner_(std::move(analysis), options) {}

  const ModelInfo& info() const override { return planner_.analysis().info; }

  StreamState NewState(uint64_t seed) const override {
    StreamState state = planner_.analysis().initial_state;
    Reseed(seed, state);
    return state;
  }

  void Reseed(uint64_t seed, StreamState& state) const override {
    const StateSpec* random = FindState(kRandomState);
    if (random == nullptr) return;
    // The top 16 bits have no word of their own, so they are spread over the other 48.
    const uint64_t folded = seed ^ ((seed >> 48) * 0x9e3779b97f4b);
    state[random->offset] = static_cast<float>(folded & kMaxExactInteger);
    state[random->offset + 1] = static_cast<float>((folded >> 24) & kMaxExactInteger);
  }

  absl::Status SetState(std::string_view name, const TensorView& value,
                        StreamState& state) const override {
    const StateSpec* spec = FindState(name);
    if (spec == nullptr) return UnknownState(name);
    absl::Status status = CheckTensor("state", spec->name, spec->type, spec->shape, value);
    if (!status.ok()) return status;
    std::vector<float> values(WordCount(spec->type, spec->shape));
    ToWords(value.type, value.bytes.data(), values);
    if (const char* flaw = FindFlaw(*spec, DoublesIn(values, spec->type))) {
      return absl::InvalidArgumentError(absl::StrCat("state '", spec->name, "' holds ", flaw));
    }
    if (std::ssize(state) != info().state_size) {
      return absl::InvalidArgumentError("the stream's state is not this model's");
    }
    std::ranges::copy(values, state.begin() + spec->offset);
    return absl::OkStatus();
  }

  absl::StatusOr<std::shared_ptr<const ChunkPlan>> Prepare(
      std::span<const TensorView> inputs) const override {
    return PlanFor(inputs, /*may_compile=*/true);
  }

  absl::StatusOr<std::shared_ptr<const ChunkPlan>> FindPrepared(
      std::span<const TensorView> inputs) const override {
    return PlanFor(inputs, /*may_compile=*/false);
  }

  bool DropIdlePlan() const override { return planner_.DropIdle(); }

  std::vector<Tensor> ExampleInputs() const override { return planner_.ExampleInputs(); }

 private:
  const StateSpec* FindState(std::string_view name) const {
    const auto found = std::ranges::find(info().state, name, &StateSpec::name);
    return found == info().state.end() ? nullptr : &*found;
  }

  absl::Status UnknownState(std::string_view name) const {
    const std::string known = absl::StrJoin(
        info().state, "', '", [](std::string* text, const StateSpec& spec) { *text += spec.name; });
    return absl::InvalidArgumentError(
        absl::StrCat("the model has no state '", std::string(name), "'; ",
                     known.empty() ? "it carries none" : "it carries '" + known + "'"));
  }

  static const char* FindFlaw(const StateSpec& spec, std::span<const double> values) {
    const auto is_allowed = [&](double value) {
      return spec.starts_infinite ? !std::isnan(value) : std::isfinite(value);
    };
    if (!std::ranges::all_of(values, is_allowed)) {
      return "a NaN or an infinity; expected finite numbers";
    }
    const auto is_word = [](double value) {
      return value >= 0 && value <= kMaxExactInteger && value == std::trunc(value);
    };
    return spec.name == kRandomState && !std::ranges::all_of(values, is_word)
               ? "a fraction, a negative number or one past 2^24 - 1"
               : nullptr;
  }

  absl::StatusOr<std::shared_ptr<const ChunkPlan>> PlanFor(std::span<const TensorView> inputs,
                                                           bool may_compile) const {
    if (std::shared_ptr<const ChunkPlan> known = planner_.Find(inputs)) return known;
    absl::Status status = CheckInputs(info(), planner_.limits(), inputs);
    if (!status.ok()) return status;
    const WordingScope wording(wording_);
    const auto context = [&] {
      std::string text = "the model cannot take a chunk with";
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (info().inputs[i].unused) continue;
        absl::StrAppend(&text, " '", info().inputs[i].name, "' ", ShapeText(inputs[i].shape));
      }
      return text + ": ";
    };
    return Guarded(
        [&]() -> std::shared_ptr<const ChunkPlan> { return planner_.Make(inputs, may_compile); },
        context);
  }

  const Wording wording_ = CurrentWording();
  mutable ChunkPlanner planner_;
};

std::set<std::string> NamedInputs(const ModelOptions& options) {
  std::set<std::string> names;
  for (const auto& [name, value] : options.pinned) names.insert(name);
  for (const StatePair& pair : options.state_pairs) names.insert(pair.input);
  return names;
}

std::shared_ptr<const Model> Build(Graph graph, const ModelOptions& options) {
  Analysis analysis = Analyse(std::make_shared<const Graph>(std::move(graph)), options);
  const Graph& file = *analysis.model.graph;
  ModelInfo& info = analysis.info;
  info.metadata = file.metadata;
  info.external_files = file.external_files;
  info.draws_random = std::ranges::count(info.state, kRandomState, &StateSpec::name) > 0;
  SetFingerprints(analysis, options.precision);
  return std::make_shared<LoadedModel>(std::move(analysis), options);
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Model>> Model::Load(const std::string& path,
                                                         const ModelOptions& options) {
  return Guarded(
      [&] {
        return Build(ImportFile(path, options.limits.memory_bytes, NamedInputs(options)), options);
      },
      [&] { return path + ": "; });
}

absl::StatusOr<std::shared_ptr<const Model>> Model::Parse(std::string_view onnx,
                                                          const ModelOptions& options) {
  return Guarded(
      [&] {
        return Build(ImportBytes(onnx, options.limits.memory_bytes, NamedInputs(options)), options);
      },
      [] { return std::string(); });
}

absl::StatusOr<std::shared_ptr<const Model>> ModelOfGraph(Graph graph,
                                                          const ModelOptions& options) {
  return Guarded([&] { return Build(std::move(graph), options); }, [] { return std::string(); });
}

std::vector<std::string> ExplainModel(const std::string& path, const ModelOptions& options) {
  std::vector<std::string> notes;
  const auto summary = Guarded(
      [&] {
        Graph graph = ImportFile(path, options.limits.memory_bytes, NamedInputs(options));
        return Analyse(std::make_shared<const Graph>(std::move(graph)), options, &notes)
            .info.state_summary;
      },
      [] { return std::string(); });
  notes.push_back(summary.value_or("So the model is refused."));
  return notes;
}

std::string_view InstructionSet() { return TargetName(); }

bool CanNarrowTo(Precision precision) { return HasDotProducts(precision); }

}  // namespace runnel
