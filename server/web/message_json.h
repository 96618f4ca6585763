// Descriptions as JSON.
#pragma once

#include "server/http/response.h"

namespace google::protobuf {
class Message;
}

namespace runnel {

// With the fields' own names, and every field but unset messages and options. Protobuf's own JSON
// has 64-bit integers as strings, where Triton's clients want numbers.
HttpResponse MessageResponse(const google::protobuf::Message& message);

}  // namespace runnel
