#include "pipeline/keys/record_store.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <xxhash.h>

#include <cstring>
#include <random>

#include "pipeline/inputs.h"

namespace runnel {

void Stamp(std::string& buffer, size_t start) {
  const std::string_view body = std::string_view(buffer).substr(start + kStampBytes);
  const uint64_t stamp = XXH3_64bits(body.data(), body.size());
  std::memcpy(&buffer[start], &stamp, kStampBytes);
}

absl::StatusOr<std::string_view> BodyOf(std::string_view record) {
  if (record.size() > kStampBytes) {
    const std::string_view body = record.substr(kStampBytes);
    const uint64_t stamp = XXH3_64bits(body.data(), body.size());
    if (std::memcmp(record.data(), &stamp, kStampBytes) == 0) return body;
  }
  return absl::DataLossError("its stored state is damaged. Start it anew");
}

absl::Status Overtaken() {
  return absl::AbortedError("another request changed the state first, so this one was not applied");
}

std::string RandomId() {
  std::random_device random;
  std::string id;
  for (int i = 0; i < 4; ++i) absl::StrAppend(&id, absl::Hex(random(), absl::kZeroPad8));
  return id;
}

absl::StatusOr<uint64_t> ReadPageToken(const std::string& token) {
  uint64_t number = 0;
  if (token.empty() || absl::SimpleAtoi(token, &number)) return number;
  return absl::InvalidArgumentError(
      absl::StrCat("the page token is ", Quoted(token), "; expected one from the last page"));
}

}  // namespace runnel
