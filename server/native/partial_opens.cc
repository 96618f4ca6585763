#include "server/native/partial_opens.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <climits>
#include <utility>

namespace runnel {
namespace {

// What one takes before it has any data.
constexpr int64_t kPartialBytes = 1024;
// Covers that and a piece's message, so that an Open at the limit fits an idle server.
constexpr int64_t kEnvelopeBytes = 16 << 10;

}  // namespace

absl::Status PartialOpens::Check(const Partial& partial, const v1::OpenPiece& piece) const {
  // Protobuf parses no more than INT_MAX.
  const int64_t room = std::min<int64_t>(scheduler_.limits().queued_bytes / 2, INT_MAX);
  if (std::cmp_greater(piece.total_bytes(), room)) {
    return absl::OutOfRangeError(absl::StrCat("the Open has ", piece.total_bytes(),
                                              " bytes; the limit is ", room,
                                              ", which is half of limits.queued_bytes"));
  }
  if (piece.total_bytes() != partial.total_bytes || piece.offset() != partial.bytes.size() ||
      piece.data().size() > partial.total_bytes - partial.bytes.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("got ", piece.data().size(), " bytes at offset ", piece.offset(),
                     " of an Open of ", piece.total_bytes(), "; expected those from offset ",
                     partial.bytes.size(), " of ", partial.total_bytes));
  }
  // This piece is counted already, in its message.
  const auto to_come =
      static_cast<int64_t>(piece.total_bytes() - piece.offset() - piece.data().size());
  if (scheduler_.statistics().queued_bytes + to_come > room + kEnvelopeBytes) {
    return absl::ResourceExhaustedError(
        "the server has no room now for so large an Open; open the stream on another replica, or "
        "here after a pause");
  }
  // The rest of it, and then its parsed form and the stream's state.
  const auto needed = static_cast<int64_t>(3 * partial.total_bytes - partial.bytes.size());
  MemoryBudget& budget = *scheduler_.memory();
  budget.Measure();
  if (needed > budget.Room(MemoryLevel::kNewStreams)) {
    return budget.Refuse(Work::kStream,
                         "an Open of " + SizeText(static_cast<int64_t>(partial.total_bytes)),
                         "open the stream on another replica, or here after a pause");
  }
  return absl::OkStatus();
}

absl::StatusOr<PartialOpens::Whole> PartialOpens::Add(uint64_t stream, const v1::OpenPiece& piece) {
  Partial& partial = partials_[stream];
  if (partial.open == nullptr) {
    partial.open =
        std::make_unique<Message<v1::Open>>(bytes_, scheduler_.statistics().queued_bytes);
    partial.open->Charge(kPartialBytes);
    partial.total_bytes = piece.total_bytes();
  }
  if (absl::Status status = Check(partial, piece); !status.ok()) {
    Drop(stream);
    return status;
  }
  partial.open->Charge(std::ssize(piece.data()));
  partial.bytes.reserve(partial.total_bytes);
  partial.bytes += piece.data();
  if (partial.bytes.size() < partial.total_bytes) return nullptr;

  Partial finished = std::move(partial);
  Drop(stream);
  if (!(*finished.open)->ParseFromString(finished.bytes)) return Unreadable<v1::Open>();
  return std::move(finished.open);
}

}  // namespace runnel
