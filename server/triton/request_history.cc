#include "server/triton/request_history.h"

#include <xxhash.h>

#include <algorithm>
#include <span>

#include "inference/inference.pb.h"
#include "server/triton/errors.h"

namespace runnel::triton {
namespace {

constexpr size_t kRemembered = 64;
constexpr size_t kDigestBytes = sizeof(XXH64_canonical_t);

}  // namespace

// Replicas of different releases must agree on it.
std::string DigestOf(const Inference& request) {
  const std::string& id = request.message().id();
  if (id.empty()) return "";
  XXH64_hash_t hash = XXH3_64bits_withSeed(id.data(), id.size(),
                                           (request.starts() ? 1 : 0) + (request.ends() ? 2 : 0));
  // Control inputs follow the client's.
  const size_t given = std::min<size_t>(request.inputs.size(), request.message().inputs_size());
  for (const NamedTensor& input : std::span(request.inputs).first(given)) {
    hash = XXH3_64bits_withSeed(input.tensor.bytes.data(), input.tensor.bytes.size(), hash);
  }
  XXH64_canonical_t digest;
  XXH64_canonicalFromHash(&digest, hash);
  return {std::begin(digest.digest), std::end(digest.digest)};
}

void Remember(Inference& request, SequenceRecord& record) {
  record.last_answer.clear();
  if (request.message().id().empty()) return;
  if (request.call() == kUnary) record.last_answer = request.response().SerializeAsString();
  std::string& digests = record.recent_requests;
  if (digests.size() >= kRemembered * kDigestBytes) digests.erase(0, kDigestBytes);
  digests += DigestOf(request);
}

std::optional<absl::Status> AnswerRetry(Inference& request, const SequenceRecord& record) {
  const std::string& id = request.message().id();
  if (id.empty()) return std::nullopt;
  const std::string digest = DigestOf(request);
  inference::ModelInferResponse last;
  const bool same_id = last.ParseFromString(record.last_answer) && last.id() == id;
  if (same_id && record.recent_requests.ends_with(digest)) {
    request.response() = last;
    return absl::OkStatus();
  }
  // A new sequence may well number its requests as the old one did.
  if (request.starts() || record.phase == Phase::kEnded) return std::nullopt;
  // Were this let through, the same client's silence would one day be taken for a retry.
  if (same_id) return ReusedRequestId(request);
  for (size_t start = 0; start < record.recent_requests.size(); start += kDigestBytes) {
    if (record.recent_requests.compare(start, kDigestBytes, digest) == 0) {
      return AlreadyApplied(request);
    }
  }
  return std::nullopt;
}

}  // namespace runnel::triton
