#include "server/store/redis_connection.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/time/time.h>
#include <hiredis/hiredis.h>

#include <cerrno>

#include "server/files/text_file.h"

namespace runnel {
namespace {

std::string TextOf(const redisReply& reply) {
  if (reply.type == REDIS_REPLY_INTEGER) return std::to_string(reply.integer);
  return reply.str != nullptr ? std::string(reply.str, reply.len) : "";
}

}  // namespace

RedisConnection::RedisConnection(StoreOptions options)
    : options_(std::move(options)), context_(nullptr, redisFree) {}

std::string RedisConnection::name() const {
  return absl::StrCat(options_.redis->host, ":", options_.redis->port);
}

absl::Status RedisConnection::Open() {
  if (context_) return absl::OkStatus();
  const timeval timeout = absl::ToTimeval(absl::FromChrono(options_.timeout));
  const RedisAddress& address = *options_.redis;
  context_.reset(redisConnectWithTimeout(address.host.c_str(), address.port, timeout));
  if (context_->err != 0 || redisSetTimeout(context_.get(), timeout) != REDIS_OK) return Break();
  absl::Status status = LogIn();
  if (!status.ok()) context_.reset();
  return status;
}

absl::Status RedisConnection::LogIn() {
  const RedisAddress& address = *options_.redis;
  std::string password = address.password;
  if (!options_.password_file.empty()) {
    const absl::StatusOr<std::string> text = ReadTextFile(options_.password_file);
    if (!text.ok()) return absl::FailedPreconditionError(text.status().message());
    password = std::string(absl::StripAsciiWhitespace(*text));
  }
  std::vector<RedisCommand> commands;
  if (!address.user.empty()) {
    commands.push_back({"AUTH", address.user, password});
  } else if (!password.empty()) {
    commands.push_back({"AUTH", password});
  }
  // This also shows whether a password is needed.
  commands.push_back({"SELECT", std::to_string(address.database)});
  for (const RedisReply& reply : Run(commands)) {
    if (reply.ok()) continue;
    if (!context_) return reply.status();
    // An error may quote its command, so only its first word is safe to repeat.
    const std::string message(reply.status().message());
    return absl::FailedPreconditionError(
        absl::StrCat("Redis refused the user, the password or the database (",
                     message.substr(0, message.find(' ')), ")"));
  }
  return absl::OkStatus();
}

std::vector<RedisReply> RedisConnection::Run(const std::vector<RedisCommand>& commands) {
  for (const RedisCommand& command : commands) {
    std::vector<const char*> words;
    std::vector<size_t> sizes;
    for (const std::string& word : command) {
      words.push_back(word.data());
      sizes.push_back(word.size());
    }
    redisAppendCommandArgv(context_.get(), static_cast<int>(words.size()), words.data(),
                           sizes.data());
  }
  std::vector<RedisReply> replies;
  while (replies.size() < commands.size()) {
    replies.push_back(context_ ? ReadReply() : replies.back());
  }
  return replies;
}

RedisReply RedisConnection::ReadReply() {
  void* untyped = nullptr;
  if (redisGetReply(context_.get(), &untyped) != REDIS_OK) return Break();
  const std::unique_ptr<redisReply, void (*)(void*)> reply(static_cast<redisReply*>(untyped),
                                                           freeReplyObject);
  if (reply->type == REDIS_REPLY_ERROR) return absl::UnavailableError(TextOf(*reply));
  if (reply->type != REDIS_REPLY_ARRAY) return std::vector{TextOf(*reply)};
  std::vector<std::string> items(reply->elements);
  for (size_t i = 0; i < items.size(); ++i) items[i] = TextOf(*reply->element[i]);
  return items;
}

absl::Status RedisConnection::Break() {
  const bool timed_out = context_->err == REDIS_ERR_IO && errno == EAGAIN;
  absl::Status status = absl::UnavailableError(timed_out ? "timed out" : context_->errstr);
  // A late reply would be taken for the next command's.
  context_.reset();
  return status;
}

}  // namespace runnel
