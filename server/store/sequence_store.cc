#include "server/store/sequence_store.h"

#include <utility>

#include "server/access/digest.h"

namespace runnel {
namespace {

using std::chrono::milliseconds;
using namespace std::chrono_literals;

// A replica counts as alive while it renews its lease.
constexpr milliseconds kLease = 2s;
constexpr milliseconds kBeat = 500ms;
// By then, a replica that is alive has acted on what Redis had for it.
constexpr milliseconds kTimeToHear = 2 * kBeat;
constexpr milliseconds kReadAgain = 50ms;
constexpr milliseconds kWriteAgain = 250ms;
// How long the store remembers that a sequence is held, and that one has expired.
constexpr milliseconds kHeldLifetime = 24h;
constexpr milliseconds kExpiredLifetime = 1h;
constexpr size_t kKeyDigestBytes = 2 * size_t{SHA256_DIGEST_LENGTH};
constexpr std::string_view kLeasePrefix = "runnel:replica:";

// A lease's value is the digests of the sequences that others have taken since the last beat.
constexpr char kBeatScript[] = R"(
local id = store_id(ARGV[2])
local taken = redis.call('GET', KEYS[1])
redis.call('SET', KEYS[1], '', 'PX', ARGV[1])
return {id, taken and 'kept' or 'lapsed', taken})";

// The next two take the record's name, and that of a mark which outlasts the record. Release 0.1.0
// wrote a hash there, whose stamp is made from its version.
constexpr char kReadScript[] = R"(
local id = store_id(ARGV[1])
local record = redis.pcall('GET', KEYS[1])
if type(record) == 'string' then return {id, 'record', record} end
if not record then
  local left = redis.call('PTTL', KEYS[2])
  return {id, left < 0 and 'unknown' or left > tonumber(ARGV[2]) and 'removed' or 'expired'}
end
local hash = redis.call('HMGET', KEYS[1],
  'phase', 'version', 'replica', 'checkpoint', 'requests', 'answer')
hash[2] = string.sub(redis.sha1hex(hash[2]), 1, 8)
return {id, hash})";

constexpr char kWriteScript[] = R"(
local version = redis.pcall('HGET', KEYS[1], 'version')
if type(version) == 'string' then
  if not string.find(ARGV[2], string.sub(redis.sha1hex(version), 1, 8), 1, true) then return 0 end
  redis.call('DEL', KEYS[1])
  ARGV[2] = string.rep('\0', 8)
end
if #swap(1) > 0 then return 0 end
local mark_lifetime, digest = ARGV[4], ARGV[5]
if mark_lifetime == '0' then
  redis.call('DEL', KEYS[2])
else
  redis.call('SET', KEYS[2], '', 'PX', mark_lifetime)
end
if KEYS[3] and redis.call('EXISTS', KEYS[3]) == 1 then redis.call('APPEND', KEYS[3], digest) end
return 1)";

RedisCommand Script(const char* script, std::initializer_list<std::string_view> names) {
  RedisCommand command = {"EVAL", std::string(kStoreFunctions) + script,
                          std::to_string(names.size())};
  for (const std::string_view name : names) command.Add(name);
  return command;
}

std::string RecordName(const std::string& key) { return "runnel:sequence:" + SecureDigest(key); }
std::string LeaseName(const std::string& replica) { return std::string(kLeasePrefix) + replica; }

// From the read script's reply: the id, and then the fields.
SequenceRecord ReleasedRecord(const TextList& fields) {
  if (fields.size() != 7) return {.phase = Phase::kDamaged};
  const std::string_view phase = fields[1];
  const std::string_view lease = fields[3];
  return {.phase = phase == "held"    ? Phase::kHeld
                   : phase == "ended" ? Phase::kEnded
                                      : Phase::kStored,
          .stamp = std::string(fields[2]),
          .writer = std::string(lease.substr(std::min(lease.size(), kLeasePrefix.size()))),
          .checkpoint = std::string(fields[4]),
          .recent_requests = std::string(fields[5]),
          .last_answer = std::string(fields[6])};
}

absl::Status OutcomeOf(const RedisReply& reply) {
  return !reply.ok() || (*reply)[0] == "1" ? reply.status() : Overtaken();
}

}  // namespace

SequenceStore::SequenceStore(RedisStore& store) : store_(store), queue_(store) { Beat({}); }

std::string SequenceStore::Encode(const SequenceRecord& record) {
  return WriteSequenceRecord(record, replica_, ++writes_);
}

void SequenceStore::Beat(Clock::duration delay) {
  auto make = [this] {
    RedisCommand command = Script(kBeatScript, {LeaseName(replica_), kStoreIdName});
    command.Add(std::to_string(kLease.count()));
    command.Add(store_.NewId());
    return command;
  };
  auto on_reply = [this](const RedisReply& reply, bool) {
    Beat(kBeat);
    const bool in_doubt = std::exchange(holds_in_doubt_, !reply.ok());
    if (!reply.ok()) return;
    store_.NoteId((*reply)[0]);
    RenewHolds(in_doubt || (*reply)[1] == "lapsed" ? std::nullopt : std::optional((*reply)[2]));
  };
  queue_.Send(std::move(make), std::move(on_reply), delay);
}

std::shared_ptr<const std::atomic<bool>> SequenceStore::KeepHold(const StoreWrite& hold) {
  const auto kept = std::make_shared<Hold>();
  kept->write = {.key = hold.key, .phase = Phase::kHeld, .record = hold.record, .fills_gap = true};
  const std::lock_guard lock(mutex_);
  holds_[SecureDigest(hold.key)] = kept;
  return {kept, &kept->overtaken};
}

void SequenceStore::EndHold(const std::string& key) {
  const std::string digest = SecureDigest(key);
  const std::lock_guard lock(mutex_);
  holds_.erase(digest);
}

// Under the lock, so that no renewal is queued behind the write that ends its hold.
void SequenceStore::RenewHolds(std::optional<std::string_view> digests) {
  const auto renew = [this](const std::shared_ptr<Hold>& hold) {
    if (hold->overtaken) return;
    queue_.Send([this, hold] { return WriteCommand(hold->write); },
                [this, hold](const RedisReply& reply, bool) {
                  if (absl::IsAborted(OutcomeOf(reply))) hold->overtaken = true;
                  if (!reply.ok()) holds_in_doubt_ = true;
                });
  };
  const std::lock_guard lock(mutex_);
  if (!digests) {
    for (const auto& [digest, hold] : holds_) renew(hold);
    return;
  }
  for (size_t start = 0; start < digests->size(); start += kKeyDigestBytes) {
    const auto hold = holds_.find(digests->substr(start, kKeyDigestBytes));
    if (hold != holds_.end()) renew(hold->second);
  }
}

void SequenceStore::Read(const std::string& key, bool patient, ReadCallback done) {
  TryRead(key, std::move(done), Clock::now() + (patient ? kLease + kBeat : kBeat), {});
}

absl::StatusOr<SequenceRecord> SequenceStore::RecordOf(const RedisReply& reply) {
  if (!reply.ok()) return reply.status();
  store_.NoteId((*reply)[0]);
  const std::string_view kind = (*reply)[1];
  if (kind == "record") return ReadSequenceRecord((*reply)[2]);
  if (kind == "unknown") return SequenceRecord{.phase = Phase::kUnknown};
  if (kind == "expired") return SequenceRecord{.phase = Phase::kExpired};
  if (kind != "removed") return ReleasedRecord(*reply);
  store_.NoteLoss();
  return SequenceRecord{.phase = Phase::kRemoved};
}

void SequenceStore::TryRead(std::string key, ReadCallback done, Clock::time_point until,
                            Clock::duration delay) {
  auto make = [this, name = RecordName(key)] {
    RedisCommand command = Script(kReadScript, {name, name + ":seen", kStoreIdName});
    command.Add(store_.NewId());
    // The record and its mark were not given their times at quite the same moment.
    command.Add(std::to_string((kExpiredLifetime + 1s).count()));
    return command;
  };
  auto on_reply = [this, key = std::move(key), done = std::move(done), until](
                      const RedisReply& reply, bool) {
    absl::StatusOr<SequenceRecord> record = RecordOf(reply);
    // Replicas may be about to put their holds back.
    if (record.ok() && record->phase == Phase::kUnknown && EmptiedWithin(kTimeToHear)) {
      return TryRead(key, done, until + kReadAgain, kReadAgain);
    }
    if (!record.ok() || record->phase != Phase::kHeld) return done(std::move(record));
    auto ask = [lease = LeaseName(record->writer)] { return RedisCommand{"EXISTS", lease}; };
    queue_.Send(std::move(ask), [this, key, done, until, held = *std::move(record)](
                                    const RedisReply& alive, bool) mutable {
      if (!alive.ok()) return done(alive.status());
      // A replica that stores its sequences and leaves has a lease for a while yet.
      if ((*alive)[0] == "0") held.phase = Phase::kLost;
      if (held.phase == Phase::kLost || Clock::now() >= until) return done(std::move(held));
      TryRead(key, done, until, kReadAgain);
    });
  };
  queue_.Send(std::move(make), std::move(on_reply), delay);
}

void SequenceStore::Write(StoreWrite write, WriteCallback done) {
  {
    const std::lock_guard lock(mutex_);
    ++unfinished_writes_;
  }
  if (!write.holder.empty()) {
    done = [this, done = std::move(done)](const absl::Status& status) {
      queue_.Send(
          [] {
            return RedisCommand{"EXISTS", kStoreIdName};
          },
          [done, status](const RedisReply&, bool) { done(status); },
          status.ok() ? kTimeToHear : 0ms);
    };
  }
  const Clock::time_point until = Clock::now() + std::max(expiry(), write.idle_time);
  TryWrite(std::make_shared<StoreWrite>(std::move(write)), std::move(done), until, {});
}

void SequenceStore::TryWrite(const std::shared_ptr<StoreWrite>& write, WriteCallback done,
                             Clock::time_point until, Clock::duration delay) {
  auto on_reply = [this, write, done = std::move(done), until](const RedisReply& reply, bool sent) {
    if (done) done(OutcomeOf(reply));
    if (!reply.ok() && write->insist && Clock::now() < until) {
      // If that try got through, others may have gone on from it. Should Redis then lose their
      // record, writing into the gap would bring back an older state.
      if (sent) write->fills_gap = false;
      TryWrite(write, nullptr, until, kWriteAgain);
      return;
    }
    const std::lock_guard lock(mutex_);
    if (--unfinished_writes_ == 0) written_.notify_all();
  };
  queue_.Send([this, write] { return WriteCommand(*write); }, std::move(on_reply), delay);
}

RedisCommand SequenceStore::WriteCommand(const StoreWrite& write) const {
  const std::string name = RecordName(write.key);
  const std::string mark = name + ":seen";
  RedisCommand command = write.holder.empty()
                             ? Script(kWriteScript, {name, mark})
                             : Script(kWriteScript, {name, mark, LeaseName(write.holder)});
  const milliseconds lifetime = write.phase == Phase::kHeld ? kHeldLifetime : write.idle_time;
  command.Add(std::to_string(lifetime.count()));
  // Finding its own stamp means that an earlier try got through.
  command.Add(write.replaces + std::string(StampOf(write.record)) +
              std::string(write.fills_gap ? kNoStamp : ""));
  command.Add(write.record);
  command.Add(write.phase == Phase::kEnded ? "0"
                                           : std::to_string((lifetime + kExpiredLifetime).count()));
  command.Add(name.substr(name.size() - kKeyDigestBytes));
  return command;
}

int64_t SequenceStore::Flush(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  written_.wait_until(lock, deadline, [this] { return unfinished_writes_ == 0; });
  return unfinished_writes_;
}

}  // namespace runnel
