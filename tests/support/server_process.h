// A real `runnel serve`, on free ports of the loopback interface:
//
//   ServerProcess server({model_path, "--threads", "2"});
//   ... server.address() ...
//   EXPECT_EQ(server.Metric(R"(runnel_chunks_total{model="vad"})"), 16);
#pragma once

#include <string>
#include <vector>

#include "tests/support/process.h"

namespace runnel {

class ServerProcess : public Process {
 public:
  // `arguments` follow `serve`, and may give their own --listen. Returns once the server is ready;
  // throws, with its log, if it exits instead.
  explicit ServerProcess(const std::vector<std::string>& arguments);

  const std::string& address() const { return address_; }
  const std::string& metrics_address() const { return metrics_address_; }

  // The whole HTTP response from the metrics port, and its body alone.
  std::string HttpGet(const std::string& path) const;
  std::string Page(const std::string& path) const;
  // One series, written as /metrics writes it. NaN if it is not there.
  double Metric(const std::string& series) const;

 private:
  std::string address_;
  std::string metrics_address_;
};

}  // namespace runnel
