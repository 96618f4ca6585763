#include "engine/analysis/cell_pairs.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "engine/analysis/sites.h"
#include "engine/analysis/state_evidence.h"
#include "engine/wording.h"

namespace runnel {
namespace {

class CellPairFinder {
 public:
  explicit CellPairFinder(Pairing& pairing) : pairing_(pairing), cells_(pairing.program) {}

  void Run() {
    TakeLayers();
    TakeUnrolledCells();
  }

 private:
  void Consider(const Landing& landing, const std::string& cell, std::vector<Candidate>& found) {
    const std::string reason = absl::StrCat(cell, " '", landing.node, "' reads its state from the ",
                                            "input and writes the new state to the output");
    if (landing.in_place && pairing_.Fits(landing.input, landing.output)) {
      found.push_back({landing.input, landing.output, reason, landing.elements});
    } else if (!pairing_.HasTime(landing.input, landing.output)) {
      pairing_.Doubt({landing.input, landing.output, reason + ", but in another arrangement"});
    }
  }

  void TakeLayers() {
    std::vector<Candidate> found;
    for (const Landing& landing : FindLandings(pairing_.program)) Consider(landing, "node", found);
    pairing_.TakeBest(std::move(found));
  }

  // The open inputs whose names do not already mark them as state.
  std::set<int> DataInputs() const {
    std::set<int> data = pairing_.inputs;
    pairing_.ForEachOpenPair([&](int in, int out) {
      if (pairing_.Names(in, out) > NameMatch::kAlike) data.erase(in);
    });
    return data;
  }

  template <class Test>
  void TakeCells(Test test) {
    const std::set<int> data = DataInputs();
    std::vector<Candidate> found;
    pairing_.ForEachOpenPair([&](int in, int out) {
      if (!pairing_.Fits(in, out) || pairing_.HaveOtherNamesakes(in, out)) return;
      if (const std::optional<Landing> landing = test(in, out, data)) {
        Consider(*landing, "the unrolled cell at", found);
      }
    });
    pairing_.TakeBest(found);
    // Each took another for its data, so one of them is wrong.
    if (pairing_.inputs.empty() && !found.empty()) {
      pairing_.errors.push_back(
          absl::StrCat("every input looks like the state of an unrolled cell, which leaves none "
                       "for data; name each true pair with ",
                       Mention(setting::kStatePair, "OUTPUT", "INPUT"), ", or pass ",
                       Mention(setting::kStateNone)));
    }
  }

  // Behind a sure cell, these patterns are as likely the model's last layer. Then a name must help.
  template <class Test>
  void TakeWeakCells(Test test, bool has_sure_cell) {
    TakeCells([&](int in, int out, const auto& data) -> std::optional<Landing> {
      std::optional<Landing> landing = (cells_.*test)(in, out, data);
      if (!landing || !has_sure_cell || IsStateName(pairing_.input(in).name) ||
          IsStateName(pairing_.output(out).name)) {
        return landing;
      }
      pairing_.weak_cells.emplace(in, out);
      return std::nullopt;
    });
  }

  void TakeUnrolledCells() {
    const size_t before = pairing_.taken.size();
    TakeCells([&](int in, int out, const auto& data) {
      const std::optional<Landing> landing = cells_.GatedUpdate(in, out, data);
      return landing && !landing->is_weak ? landing : std::nullopt;
    });
    const bool has_cell =
        pairing_.taken.size() > before || std::ranges::any_of(pairing_.program.sites, IsRecurrent);
    TakeWeakCells(&UnrolledCells::GatedUpdate, has_cell);
    for (const bool projected : {false, true}) {
      TakeCells([&](int in, int out, const auto& data) {
        return cells_.LstmOutput(in, out, data, pairing_.new_state, projected);
      });
    }
    TakeWeakCells(&UnrolledCells::PlainCell, has_cell);
  }

  Pairing& pairing_;
  UnrolledCells cells_;
};

}  // namespace

void TakeCellPairs(Pairing& pairing) { CellPairFinder(pairing).Run(); }

}  // namespace runnel
