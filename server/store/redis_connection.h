// A blocking connection to a Redis that is fit to hold state.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pipeline/keys/text_list.h"
#include "server/clock.h"
#include "server/store/options.h"
#include "server/store/redis_tls.h"

struct redisContext;

namespace runnel {

// Words go as they are, never through a format or a parser.
using RedisCommand = TextList;
// A list's items, with those of lists within it, or any other reply as a list of one. A number is
// text, and nil is empty.
using RedisReply = absl::StatusOr<TextList>;

// For one thread at a time. No wait is longer than the options' timeout.
class RedisConnection {
 public:
  explicit RedisConnection(StoreOptions options);

  // Call before each Run. Connects and logs in, if need be, and checks once a second that Redis is
  // a primary that evicts nothing. FAILED_PRECONDITION means that our settings or its are wrong,
  // and UNAVAILABLE that it did not answer, or may be fit later.
  absl::Status Open();
  // Sends all the commands at once, and returns a reply for each. A command whose reply is
  // UNAVAILABLE may still run. Closes the connection if Redis has become a replica, since the
  // address may lead to the new primary by now.
  std::vector<RedisReply> Run(std::span<const RedisCommand> commands);

  bool is_open() const { return context_ != nullptr; }
  // False if this user may not ask Redis about itself.
  bool sees_policy() const { return sees_policy_; }
  // HOST:PORT
  std::string name() const;

 private:
  absl::Status Connect();
  absl::Status LogIn();
  absl::Status CheckFitness();
  absl::Status Send(const RedisCommand& command);
  absl::Status Receive(void*& reply);
  RedisReply ReadReply();
  absl::Status ContextError() const;
  void Close();

  const StoreOptions options_;
  std::unique_ptr<redisContext, void (*)(redisContext*)> context_;
  std::optional<RedisTls> tls_;
  Clock::time_point check_at_;
  bool sees_policy_ = true;
};

}  // namespace runnel
