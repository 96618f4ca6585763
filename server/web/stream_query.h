// What a URL says of the stream that it opens.
#pragma once

#include <absl/status/status.h>

#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/chunk.h"
#include "runnel/v1/runnel.pb.h"
#include "server/http/request.h"

namespace runnel {

struct StreamQuery {
  v1::Open open;
  std::optional<Encoding> encoding;
  // The first message is a checkpoint.
  bool resumes = false;
  std::vector<std::string> outputs;
};

// From /v1/ROUTE/MODEL?NAME=VALUE&... Takes the parameters that every route has, and `others`.
// After an error, `query` still has all that could be read.
absl::Status ReadStreamQuery(const HttpRequest& request, std::initializer_list<const char*> others,
                             StreamQuery& query);

}  // namespace runnel
