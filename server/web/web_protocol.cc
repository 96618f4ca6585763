#include "server/web/web_protocol.h"

#include <absl/strings/str_join.h>

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "server/web/message_json.h"
#include "server/web/recording_call.h"
#include "server/web/socket_call.h"

namespace runnel {
namespace {

class PageCall final : public HttpCall {
 public:
  using HttpCall::HttpCall;

 private:
  bool needs_authentication() const override { return false; }

  void OnRequest() override {
    static const std::map<std::string, std::string_view> kFiles = {
#include "page_files.inc"
    };
    static const std::map<std::filesystem::path, std::string> kTypes = {{".html", "text/html"},
                                                                        {".css", "text/css"},
                                                                        {".js", "text/javascript"},
                                                                        {".svg", "image/svg+xml"}};
    const std::string name =
        request().path.empty() ? "index.html" : absl::StrJoin(request().path, "/");
    const auto file = kFiles.find(name);
    if (file == kFiles.end()) {
      return Reply(absl::NotFoundError(
          "no such path; this port has /, /v1/models, /v1/stream/MODEL, /v1/run/MODEL and /v2"));
    }
    if (!Requires("GET")) return;
    Reply({.content_type = kTypes.at(std::filesystem::path(name).extension()) + "; charset=utf-8",
           .body = std::string(file->second),
           .headers = {{"Content-Security-Policy",
                        "default-src 'self'; img-src 'self' data:; media-src 'self' blob:; "
                        "frame-ancestors 'none'"}}});
  }
};

class ModelsCall final : public HttpCall {
 public:
  using HttpCall::HttpCall;

 private:
  void OnRequest() override {
    if (!Requires("GET")) return;
    if (request().path.size() > 2)
      return Reply(absl::NotFoundError("expected the path /v1/models"));
    v1::ListModelsResponse models;
    WriteModels(host(), models);
    Reply(MessageResponse(models));
  }
};

}  // namespace

std::unique_ptr<Protocol> NewWebProtocol(ProtocolHost& host) {
  host.routes[{}] = HttpCall::Service<PageCall>(host);
  const auto under_v1 = [&](const std::string& name) -> HttpService& {
    return host.routes[{"v1", name}];
  };
  under_v1("models") = HttpCall::Service<ModelsCall>(host);
  under_v1("run") = HttpCall::Service<RecordingCall>(host);
  under_v1("stream") = HttpCall::Service<SocketCall>(host);
  return std::make_unique<Protocol>();
}

}  // namespace runnel
