// A part of a pipeline's file. Whatever is wrong with it is refused with its line.
#pragma once

#include <absl/strings/str_cat.h>
#include <yaml-cpp/yaml.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/error.h"

namespace runnel {

// An error that says where in the file it is.
class PlacedError : public ModelError {
 public:
  using ModelError::ModelError;
};

// A value, and how to point a user at it.
class Field {
 public:
  // `source` is the file's name. With `numbered`, the node's line is added.
  Field(const YAML::Node& node, std::string key, std::string source, bool numbered);

  const std::string& key() const { return key_; }
  bool IsMap() const { return node_.IsMap(); }
  bool IsNull() const { return node_.IsNull(); }
  bool IsNumber() const;

  // Each throws ModelError.
  template <class... Why>
  [[noreturn]] void Refuse(const Why&... why) const {
    Throw(absl::StrCat(why...));
  }
  std::string Text() const;
  double Number(double least, double most) const;
  int64_t Count(int64_t least, int64_t most) const;
  bool Flag() const;
  // The index of the word that it is, in any letter case.
  size_t Choice(const std::vector<std::string>& words) const;
  // A lone value is a list of one.
  std::vector<Field> Items() const;
  // Nothing is an empty map.
  std::vector<Field> Members() const;

  std::string Place() const;
  // The same value under another key.
  Field As(std::string key) const;

 private:
  [[noreturn]] void Throw(const std::string& why) const;

  YAML::Node node_;
  std::string key_;
  std::string source_;
  bool numbered_;
  int line_;
};

// Throws ModelError.
Field ParseYaml(const std::string& text, const std::string& source, bool numbered);

// The keys of a map, of which none may go unread.
class Section {
 public:
  // A `field` that is no map is the value of `lone_key`, if there is one.
  explicit Section(const Field& field, const char* lone_key = nullptr);

  void Override(const Field& field);
  std::optional<Field> Find(const std::string& key);
  Field Need(const std::string& key);
  double Number(const std::string& key, double otherwise, double least, double most);
  // With an `otherwise` below `least`, the key is needed.
  int64_t Count(const std::string& key, int64_t otherwise, int64_t least, int64_t most);
  size_t Choice(const std::string& key, size_t otherwise, const std::vector<std::string>& words);
  void RefuseUnread() const;

  const Field& whole() const { return whole_; }
  // The numbers and choices that were read, defaults too. It is the same for equal settings,
  // however they were written.
  const std::string& settings() const { return settings_; }

 private:
  Field whole_;
  std::map<std::string, Field> fields_;
  std::vector<std::string> known_;
  std::string settings_;
};

}  // namespace runnel
