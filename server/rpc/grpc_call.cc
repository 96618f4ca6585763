#include "server/rpc/grpc_call.h"

#include <grpc/grpc.h>
#include <grpc/grpc_security_constants.h>
#include <grpcpp/security/auth_context.h>

#include "server/rpc/sockets.h"

namespace runnel {

std::string_view GrpcPeer::Header(std::string_view name) const {
  const auto header = context_.client_metadata().find({name.data(), name.size()});
  if (header == context_.client_metadata().end()) return {};
  return {header->second.data(), header->second.size()};
}

std::vector<std::string> GrpcPeer::CertificateNames() const {
  std::vector<std::string> names;
  const auto properties = context_.auth_context();
  for (const char* property : {GRPC_X509_SUBJECT_PROPERTY_NAME, GRPC_X509_SAN_PROPERTY_NAME}) {
    for (const grpc::string_ref& name : properties->FindPropertyValues(property)) {
      names.emplace_back(name.data(), name.size());
    }
  }
  return names;
}

void* GrpcCall::Operation::Tag(Call& call) {
  call_ = call.shared_from_this();
  return static_cast<Completion*>(this);
}

void GrpcCall::Operation::Complete(bool ok) {
  const std::shared_ptr<Call> call = std::move(call_);
  handler_(ok);
  RunAfterUnlock();
}

void* GrpcCall::Expect(std::function<void()> accept_next) {
  accept_next_ = std::move(accept_next);
  context_.AsyncNotifyWhenDone(done_operation_.Tag(*this));
  return accept_operation_.Tag(*this);
}

void GrpcCall::Accepted(bool ok) {
  // The server is shutting down. gRPC never returns the done tag of a call that did not start.
  if (!ok) return done_operation_.Abandon();
  std::exchange(accept_next_, nullptr)();

  const auto lock = Lock();
  // Another worker may have seen the call end first.
  if (!done()) OnAccept(Admit());
}

int GrpcCall::peer_port() const { return PeerPort(context_.peer()); }

void GrpcCall::Abort(const absl::Status& why) {
  // Finish would wait behind the writes, and TryCancel can give no reason.
  grpc_call_cancel_with_status(context_.c_call(), static_cast<grpc_status_code>(why.code()),
                               std::string(why.message()).c_str(), nullptr);
}

}  // namespace runnel
