#include "server/store/redis_store.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include <algorithm>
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
  local names, arguments, expiry, call = KEYS, ARGV, ARGV[1], redis.call
  local overtaken, lasting, size = {}, {}, 0
  for i = 1, count do
    local replaces = arguments[2 * i]
    local stamp = call('GETRANGE', names[i], '0', '7')
    if stamp == '' then stamp = '\0\0\0\0\0\0\0\0' end
    if stamp ~= replaces and not string.find(replaces, stamp, 1, true) then
      overtaken[#overtaken + 1] = i
    elseif expiry == '0' then
      lasting[size + 1], lasting[size + 2] = names[i], arguments[2 * i + 1]
      size = size + 2
    else
      call('PSETEX', names[i], expiry, arguments[2 * i + 1])
    end
  end
  if size > 0 then call('MSET', unpack(lasting)) end
  return overtaken
end
)";

namespace {

// Redis spends half as much on a record in short scripts as in long ones, which leave its caches.
// They still share a round trip.
constexpr size_t kSwapsInScript = 48;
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

RedisCommand SwapCommand(std::span<const RecordSwap> swaps, std::chrono::milliseconds expiry) {
  static const std::string kScript = std::string(kStoreFunctions) + "return swap(#KEYS)";
  RedisCommand command = {"EVAL", kScript, std::to_string(swaps.size())};
  for (const RecordSwap& swap : swaps) command.Add(swap.name);
  command.Add(std::to_string(expiry.count()));
  for (const RecordSwap& swap : swaps) {
    command.Add(swap.replaces);
    command.Add(swap.record);
  }
  return command;
}

void SetOutcomes(const RedisReply& overtaken, std::span<RecordSwap> swaps) {
  for (RecordSwap& swap : swaps) swap.outcome = overtaken.status();
  for (size_t i = 0; overtaken.ok() && i < overtaken->size(); ++i) {
    size_t place = 0;
    if (!absl::SimpleAtoi(std::string((*overtaken)[i]), &place) || place - 1 >= swaps.size()) {
      for (RecordSwap& swap : swaps) swap.outcome = NotUnderstood();
      return;
    }
    swaps[place - 1].outcome = Overtaken();
  }
}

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

std::vector<RedisReply> RedisStore::Run(std::span<const RedisCommand> commands, bool repeatable) {
  std::list<RedisConnection> mine;
  std::unique_lock lock(mutex_);
  if (idle_.empty()) idle_.emplace_back(options_);
  mine.splice(mine.end(), idle_, idle_.begin());
  lock.unlock();

  RedisConnection& connection = mine.front();
  std::vector<RedisReply> replies;
  for (bool may_repeat = repeatable && connection.is_open();; may_repeat = false) {
    const absl::Status opened = connection.Open();
    replies =
        opened.ok() ? connection.Run(commands) : std::vector<RedisReply>(commands.size(), opened);
    if (!may_repeat || connection.is_open()) break;
  }
  lock.lock();
  idle_.splice(idle_.begin(), mine);
  lock.unlock();
  for (RedisReply& reply : replies) {
    if (!reply.ok()) reply = NoteFailure(reply.status());
  }
  return replies;
}

// The id comes second, so that records which a flush has just taken cannot pass under the old one.
absl::StatusOr<std::string> RedisStore::Read(const TextList& names, TextList& records) {
  static const std::string kScript = std::string(kStoreFunctions) + "return store_id(ARGV[1])";
  const std::array commands = {OnNames("MGET", names),
                               RedisCommand{"EVAL", kScript, "1", kStoreIdName, NewId()}};
  std::vector<RedisReply> replies = Run(commands, /*repeatable=*/true);
  RedisReply& found = replies.front();
  const RedisReply& id = replies.back();
  if (!found.ok()) return found.status();
  if (!id.ok()) return id.status();
  if (found->size() != names.size() || id->size() != 1) return NotUnderstood();
  records = *std::move(found);
  NoteId((*id)[0]);
  return std::string((*id)[0]);
}

absl::Status RedisStore::Swap(std::span<RecordSwap> swaps, std::chrono::milliseconds expiry) {
  const auto part = [&](size_t index) {
    const std::span<RecordSwap> rest = swaps.subspan(index * kSwapsInScript);
    return rest.first(std::min(rest.size(), kSwapsInScript));
  };
  std::vector<RedisCommand> commands;
  while (commands.size() * kSwapsInScript < swaps.size()) {
    commands.push_back(SwapCommand(part(commands.size()), expiry));
  }
  const std::vector<RedisReply> replies = Run(commands, /*repeatable=*/false);
  for (size_t i = 0; i < replies.size(); ++i) SetOutcomes(replies[i], part(i));
  const bool all_alike = std::ranges::all_of(
      replies, [&](const RedisReply& reply) { return reply.status() == replies.front().status(); });
  return all_alike && !replies.empty() ? replies.front().status() : absl::OkStatus();
}

absl::StatusOr<int64_t> RedisStore::Delete(const TextList& names) {
  const RedisCommand command = OnNames("DEL", names);
  const RedisReply reply = Run({&command, 1}, /*repeatable=*/true).front();
  if (!reply.ok()) return reply.status();
  int64_t deleted = 0;
  if (reply->size() != 1 || !absl::SimpleAtoi(std::string((*reply)[0]), &deleted)) {
    return NotUnderstood();
  }
  return deleted;
}

absl::StatusOr<NamePage> RedisStore::List(std::string_view prefix, const std::string& token) {
  const absl::StatusOr<uint64_t> cursor = ReadPageToken(token);
  if (!cursor.ok()) return cursor.status();
  const RedisCommand command = {
      "SCAN", std::to_string(*cursor), "MATCH", Literally(prefix) + "*", "COUNT", kNamesInScan};
  const std::vector<RedisReply> replies = Run({&command, 1}, /*repeatable=*/true);
  if (!replies.front().ok()) return replies.front().status();
  const TextList& reply = *replies.front();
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
