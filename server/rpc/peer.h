// What a client has shown of itself, on either port.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace runnel {

class Peer {
 public:
  // Empty if the client sent none. `name` is in lower case. The view lasts as long as the call.
  virtual std::string_view Header(std::string_view name) const = 0;
  // The subject and the alternative names of its certificate, which a renewed one keeps.
  virtual std::vector<std::string> CertificateNames() const = 0;

 protected:
  ~Peer() = default;
};

}  // namespace runnel
