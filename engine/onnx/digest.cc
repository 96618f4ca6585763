#include "engine/onnx/digest.h"

#include <absl/strings/escaping.h>
#include <xxhash.h>

namespace runnel {
namespace {

std::shared_ptr<XXH3_state_s> StartDigest() {
  std::shared_ptr<XXH3_state_s> state(XXH3_createState(), XXH3_freeState);
  XXH3_128bits_reset(state.get());
  return state;
}

std::string DigestText(const XXH3_state_s& state) {
  XXH128_canonical_t digest;
  XXH128_canonicalFromHash(&digest, XXH3_128bits_digest(&state));
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest.digest), sizeof(digest)});
}

}  // namespace

FileDigest::FileDigest(const FileReader& file, ByteRange addition) : current_(StartDigest()) {
  Add(file.read, {0, addition.begin}, false);
  if (addition.end > addition.begin) {
    former_ = StartDigest();
    XXH3_copyState(former_.get(), current_.get());
  }
  Add(file.read, addition, false);
  Add(file.read, {addition.end, file.size}, true);
}

void FileDigest::Add(const FileReader& external_data) {
  Add(external_data.read, {0, external_data.size}, true);
}

void FileDigest::Add(const OffsetReader& read, ByteRange range, bool to_former) {
  ForEachPiece(From(read, range.begin), range.end - range.begin, [&](auto piece) {
    XXH3_128bits_update(current_.get(), piece.data(), piece.size());
    if (to_former && former_) XXH3_128bits_update(former_.get(), piece.data(), piece.size());
  });
}

std::string FileDigest::Current() const { return DigestText(*current_); }

std::string FileDigest::Former() const { return former_ ? DigestText(*former_) : ""; }

}  // namespace runnel
