#include "server/store/sequence_record.h"

#include "pipeline/bytes.h"

namespace runnel {
namespace {

constexpr uint8_t kSequenceFormat = 1;

}  // namespace

std::string WriteSequenceRecord(const SequenceRecord& record, std::string_view writer,
                                uint64_t writes) {
  std::string out(kNoStamp);
  Append(out, kSequenceFormat);
  Append(out, record.phase);
  AppendCounted(out, writer);
  Append(out, writes);
  for (const std::string* text :
       {&record.checkpoint, &record.origin, &record.recent_requests, &record.last_answer}) {
    AppendCounted(out, *text);
  }
  Stamp(out, 0);
  return out;
}

SequenceRecord ReadSequenceRecord(std::string_view bytes) {
  ByteReader reader(BodyOf(bytes).value_or(""));
  const auto format = reader.Read<uint8_t>();
  SequenceRecord record{.phase = reader.Read<Phase>(),
                        .stamp = std::string(StampOf(bytes)),
                        .writer = std::string(reader.Counted())};
  reader.Read<uint64_t>();
  for (std::string* text :
       {&record.checkpoint, &record.origin, &record.recent_requests, &record.last_answer}) {
    *text = reader.Counted();
  }
  if (format == kSequenceFormat && reader.finished() && record.phase <= Phase::kEnded)
    return record;
  return {.phase = Phase::kDamaged, .stamp = record.stamp};
}

}  // namespace runnel
