#include "engine/analysis/state_pairs.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "engine/analysis/cell_pairs.h"
#include "engine/analysis/output_parts.h"
#include "engine/analysis/pairing.h"
#include "engine/analysis/state_doubts.h"
#include "engine/analysis/state_evidence.h"
#include "engine/wording.h"

namespace runnel {
namespace {

class PairFinder {
 public:
  PairFinder(const Program& program, const Program& shorter, const ModelOptions& options)
      : pairing_(program, shorter), options_(options) {}

  StatePairs Run() && {
    TakeNamedPairs();
    TakeCellPairs(pairing_);
    TakeStateNames();
    TakeStackedState();
    CheckNamedPairs();
    TakeAlikeNames();
    if (options_.pairs_in_order) TakeInOrder();
    for (const auto& [in, pair] : pairing_.taken) {
      const std::string& input = pairing_.input(in).name;
      const bool is_part = result_.parts.contains(PartName(input));
      result_.pairs.push_back(
          {is_part ? PartName(input) : pairing_.output(pair.output).name, input});
      result_.reasons.push_back(pair.reason);
    }
    if (!pairing_.errors.empty()) {
      result_.doubts = pairing_.errors.front();
    } else if (options_.state_mode != StateMode::kOnly) {
      result_.doubts = DescribeDoubts(pairing_, options_);
      for (const int in : pairing_.doubted_inputs)
        result_.doubted_inputs.insert(pairing_.input(in).name);
    }
    return std::move(result_);
  }

 private:
  // Nothing if no part of the model uses the input.
  std::optional<Candidate> Named(const StatePair& pair) const {
    const Program& program = pairing_.program;
    const Port* input = FindPort(program.inputs, pair.input);
    if (input == nullptr) return std::nullopt;
    return Candidate{
        static_cast<int>(input - program.inputs.data()),
        static_cast<int>(FindPort(program.outputs, pair.output) - program.outputs.data()),
        "named by " + Mention(setting::kStatePair)};
  }

  void TakeNamedPairs() {
    for (const StatePair& pair : options_.state_pairs) {
      const std::optional<Candidate> named = Named(pair);
      if (named && pairing_.inputs.contains(named->input) &&
          pairing_.CanFeed(named->input, named->output)) {
        pairing_.Take(*named);
      }
    }
  }

  // By now, an output that is larger than its input has been found to hold it, if it does.
  void CheckNamedPairs() {
    for (const StatePair& pair : options_.state_pairs) {
      const std::optional<Candidate> named = Named(pair);
      std::string problem = "nothing in the model uses that input";
      if (named) {
        const auto taken = pairing_.taken.find(named->input);
        if (taken != pairing_.taken.end() && taken->second.output == named->output) continue;
        problem =
            pairing_.CanFeed(named->input, named->output)
                ? absl::StrCat("another ", Mention(setting::kStatePair),
                               " already feeds that input")
                : absl::StrCat("output ", PortText(pairing_.output(named->output)),
                               " does not fit input ", PortText(pairing_.input(named->input)));
      }
      pairing_.errors.push_back(
          absl::StrCat(Mention(setting::kStatePair, pair.output, pair.input), ": ", problem));
    }
  }

  void TakeStateNames() {
    std::vector<Candidate> found;
    pairing_.ForEachOpenPair([&](int in, int out) {
      if (pairing_.Names(in, out) > NameMatch::kAlike && pairing_.Fits(in, out)) {
        found.push_back({in, out, "their names say state or cache, and match"});
      }
    });
    pairing_.TakeBest(std::move(found));
  }

  void TakeStackedState() {
    for (const int out : std::set(pairing_.outputs)) {
      // Two for the state, and one for data.
      if (pairing_.inputs.size() < 3) return;
      std::set<int64_t> sizes;
      for (const int in : pairing_.inputs) {
        if (!pairing_.HasTime(in, out)) sizes.insert(pairing_.input(in).slots.size());
      }
      if (sizes.empty()) continue;
      const std::vector<OutputPart> parts = PartsOf(pairing_.program, pairing_.output(out), sizes);
      if (parts.size() > 1) TakeParts(out, parts);
    }
  }

  // Looks for cells again, with the parts as the only outputs.
  void TakeParts(int out, const std::vector<OutputPart>& parts) {
    Program program = pairing_.program;
    program.outputs.clear();
    for (const OutputPart& part : parts)
      program.outputs.push_back(part.Of(pairing_.output(out), ""));
    Pairing inner(program, program);
    inner.first_part = 0;
    inner.inputs = pairing_.inputs;
    inner.new_state = pairing_.new_state;
    TakeCellPairs(inner);
    if (inner.taken.size() < 2 || inner.inputs.empty()) return;
    for (const auto& [in, pair] : inner.taken) {
      result_.parts[PartName(pairing_.input(in).name)] = parts[pair.output];
      pairing_.taken[in] = {in, out, pair.reason + ", stacked with others"};
      pairing_.inputs.erase(in);
    }
    pairing_.outputs.erase(out);
    --pairing_.data_outputs;
    // After one step, the model's answer may be its last layer's state too.
    for (auto& [in, pair] : pairing_.taken) {
      const Port& answer = pairing_.output(pair.output);
      const auto twin = std::ranges::find(program.outputs, answer.slots, &Port::slots);
      if (twin == program.outputs.end() || IsStateName(answer.name) ||
          std::ranges::count(options_.state_pairs, answer.name, &StatePair::output) > 0)
        continue;
      result_.parts[PartName(pairing_.input(in).name)] = parts[twin - program.outputs.begin()];
      pair.output = out;
      ++pairing_.data_outputs;
    }
  }

  // Data must remain, so a denoiser's "wav_in" and "wav_out" are not taken. Where every input has
  // its like, a sliding buffer is still sure to be state.
  void TakeAlikeNames() {
    std::vector<Candidate> found;
    std::set<int> inputs = pairing_.inputs;
    pairing_.ForEachOpenPair([&](int in, int out) {
      if (pairing_.Names(in, out) != NameMatch::kAlike || !pairing_.Fits(in, out)) return;
      if (IsDataName(pairing_.input(in).name) ||
          std::ranges::count(options_.outputs, pairing_.output(out).name) > 0) {
        return;
      }
      found.push_back({in, out, "their names differ only by words such as 'out' and 'new'"});
      inputs.erase(in);
    });
    if (inputs.empty() || found.size() >= pairing_.data_outputs) {
      const size_t alike = found.size();
      std::erase_if(found, [&](const Candidate& pair) {
        return !HoldsShiftedCopies(pairing_.program, pair.input, pair.output);
      });
      if (found.size() == alike) return;
    }
    pairing_.TakeBest(found);
    for (const Candidate& pair : found) result_.by_likeness.insert(pairing_.input(pair.input).name);
  }

  void TakeInOrder() {
    // It notes the suspects, which choose between runs of one length.
    DescribeDoubts(pairing_, options_);
    const std::vector<Candidate> run = PairsInOrder(pairing_);
    if (run.empty() && pairing_.taken.empty()) {
      pairing_.errors.emplace_back(
          absl::StrCat(Mention(setting::kPairsInOrder),
                       ": no inputs and outputs line up, once one of each is left for data"));
    }
    for (const Candidate& pair : run) pairing_.Take(pair);
  }

  Pairing pairing_;
  const ModelOptions& options_;
  StatePairs result_;
};

}  // namespace

StatePairs FindStatePairs(const Program& program, const Program& shorter,
                          const ModelOptions& options) {
  return PairFinder(program, shorter, options).Run();
}

}  // namespace runnel
