#include "client/cpp/endpoint.h"

namespace runnel::client {
namespace {

constexpr auto kShunFor = std::chrono::seconds(20);
constexpr size_t kMaxLinks = 4;

}  // namespace

Clock::time_point Endpoint::Maintain(const ClientOptions& options, grpc::CompletionQueue& queue) {
  std::erase_if(links_, [this](const std::unique_ptr<Link>& link) {
    if (link->done()) last_error_ = link->status();
    return link->done();
  });
  if (!listed_) {
    for (const auto& link : links_) {
      if (link->sessions().empty()) link->Retire();
    }
  }
  if (!listed_ || connecting() || accepting() != nullptr) return Clock::time_point::max();

  if (!redial_at_) redial_at_ = Clock::now() + backoff_.Next();
  if (Clock::now() < *redial_at_) return *redial_at_;
  redial_at_.reset();
  auto link = std::make_unique<Link>(*this);
  if (absl::Status status = link->Start(options, queue); !status.ok()) {
    last_error_ = std::move(status);
    return Clock::now();
  }
  links_.push_back(std::move(link));
  return Clock::time_point::max();
}

void Endpoint::OnRefused(Link& link, const absl::Status& why) {
  const bool draining = absl::IsUnavailable(why);
  if (!draining) shun_until_ = Clock::now() + kShunFor;
  // Behind a load balancer, only a new connection can reach another server.
  if (draining || links_.size() < kMaxLinks) link.Retire();
}

Link* Endpoint::accepting() const {
  return !links_.empty() && links_.back()->accepting() ? links_.back().get() : nullptr;
}

double Endpoint::load() const {
  double load = tie_break_;
  for (const auto& link : links_) load += static_cast<double>(link->sessions().size());
  return load;
}

}  // namespace runnel::client
