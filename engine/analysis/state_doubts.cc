#include "engine/analysis/state_doubts.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "engine/analysis/state_evidence.h"
#include "engine/wording.h"

namespace runnel {
namespace {

constexpr size_t kMaxDoubtsListed = 32;

// Whether the output holds all of the input, and more.
bool Grows(const Pairing& pairing, int in, int out) {
  const Slots& slots = pairing.output(out).slots;
  const Slots& input = pairing.input(in).slots;
  int64_t copies = 0;
  for (int64_t i = 0; i < slots.size(); ++i) {
    copies += slots[i] >= input.low() && slots[i] <= input.high() ? 1 : 0;
  }
  return copies == input.size() && copies < slots.size();
}

class DoubtFinder {
 public:
  DoubtFinder(Pairing& pairing, const ModelOptions& options)
      : pairing_(pairing), options_(options), read_as_state_(InputsReadAsState(pairing.program)) {
    pairing.ForEachOpenPair([&](int in, int out) {
      const NameMatch match = pairing.Names(in, out);
      if (match == NameMatch::kNone) return;
      if (match == NameMatch::kAlike && !pairing.Fits(in, out) && !Grows(pairing, in, out)) return;
      namesakes_.emplace(in, out);
    });
    std::vector<int> data;
    std::ranges::copy_if(pairing.inputs, std::back_inserter(data), [&](int in) {
      return !HasNamesake(in, -1) && !read_as_state_.contains(in) &&
             !IsStateName(pairing.input(in).name);
    });
    if (data.size() != 1) {
      data.clear();
      std::ranges::copy_if(pairing.inputs, std::back_inserter(data), [&](int in) {
        return IsDataName(pairing.input(in).name) && !read_as_state_.contains(in);
      });
    }
    if (data.size() == 1) only_data_ = data.front();
  }

  std::string Run() {
    pairing_.ForEachOpenPair([&](int in, int out) {
      if (const char* reason = Suspicion(in, out)) pairing_.Doubt({in, out, reason});
    });
    std::vector<Candidate> candidates;
    std::vector<Candidate> misfits;
    for (const auto& [key, pair] : pairing_.doubts) {
      if (!pairing_.IsOpen(pair) || pair.input == only_data_ ||
          std::ranges::count(options_.outputs, pairing_.output(pair.output).name) > 0) {
        continue;
      }
      pairing_.doubted_inputs.insert(pair.input);
      (pairing_.CanFeed(pair.input, pair.output) ? candidates : misfits).push_back(pair);
    }
    // No flag makes these state, so settling the others would not help.
    if (!misfits.empty()) return DescribeMisfits(misfits);
    return candidates.empty() ? "" : DescribeCandidates(candidates);
  }

 private:
  bool HasNamesake(int in, int out) const {
    return std::ranges::any_of(
        namesakes_, [&](const auto& pair) { return pair.first == in || pair.second == out; });
  }

  const char* Suspicion(int in, int out) const {
    if (namesakes_.contains({in, out})) {
      if (pairing_.HasTime(in, out) && pairing_.Names(in, out) == NameMatch::kAlike) return nullptr;
      const bool is_data = pairing_.Names(in, out) == NameMatch::kAlike && pairing_.Fits(in, out) &&
                           pairing_.data_outputs == 1;
      return is_data ? nullptr : "their names match";
    }
    if (!pairing_.Fits(in, out) || HasNamesake(in, out)) return nullptr;
    if (read_as_state_.contains(in)) {
      return "a cell starts from the input, but the output is no plain copy of its new state";
    }
    if (IsStateName(pairing_.input(in).name) || IsStateName(pairing_.output(out).name)) {
      return "they have one shape and a name says state, but the names do not match";
    }
    // The one output that is left is the model's result, whatever it looks like.
    if (pairing_.data_outputs < 2) return nullptr;
    if (pairing_.weak_cells.contains({in, out})) {
      return "the output may come from a cell or a plain layer";
    }
    if (HoldsShiftedCopies(pairing_.program, in, out)) return "the output holds the input, shifted";
    if (Accumulates(pairing_.program, in, out)) {
      return "the output updates the input element by element";
    }
    return nullptr;
  }

  template <class Line>
  static std::string List(const std::vector<Candidate>& pairs, Line line) {
    std::string text;
    for (size_t i = 0; i < std::min(pairs.size(), kMaxDoubtsListed); ++i) {
      absl::StrAppend(&text, "  ", line(pairs[i]), "\n");
    }
    if (pairs.size() > kMaxDoubtsListed) {
      absl::StrAppend(&text, "  and ", pairs.size() - kMaxDoubtsListed, " more\n");
    }
    return text;
  }

  std::string DescribeMisfits(const std::vector<Candidate>& pairs) const {
    const auto line = [&](const Candidate& pair) {
      return absl::StrCat("input ", PortText(pairing_.input(pair.input)),
                          Grows(pairing_, pair.input, pair.output) ? " is a cache that grows, to "
                                                                   : " comes back as ",
                          PortText(pairing_.output(pair.output)));
    };
    return absl::StrCat("state must keep one shape, and this does not:\n", List(pairs, line),
                        "Export the model with state of a fixed size, or pass ",
                        Mention(setting::kStateNone), " and send these inputs with each chunk");
  }

  std::string DescribeCandidates(const std::vector<Candidate>& pairs) const {
    const auto line = [&](const Candidate& pair) {
      return absl::StrCat(Mention(setting::kStatePair, pairing_.output(pair.output).name,
                                  pairing_.input(pair.input).name),
                          "  (", pair.reason, ")");
    };
    std::string text =
        absl::StrCat("cannot tell whether these outputs are state:\n", List(pairs, line),
                     "Pass the ", Mention(setting::kNoun), " of each pair that is. ");
    const std::vector<Candidate> run = PairsInOrder(pairing_);
    const auto is_settled = [&](const Candidate& doubt) {
      return std::ranges::any_of(run, [&](const Candidate& pair) {
        return pair.input == doubt.input || pair.output == doubt.output;
      });
    };
    if (run.size() > 1 && !options_.pairs_in_order &&
        (run.size() + 1 == pairing_.inputs.size() || std::ranges::all_of(pairs, is_settled))) {
      absl::StrAppend(&text, "Or pass ", Mention(setting::kPairsInOrder), ", which feeds the ",
                      run.size(), " outputs from '", pairing_.output(run.front().output).name,
                      "' to '", pairing_.output(run.back().output).name, "' to the inputs from '",
                      pairing_.input(run.front().input).name, "' to '",
                      pairing_.input(run.back().input).name, "'. ");
    }
    return absl::StrCat(text, "Name an output that is not with ", Mention(setting::kOutput),
                        ", or pass ", Mention(setting::kStateNone),
                        " and send every input with each chunk");
  }

  Pairing& pairing_;
  const ModelOptions& options_;
  const std::set<int> read_as_state_;
  // Open pairs whose names match.
  std::set<std::pair<int, int>> namesakes_;
  // A model needs data, so its one input that shows no sign of state is no candidate.
  int only_data_ = -1;
};

}  // namespace

// Of two runs of one length, takes the one that more evidence points to, and then the later.
std::vector<Candidate> PairsInOrder(const Pairing& pairing) {
  const std::vector<int> inputs(pairing.inputs.begin(), pairing.inputs.end());
  const std::vector<int> outputs(pairing.outputs.begin(), pairing.outputs.end());
  const size_t most = std::min(inputs.size(), outputs.size());
  std::vector<Candidate> best;
  std::pair<size_t, size_t> best_score;
  for (size_t in = 0; in < inputs.size(); ++in) {
    for (size_t out = 0; out < outputs.size(); ++out) {
      std::vector<Candidate> run;
      size_t suspected = 0;
      for (size_t i = 0; i + 1 < most && in + i < inputs.size() && out + i < outputs.size(); ++i) {
        const Candidate pair{inputs[in + i], outputs[out + i], "they line up in order"};
        if (!pairing.Fits(pair.input, pair.output)) break;
        run.push_back(pair);
        suspected += pairing.doubts.count({pair.input, pair.output});
      }
      if (const std::pair score(run.size(), suspected); score >= best_score) {
        best_score = score;
        best = std::move(run);
      }
    }
  }
  return best;
}

std::string DescribeDoubts(Pairing& pairing, const ModelOptions& options) {
  return DoubtFinder(pairing, options).Run();
}

}  // namespace runnel
