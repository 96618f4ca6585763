#include "server/store/redis_store.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include <array>

namespace runnel {

// DEL is the write that Redis takes even when it is full.
const std::string_view kStoreFunctions = R"(
local function store_id(new)
  local name = KEYS[#KEYS]
  local id = redis.call('GET', name)
  if not id then
    id = new
    redis.call('SET', name, id)
  end
  redis.call('DEL', name .. ':nothing')
  return id
end

local function swap(count)
  local names, arguments, expiry, sub = KEYS, ARGV, ARGV[1], string.sub
  local found = redis.call('MGET', unpack(names, 1, count))
  local overtaken, lasting, size = {}, {}, 0
  for i = 1, count do
    local replaces = arguments[2 * i]
    local stamp = found[i] and sub(found[i], 1, 8) or '\0\0\0\0\0\0\0\0'
    if stamp ~= replaces and not string.find(replaces, stamp, 1, true) then
      overtaken[#overtaken + 1] = i
    elseif expiry == '0' then
      lasting[size + 1], lasting[size + 2] = names[i], arguments[2 * i + 1]
      size = size + 2
    else
      redis.call('PSETEX', names[i], expiry, arguments[2 * i + 1])
    end
  end
  if size > 0 then redis.call('MSET', unpack(lasting)) end
  return overtaken
end
)";

namespace {

constexpr char kNamesInScan[] = "5000";

// As SCAN's patterns take it.
std::string Literally(std::string_view text) {
  std::string pattern;
  for (const char c : text) {
    if (std::string_view("*?[]\\").find(c) != std::string_view::npos) pattern += '\\';
    pattern += c;
  }
  return pattern;
}

RedisCommand OnNames(std::string_view verb, const TextList& names) {
  RedisCommand command = {verb};
  for (size_t i = 0; i < names.size(); ++i) command.Add(names[i]);
  return command;
}

absl::Status NotUnderstood() { return absl::InternalError("Redis gave a reply of the wrong form"); }

}  // namespace

absl::StatusOr<std::unique_ptr<RedisStore>> RedisStore::Connect(const StoreOptions& options) {
  RedisConnection connection(options);
  if (const absl::Status status = connection.Open(); absl::IsFailedPrecondition(status)) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot use the store at ", connection.name(), ": ", status.message()));
  }
  if (!connection.sees_policy()) {
    spdlog::warn(
        "Redis at {} does not show its maxmemory-policy in INFO; make sure that it is noeviction",
        connection.name());
  }
  return std::unique_ptr<RedisStore>(new RedisStore(options));
}

absl::StatusOr<std::vector<TextList>> RedisStore::Run(std::span<const RedisCommand> commands,
                                                      bool repeatable) {
  std::list<RedisConnection> mine;
  std::unique_lock lock(mutex_);
  if (idle_.empty()) idle_.emplace_back(options_);
  mine.splice(mine.end(), idle_, idle_.begin());
  lock.unlock();

  RedisConnection& connection = mine.front();
  std::vector<TextList> replies;
  absl::Status status;
  for (bool may_repeat = repeatable && connection.is_open();; may_repeat = false) {
    replies.clear();
    status = connection.Open();
    for (RedisReply& reply : status.ok() ? connection.Run(commands) : std::vector<RedisReply>()) {
      status.Update(reply.status());
      if (reply.ok()) replies.push_back(*std::move(reply));
    }
    if (!may_repeat || connection.is_open()) break;
  }
  lock.lock();
  idle_.splice(idle_.begin(), mine);
  lock.unlock();
  if (!status.ok()) return NoteFailure(status);
  return replies;
}

// The id comes second, so that records which a flush has just taken cannot pass under the old one.
absl::StatusOr<std::string> RedisStore::Read(const TextList& names, TextList& records) {
  static const std::string kScript = std::string(kStoreFunctions) + "return store_id(ARGV[1])";
  const std::array commands = {OnNames("MGET", names),
                               RedisCommand{"EVAL", kScript, "1", kStoreIdName, NewId()}};
  auto replies = Run(commands, /*repeatable=*/true);
  if (!replies.ok()) return replies.status();
  if (replies->front().size() != names.size() || replies->back().size() != 1) {
    return NotUnderstood();
  }
  records = std::move(replies->front());
  NoteId(replies->back()[0]);
  return std::string(replies->back()[0]);
}

absl::Status RedisStore::Swap(std::span<RecordSwap> swaps, std::chrono::milliseconds expiry) {
  static const std::string kScript = std::string(kStoreFunctions) + "return swap(#KEYS)";
  RedisCommand command = {"EVAL", kScript, std::to_string(swaps.size())};
  for (const RecordSwap& swap : swaps) command.Add(swap.name);
  command.Add(std::to_string(expiry.count()));
  for (RecordSwap& swap : swaps) {
    command.Add(swap.replaces);
    command.Add(swap.record);
    swap.outcome = absl::OkStatus();
  }
  const auto replies = Run({&command, 1}, /*repeatable=*/false);
  if (!replies.ok()) return replies.status();
  const TextList& overtaken = replies->front();
  for (size_t i = 0; i < overtaken.size(); ++i) {
    size_t place = 0;
    if (!absl::SimpleAtoi(std::string(overtaken[i]), &place) || place - 1 >= swaps.size()) {
      return NotUnderstood();
    }
    swaps[place - 1].outcome = Overtaken();
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> RedisStore::Delete(const TextList& names) {
  const RedisCommand command = OnNames("DEL", names);
  const auto replies = Run({&command, 1}, /*repeatable=*/true);
  if (!replies.ok()) return replies.status();
  int64_t deleted = 0;
  const TextList& reply = replies->front();
  if (reply.size() != 1 || !absl::SimpleAtoi(std::string(reply[0]), &deleted)) {
    return NotUnderstood();
  }
  return deleted;
}

absl::StatusOr<NamePage> RedisStore::List(std::string_view prefix, const std::string& token) {
  const absl::StatusOr<uint64_t> cursor = ReadPageToken(token);
  if (!cursor.ok()) return cursor.status();
  const RedisCommand command = {
      "SCAN", std::to_string(*cursor), "MATCH", Literally(prefix) + "*", "COUNT", kNamesInScan};
  const auto replies = Run({&command, 1}, /*repeatable=*/true);
  if (!replies.ok()) return replies.status();
  const TextList& reply = replies->front();
  if (reply.size() == 0) return NotUnderstood();
  NamePage page{.next_token = std::string(reply[0] == "0" ? "" : reply[0])};
  for (size_t i = 1; i < reply.size(); ++i) page.names.emplace_back(reply[i]);
  return page;
}

std::string RedisStore::NewId() const {
  return absl::StrCat(process_id_, ".", Clock::now().time_since_epoch().count());
}

void RedisStore::NoteId(std::string_view id) {
  const std::lock_guard lock(mutex_);
  if (ids_.contains(id)) return;
  ids_.emplace(id);
  if (ids_.size() == 1) return;
  ++losses_;
  emptied_ = Clock::now();
  spdlog::error(
      "Redis at {} has lost the state of keys and sequences: it was flushed, or restarted or "
      "replaced without its data",
      name_);
}

absl::Status RedisStore::NoteFailure(const absl::Status& error) {
  ++failures_;
  if (absl::StrContains(error.message(), "OOM command")) {
    return absl::ResourceExhaustedError(
        "the shared store is full: Redis has reached its maxmemory. Raise that, or delete keys");
  }
  return absl::UnavailableError(
      absl::StrCat("the shared store is unavailable (", error.message(), ")"));
}

void RedisStore::NoteHealth(const absl::Status& health) {
  if (healthy_.exchange(health.ok()) == health.ok()) return;
  if (health.ok()) {
    spdlog::info("Redis at {} answers again", name_);
  } else {
    spdlog::error("Redis at {} is unavailable: {}", name_, std::string(health.message()));
  }
}

}  // namespace runnel
