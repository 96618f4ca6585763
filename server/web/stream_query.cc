#include "server/web/stream_query.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>

#include "pipeline/inputs.h"
#include "pipeline/settings/values.h"

namespace runnel {
namespace {

template <typename Number>
absl::Status SetNumber(const std::string& text, void (v1::Open::*set)(Number), v1::Open& open) {
  Number number = 0;
  if (!absl::SimpleAtoi(text, &number))
    return absl::InvalidArgumentError("expected a whole number");
  (open.*set)(number);
  return absl::OkStatus();
}

absl::Status ReadParameter(const std::string& name, const std::string& text, StreamQuery& query) {
  using v1::Open;
  Open& open = query.open;
  if (name == "sample_rate") return SetNumber(text, &Open::set_sample_rate, open);
  if (name == "channels") return SetNumber(text, &Open::set_channels, open);
  if (name == "version") return SetNumber(text, &Open::set_version, open);
  if (name == "seed") return SetNumber(text, &Open::set_seed, open);
  if (name == "checkpoint_interval") return SetNumber(text, &Open::set_checkpoint_interval, open);
  if (name == "encoding") {
    return ParseChoice(text, {"float32", "pcm16", "mulaw", "alaw"}, query.encoding.emplace());
  }
  if (name == "label") {
    open.set_label(text);
  } else if (name == "output") {
    query.outputs.push_back(text);
  } else if (bool is_so = false; absl::SimpleAtob(text, &is_so)) {
    name == "resume" ? void(query.resumes = is_so) : open.set_resumable(is_so);
  } else {
    return absl::InvalidArgumentError("expected true or false");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadStreamQuery(const HttpRequest& request, std::initializer_list<const char*> others,
                             StreamQuery& query) {
  std::vector<std::string> known = {"encoding", "sample_rate", "channels",
                                    "version",  "seed",        "label"};
  known.insert(known.end(), others.begin(), others.end());
  absl::Status status;
  if (request.path.size() == 3) {
    query.open.set_model(request.path[2]);
  } else {
    status = absl::NotFoundError(absl::StrCat("expected the path /v1/", request.path[1], "/MODEL"));
  }
  for (const auto& [name, text] : request.query) {
    // Its value stays out of the message and the log, since it may be a token.
    if (std::ranges::count(known, name) == 0) {
      status.Update(absl::InvalidArgumentError(absl::StrCat(
          "unknown parameter ", Quoted(name), "; expected ", absl::StrJoin(known, ", "))));
    } else if (const absl::Status read = ReadParameter(name, text, query); !read.ok()) {
      status.Update(absl::InvalidArgumentError(absl::StrCat(
          "parameter ", name, " is ", Quoted(text), "; ", std::string(read.message()))));
    }
  }
  return status;
}

}  // namespace runnel
