// If.
#include "engine/ops/families.h"
#include "engine/ops/subgraphs.h"

namespace runnel {

Outputs LowerIf(const Op& op) {
  const Expr condition = Decide(op.Input(0)).Cast(DataType::kBool);
  const auto branch = [&](const char* name, const Expr& live) {
    const Body& body = op.Subgraph(name);
    CheckRange("the number of a branch's outputs", body.outputs.size(), op.output_count());
    std::vector<ValueId> wanted;
    for (int i = 0; i < op.output_count(); ++i) {
      if (op.Wants(i)) wanted.push_back(body.outputs[i]);
    }
    return CallWhile(op, live, body, {}, wanted);
  };
  const auto yes = IsAll(condition, 0) ? std::vector<Item>() : branch("then_branch", condition);
  const auto no = IsAll(condition, 1) ? std::vector<Item>() : branch("else_branch", Not(condition));
  std::vector<Item> outputs(op.output_count(), condition);
  for (int i = 0, next = 0; i < op.output_count(); ++i) {
    if (!op.Wants(i)) continue;
    outputs[i] = Select(condition, (yes.empty() ? no : yes)[next], (no.empty() ? yes : no)[next]);
    ++next;
  }
  return Outputs(std::move(outputs));
}

}  // namespace runnel
