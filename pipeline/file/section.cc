#include "pipeline/file/section.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "pipeline/inputs.h"
#include "pipeline/settings/values.h"

namespace runnel {

Field::Field(const YAML::Node& node, std::string key, std::string source, bool numbered)
    : node_(node),
      key_(std::move(key)),
      source_(std::move(source)),
      numbered_(numbered),
      line_(std::max(node_.Mark().line, 0) + 1) {}

std::string Field::Place() const { return numbered_ ? absl::StrCat(source_, ":", line_) : source_; }

void Field::Throw(const std::string& why) const {
  throw PlacedError(absl::StrCat(Place(), ": ", key_, key_.empty() ? "" : ": ", why));
}

Field Field::As(std::string key) const {
  Field field = *this;
  field.key_ = std::move(key);
  return field;
}

bool Field::IsNumber() const {
  double number = 0;
  return node_.IsScalar() && absl::SimpleAtod(node_.Scalar(), &number);
}

std::string Field::Text() const {
  if (!node_.IsScalar() || node_.Scalar().empty()) {
    Refuse("expected one value, but got ", node_.size() > 0 ? "several" : "none");
  }
  return node_.Scalar();
}

double Field::Number(double least, double most) const {
  double number = 0;
  if (!absl::SimpleAtod(Text(), &number) || !(number >= least && number <= most)) {
    Refuse("expected a number from ", least, " to ", most, ", but got ", Quoted(Text()));
  }
  return number;
}

int64_t Field::Count(int64_t least, int64_t most) const {
  int64_t count = 0;
  if (!absl::SimpleAtoi(Text(), &count) || count < least || count > most) {
    Refuse("expected a whole number from ", least, " to ", most, ", but got ", Quoted(Text()));
  }
  return count;
}

bool Field::Flag() const { return Choice({"false", "true"}) == 1; }

size_t Field::Choice(const std::vector<std::string>& words) const {
  size_t index = 0;
  if (const absl::Status status = ParseWord(Text(), words, index); !status.ok()) {
    Refuse(status.message());
  }
  return index;
}

std::vector<Field> Field::Items() const {
  if (!node_.IsSequence()) return {*this};
  std::vector<Field> items;
  for (const YAML::Node& item : node_) items.emplace_back(item, key_, source_, numbered_);
  return items;
}

std::vector<Field> Field::Members() const {
  if (!node_.IsMap() && !node_.IsNull()) Refuse("expected keys with values, as in {key: value}");
  std::vector<Field> members;
  std::set<std::string> keys;
  for (const auto& member : node_) {
    const Field key(member.first, key_, source_, numbered_);
    if (!keys.insert(key.Text()).second) key.Refuse(Quoted(key.Text()), " is given twice");
    // A block's own mark is that of its first line, and an empty value's that of the next key.
    members.emplace_back(member.second, key.Text(), source_, numbered_).line_ = key.line_;
  }
  return members;
}

Field ParseYaml(const std::string& text, const std::string& source, bool numbered) try {
  return {YAML::Load(text), "", source, numbered};
} catch (const YAML::Exception& error) {
  // Quoting the line shows a tab or a no-break space for what it is.
  const std::vector<std::string> lines = absl::StrSplit(text, '\n');
  const auto line = std::clamp<int64_t>(error.mark.line, 0, std::ssize(lines) - 1);
  Refuse(source, numbered ? absl::StrCat(":", line + 1) : "", ": this is not YAML: ", error.msg,
         lines[line].empty() ? "" : " in " + Quoted(lines[line]));
}

Section::Section(const Field& field, const char* lone_key) : whole_(field) {
  if (lone_key != nullptr && !field.IsMap() && !field.IsNull()) {
    fields_.emplace(lone_key, field);
    return;
  }
  for (const Field& member : field.Members()) {
    if (!fields_.emplace(absl::AsciiStrToLower(member.key()), member).second) {
      member.Refuse("it is given twice");
    }
  }
}

void Section::Override(const Field& field) {
  // Assigning a YAML::Node would write through to the file's.
  const std::string key = absl::AsciiStrToLower(field.key());
  fields_.erase(key);
  fields_.emplace(key, field);
}

std::optional<Field> Section::Find(const std::string& key) {
  if (std::ranges::count(known_, key) == 0) known_.push_back(key);
  const auto found = fields_.find(key);
  if (found == fields_.end()) return std::nullopt;
  return found->second;
}

Field Section::Need(const std::string& key) {
  const std::optional<Field> field = Find(key);
  if (!field) whole_.Refuse("it needs ", Quoted(key));
  return *field;
}

double Section::Number(const std::string& key, double otherwise, double least, double most) {
  const std::optional<Field> field = Find(key);
  const double number = field ? field->Number(least, most) : otherwise;
  absl::StrAppendFormat(&settings_, " %s=%.9g", key, number);
  return number;
}

int64_t Section::Count(const std::string& key, int64_t otherwise, int64_t least, int64_t most) {
  const bool is_needed = otherwise < least;
  const int64_t count = is_needed || Find(key) ? Need(key).Count(least, most) : otherwise;
  absl::StrAppend(&settings_, " ", key, "=", count);
  return count;
}

size_t Section::Choice(const std::string& key, size_t otherwise,
                       const std::vector<std::string>& words) {
  const std::optional<Field> field = Find(key);
  const size_t index = field ? field->Choice(words) : otherwise;
  absl::StrAppend(&settings_, " ", key, "=", words[index]);
  return index;
}

void Section::RefuseUnread() const {
  for (const auto& [key, field] : fields_) {
    if (std::ranges::count(known_, key) > 0) continue;
    field.Refuse("no such key", whole_.key().empty() ? "" : " in " + whole_.key(), "; expected ",
                 known_.empty() ? "none" : absl::StrJoin(known_, ", "));
  }
}

}  // namespace runnel
