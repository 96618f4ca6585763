#include "pipeline/file/stage_entry.h"

#include <absl/strings/str_join.h>

#include <cmath>
#include <utility>

#include "engine/error.h"
#include "pipeline/file/files.h"
#include "pipeline/inputs.h"

namespace runnel {

Wire Assembly::Find(const Field& name) const {
  const auto found = named.find(name.Text());
  if (found != named.end()) return found->second;
  name.Refuse("nothing before this is named ", Quoted(name.Text()), "; expected one of ",
              absl::StrJoin(named, ", ", [](std::string* out, const auto& known) {
                *out += Quoted(known.first);
              }));
}

Wire StageEntry::Input() const {
  Wire wire = from ? assembly.Find(*from) : before;
  assembler().NeedFloats(wire);
  absl::StrAppend(&assembly.identity, " from ", spec(wire).name);
  return wire;
}

double StageEntry::Samples(const std::string& key, double otherwise) {
  return std::round(keys.Number(key, otherwise, 0, kLongestSeconds) *
                    static_cast<double>(assembly.sample_rate));
}

std::optional<Wire> StageEntry::GateFor(const Wire& pace) {
  if (!gate) return std::nullopt;
  Section own(*gate, "from");
  gate.reset();
  const Field name = own.Need("from");
  const double hold = own.Number("hold", 0.5, 0, kLongestSeconds);
  own.RefuseUnread();
  absl::StrAppend(&assembly.identity, " gate ", name.Text(), own.settings());
  const auto segments = assembly.gates.find(name.Text());
  return assembler().Gate(segments != assembly.gates.end() ? segments->second : assembly.Find(name),
                          pace, std::llround(hold * static_cast<double>(assembly.sample_rate)));
}

void StageEntry::Name(const std::string& suffix, const Wire& wire) const {
  const std::string name = assembler().name() + suffix;
  if (!assembly.named.emplace(name, wire).second) Refuse("the name ", Quoted(name), " is taken");
  assembler().graph().signals[wire.id].name = name;
}

std::string StageEntry::File(const Field& path) const {
  const absl::StatusOr<std::filesystem::path> file = OneFile(assembly.folder, path.Text());
  if (!file.ok()) path.Refuse(file.status().message());
  assembler().graph().info.external_files.push_back(std::filesystem::absolute(*file));
  return *file;
}

std::shared_ptr<const Model> StageEntry::LoadModel(const Field& path, ModelOptions options) const {
  const std::filesystem::path file = File(path);
  options.limits = assembly.settings.model.limits;
  auto model = Model::Load(file, options);
  if (absl::IsResourceExhausted(model.status())) {
    throw LimitError(absl::StrCat(path.Place(), ": ", model.status().message()));
  }
  if (!model.ok()) path.Refuse(model.status().message());
  const ModelInfo& info = (*model)->info();
  for (const std::string& data : info.external_files) {
    assembler().graph().info.external_files.push_back(absolute(file).parent_path() / data);
  }
  absl::StrAppend(&assembly.identity, " ", info.fingerprint);
  absl::StrAppend(&assembly.weights, " ", info.weights_fingerprint);
  return *std::move(model);
}

}  // namespace runnel
