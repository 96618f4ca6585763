#include "server/store/sequence_store.h"

#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <random>

#include "server/access/digest.h"

namespace runnel {
namespace {

using std::chrono::milliseconds;
using namespace std::chrono_literals;

// A replica counts as alive while it renews its lease.
constexpr milliseconds kLease = 2s;
constexpr milliseconds kBeat = 500ms;
constexpr milliseconds kReadAgain = 50ms;
constexpr milliseconds kWriteAgain = 250ms;
// How long the store remembers that a sequence is held, and that one has expired.
constexpr milliseconds kHeldLifetime = 24h;
constexpr milliseconds kExpiredLifetime = 1h;

// In the order of Phase.
constexpr std::array<std::string_view, 7> kPhaseNames = {"stored", "abandoned", "held",   "ended",
                                                         "lost",   "expired",   "unknown"};

// Both scripts take the record's key, and that of a mark which outlasts the record.
constexpr char kReadScript[] = R"(
local record = redis.call('HMGET', KEYS[1],
  'phase', 'version', 'checkpoint', 'requests', 'answer', 'replica')
if not record[1] then
  record[1] = redis.call('EXISTS', KEYS[2]) == 1 and 'expired' or 'unknown'
elseif record[1] == 'held' and redis.call('EXISTS', record[6]) == 0 then
  record[1] = 'lost'
end
return record)";
constexpr size_t kReadFields = 6;

// Finding the new version already there means that an earlier try got through.
constexpr char kWriteScript[] = R"(
local replaces, or_replaces, phase, version, checkpoint, requests, answer, replica, lifetime,
  mark_lifetime = unpack(ARGV)
local found = redis.call('HGET', KEYS[1], 'version') or ''
if found == version then return 1 end
if found ~= replaces and found ~= or_replaces then return 0 end
redis.call('HSET', KEYS[1], 'phase', phase, 'version', version, 'checkpoint', checkpoint,
  'requests', requests, 'answer', answer, 'replica', replica)
redis.call('PEXPIRE', KEYS[1], lifetime)
if phase == 'ended' then
  redis.call('DEL', KEYS[2])
else
  redis.call('SET', KEYS[2], '', 'PX', mark_lifetime)
end
return 1)";

RedisCommand Script(const char* script, const std::string& key) {
  const std::string record = "runnel:sequence:" + SecureDigest(key);
  return {"EVAL", script, "2", record, record + ":seen"};
}

absl::StatusOr<SequenceRecord> RecordOf(RedisReply reply) {
  if (!reply.ok()) return reply.status();
  std::vector<std::string>& fields = *reply;
  fields.resize(kReadFields);
  const auto* const phase = std::ranges::find(kPhaseNames, fields[0]);
  if (phase == kPhaseNames.end()) return absl::DataLossError("the stored sequence is damaged");
  return SequenceRecord{static_cast<Phase>(phase - kPhaseNames.begin()), std::move(fields[1]),
                        std::move(fields[2]), std::move(fields[3]), std::move(fields[4])};
}

absl::Status OutcomeOf(const RedisReply& reply) {
  if (!reply.ok() || *reply == std::vector<std::string>{"1"}) return reply.status();
  return absl::AbortedError(
      "another request advanced the sequence first, so this one was not applied");
}

std::string RandomName() {
  std::random_device random;
  std::string name;
  for (int i = 0; i < 4; ++i) absl::StrAppend(&name, absl::Hex(random(), absl::kZeroPad8));
  return name;
}

std::string LeaseKey(const std::string& replica) { return "runnel:replica:" + replica; }

}  // namespace

absl::StatusOr<std::unique_ptr<SequenceStore>> SequenceStore::Connect(const StoreOptions& options) {
  RedisConnection connection(options);
  if (const absl::Status status = connection.Open(); absl::IsFailedPrecondition(status)) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot use the store at ", connection.name(), ": ", status.message()));
  }
  spdlog::info("sequences are shared through Redis at {}", connection.name());
  return std::unique_ptr<SequenceStore>(new SequenceStore(std::move(connection), options.expiry));
}

SequenceStore::SequenceStore(RedisConnection connection, milliseconds expiry)
    : expiry_(expiry), replica_(RandomName()), queue_(std::move(connection)) {
  Beat({});
}

std::string SequenceStore::NewVersion() { return absl::StrCat(replica_, ".", ++versions_); }

void SequenceStore::Beat(Clock::duration delay) {
  queue_.Send(
      [this] {
        return RedisCommand{"SET", LeaseKey(replica_), "", "PX", std::to_string(kLease.count())};
      },
      [this](const RedisReply&, bool) { Beat(kBeat); }, delay);
}

void SequenceStore::Read(const std::string& key, ReadCallback done) {
  TryRead(key, std::move(done), Clock::now() + kLease + kBeat, {});
}

void SequenceStore::TryRead(std::string key, ReadCallback done, Clock::time_point until,
                            Clock::duration delay) {
  auto make = [key] { return Script(kReadScript, key); };
  auto on_reply = [this, key = std::move(key), done = std::move(done), until](RedisReply reply,
                                                                              bool) {
    absl::StatusOr<SequenceRecord> record = RecordOf(std::move(reply));
    if (record.ok() && record->phase == Phase::kHeld && Clock::now() < until) {
      TryRead(key, done, until, kReadAgain);
    } else {
      done(std::move(record));
    }
  };
  queue_.Send(std::move(make), std::move(on_reply), delay);
}

void SequenceStore::Write(StoreWrite write, WriteCallback done) {
  {
    const std::lock_guard lock(mutex_);
    ++unfinished_writes_;
  }
  TryWrite(std::make_shared<StoreWrite>(std::move(write)), std::move(done), Clock::now() + expiry_,
           {});
}

void SequenceStore::TryWrite(const std::shared_ptr<StoreWrite>& write, WriteCallback done,
                             Clock::time_point until, Clock::duration delay) {
  auto on_reply = [this, write, done = std::move(done), until](const RedisReply& reply, bool sent) {
    if (done) done(OutcomeOf(reply));
    if (!reply.ok() && write->insist && Clock::now() < until) {
      // If that try got through, others may have gone on from it. Should Redis then lose their
      // record, writing into the gap would bring back an older state.
      if (sent && write->or_replaces.empty()) write->or_replaces = write->replaces;
      TryWrite(write, nullptr, until, kWriteAgain);
      return;
    }
    const std::lock_guard lock(mutex_);
    if (--unfinished_writes_ == 0) written_.notify_all();
  };
  queue_.Send([this, write] { return WriteCommand(*write); }, std::move(on_reply), delay);
}

RedisCommand SequenceStore::WriteCommand(const StoreWrite& write) const {
  const SequenceRecord& record = write.record;
  const milliseconds lifetime = record.phase == Phase::kHeld ? kHeldLifetime : expiry_;
  RedisCommand command = Script(kWriteScript, write.key);
  command.insert(
      command.end(),
      {write.replaces, write.or_replaces,
       std::string(kPhaseNames.at(static_cast<size_t>(record.phase))), record.version,
       record.checkpoint, record.recent_requests, record.last_answer, LeaseKey(replica_),
       std::to_string(lifetime.count()), std::to_string((lifetime + kExpiredLifetime).count())});
  return command;
}

int64_t SequenceStore::Flush(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  written_.wait_until(lock, deadline, [this] { return unfinished_writes_ == 0; });
  return unfinished_writes_;
}

}  // namespace runnel
