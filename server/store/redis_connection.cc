#include "server/store/redis_connection.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/time/time.h>
#include <hiredis/hiredis.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "pipeline/settings/text_file.h"

namespace runnel {
namespace {

constexpr std::chrono::seconds kFitnessInterval{1};
constexpr size_t kLargestTlsRecord = 16 << 10;

// NOLINTNEXTLINE(misc-no-recursion): hiredis bounds the depth.
void AddItems(const redisReply& reply, TextList& items) {
  if (reply.type == REDIS_REPLY_ARRAY) {
    for (const redisReply* item : std::span(reply.element, reply.elements)) AddItems(*item, items);
  } else if (reply.type == REDIS_REPLY_INTEGER) {
    items.Add(std::to_string(reply.integer));
  } else {
    items.Add(reply.str != nullptr ? std::string_view(reply.str, reply.len) : "");
  }
}

// In a script's error, the word may come anywhere.
bool SaysDemoted(const RedisReply& reply) {
  return absl::StrContains(reply.status().message(), "READONLY") ||
         absl::StartsWith(reply.status().message(), "MASTERDOWN");
}

// Errors that any command may get, and that pass.
bool SaysNotNow(const absl::Status& error) {
  return std::ranges::any_of(
      std::array{"ERR max number of clients", "LOADING", "BUSY", "MASTERDOWN"},
      [&](const char* start) { return absl::StartsWith(error.message(), start); });
}

// An error may quote its command, so only its first word is safe to repeat.
absl::Status RedisRefused(const char* what, const absl::Status& error) {
  return absl::FailedPreconditionError(absl::StrCat(
      "Redis refused ", what, " (", error.message().substr(0, error.message().find(' ')), ")"));
}

std::string InfoField(std::string_view info, const std::string& name) {
  const size_t start = info.find("\n" + name + ":");
  if (start == std::string_view::npos) return "";
  info.remove_prefix(start + name.size() + 2);
  return std::string(info.substr(0, info.find_first_of("\r\n")));
}

}  // namespace

RedisConnection::RedisConnection(StoreOptions options)
    : options_(std::move(options)), context_(nullptr, redisFree) {}

std::string RedisConnection::name() const {
  return absl::StrCat(options_.redis->host, ":", options_.redis->port);
}

absl::Status RedisConnection::Open() {
  if (context_ && Clock::now() < check_at_) return absl::OkStatus();
  absl::Status status = context_ ? absl::OkStatus() : Connect();
  if (status.ok()) status = CheckFitness();
  if (!status.ok()) Close();
  check_at_ = Clock::now() + kFitnessInterval;
  return status;
}

absl::Status RedisConnection::Connect() {
  const RedisAddress& address = *options_.redis;
  const timeval timeout = absl::ToTimeval(absl::FromChrono(options_.timeout));
  context_.reset(redisConnectWithTimeout(address.host.c_str(), address.port, timeout));
  if (context_->err != 0 || redisSetTimeout(context_.get(), timeout) != REDIS_OK) {
    return ContextError();
  }
  if (address.tls) {
    absl::StatusOr<RedisTls> tls = RedisTls::Start(options_, context_->fd);
    if (!tls.ok()) return tls.status();
    tls_ = *std::move(tls);
  }
  return LogIn();
}

absl::Status RedisConnection::LogIn() {
  const RedisAddress& address = *options_.redis;
  std::string password = address.password;
  if (!options_.password_file.empty()) {
    const absl::StatusOr<std::string> text = ReadTextFile(options_.password_file);
    if (!text.ok()) return absl::FailedPreconditionError(text.status().message());
    password = std::string(absl::StripAsciiWhitespace(*text));
  }
  const auto ask = [this](const RedisCommand& command, const char* what) {
    absl::Status status = Run({&command, 1}).front().status();
    if (status.ok() || !context_ || SaysNotNow(status)) return status;
    const bool wants_login = absl::StartsWith(status.message(), "NOAUTH");
    return RedisRefused(wants_login ? "to go on with no password" : what, status);
  };
  absl::Status status;
  if (!address.user.empty()) {
    status = ask({"AUTH", address.user, password}, "the user or the password");
  } else if (!password.empty()) {
    status = ask({"AUTH", password}, "the password");
  }
  if (!status.ok() || address.database == 0) return status;
  return ask({"SELECT", std::to_string(address.database)}, "to SELECT the database");
}

// Managed services hide CONFIG, but not INFO.
absl::Status RedisConnection::CheckFitness() {
  const RedisCommand command = {"INFO"};
  const RedisReply reply = std::move(Run({&command, 1}).front());
  if (!reply.ok()) {
    const absl::Status& error = reply.status();
    if (!context_ || SaysNotNow(error)) return error;
    if (absl::StartsWith(error.message(), "NOAUTH") ||
        absl::StartsWith(error.message(), "DENIED")) {
      return RedisRefused("to go on with no password", error);
    }
  }
  const std::string_view info = reply.ok() && reply->size() == 1 ? (*reply)[0] : "";
  const std::string policy = InfoField(info, "maxmemory_policy");
  sees_policy_ = !policy.empty();
  if (sees_policy_ && policy != "noeviction") {
    return absl::FailedPreconditionError(absl::StrCat(
        "its maxmemory-policy is ", policy, ", which can evict state, and it has evicted ",
        InfoField(info, "evicted_keys"), " keys so far; set it to noeviction"));
  }
  if (InfoField(info, "role") == "slave") {
    return absl::UnavailableError("it is a read-only replica, and not the primary");
  }
  return absl::OkStatus();
}

std::vector<RedisReply> RedisConnection::Run(std::span<const RedisCommand> commands) {
  std::vector<RedisReply> replies;
  for (const RedisCommand& command : commands) {
    if (const absl::Status status = Send(command); !status.ok()) {
      Close();
      replies.resize(commands.size(), status);
      return replies;
    }
  }
  while (replies.size() < commands.size()) {
    replies.push_back(context_ ? ReadReply() : replies.back());
  }
  if (std::ranges::any_of(replies, SaysDemoted)) Close();
  return replies;
}

// Without TLS, hiredis keeps the command until a reply is asked for.
absl::Status RedisConnection::Send(const RedisCommand& command) {
  std::vector<const char*> words(command.size());
  std::vector<size_t> sizes(command.size());
  for (size_t i = 0; i < command.size(); ++i) {
    words[i] = command[i].data();
    sizes[i] = command[i].size();
  }
  const auto count = static_cast<int>(words.size());
  if (!tls_) {
    const int result = redisAppendCommandArgv(context_.get(), count, words.data(), sizes.data());
    return result == REDIS_OK ? absl::OkStatus() : ContextError();
  }
  char* text = nullptr;
  const int64_t size = redisFormatCommandArgv(&text, count, words.data(), sizes.data());
  if (size < 0) return absl::UnavailableError("the command is too large");
  const std::unique_ptr<char, void (*)(char*)> owned(text, redisFreeCommand);
  return tls_->Write({text, static_cast<size_t>(size)});
}

absl::Status RedisConnection::Receive(void*& reply) {
  if (!tls_) {
    return redisGetReply(context_.get(), &reply) == REDIS_OK ? absl::OkStatus() : ContextError();
  }
  std::array<char, kLargestTlsRecord> buffer;
  while (redisGetReplyFromReader(context_.get(), &reply) == REDIS_OK) {
    if (reply != nullptr) return absl::OkStatus();
    const absl::StatusOr<std::span<char>> read = tls_->Read(buffer);
    if (!read.ok()) return read.status();
    redisReaderFeed(context_->reader, read->data(), read->size());
  }
  return ContextError();
}

RedisReply RedisConnection::ReadReply() {
  void* untyped = nullptr;
  if (absl::Status status = Receive(untyped); !status.ok()) {
    // A late reply would be taken for the next command's.
    Close();
    return status;
  }
  const std::unique_ptr<redisReply, void (*)(void*)> reply(static_cast<redisReply*>(untyped),
                                                           freeReplyObject);
  if (reply->type == REDIS_REPLY_ERROR) {
    return absl::UnavailableError(std::string(reply->str, reply->len));
  }
  TextList items;
  AddItems(*reply, items);
  return items;
}

absl::Status RedisConnection::ContextError() const {
  const bool timed_out = context_->err == REDIS_ERR_IO && errno == EAGAIN;
  return absl::UnavailableError(timed_out ? "timed out" : context_->errstr);
}

void RedisConnection::Close() {
  tls_.reset();
  context_.reset();
}

}  // namespace runnel
