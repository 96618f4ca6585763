// Collects samples, and writes them in Prometheus's text format.
#pragma once

#include <prometheus/metric_family.h>

#include <string>
#include <vector>

#include "server/scheduling/statistics.h"

namespace runnel {

class MetricFamilies {
 public:
  using Labels = std::vector<prometheus::ClientMetric::Label>;

  void AddCounter(const char* name, const char* help, double value, Labels labels = {});
  void AddGauge(const char* name, const char* help, double value, Labels labels = {});
  // Its values and bounds are divided by `divisor`.
  void AddHistogram(const char* name, const char* help, const Histogram& histogram, double divisor,
                    Labels labels);

  std::string Text() const;

 private:
  prometheus::ClientMetric& Add(const char* name, const char* help, prometheus::MetricType type,
                                Labels labels);

  std::vector<prometheus::MetricFamily> families_;
};

}  // namespace runnel
