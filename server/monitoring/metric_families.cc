#include "server/monitoring/metric_families.h"

#include <prometheus/text_serializer.h>

#include <algorithm>
#include <limits>

namespace runnel {

using prometheus::ClientMetric;
using prometheus::MetricType;

void MetricFamilies::AddCounter(const char* name, const char* help, double value, Labels labels) {
  Add(name, help, MetricType::Counter, std::move(labels)).counter.value = value;
}

void MetricFamilies::AddGauge(const char* name, const char* help, double value, Labels labels) {
  Add(name, help, MetricType::Gauge, std::move(labels)).gauge.value = value;
}

void MetricFamilies::AddHistogram(const char* name, const char* help, const Histogram& histogram,
                                  double divisor, Labels labels) {
  auto& out = Add(name, help, MetricType::Histogram, std::move(labels)).histogram;
  out.sample_sum = static_cast<double>(histogram.sum()) / divisor;
  for (size_t i = 0; i < histogram.counts().size(); ++i) {
    out.sample_count += histogram.counts()[i];
    const double bound = i < histogram.bounds().size()
                             ? static_cast<double>(histogram.bounds()[i]) / divisor
                             : std::numeric_limits<double>::infinity();
    out.bucket.push_back({out.sample_count, bound});
  }
}

std::string MetricFamilies::Text() const {
  return prometheus::TextSerializer().Serialize(families_);
}

ClientMetric& MetricFamilies::Add(const char* name, const char* help, MetricType type,
                                  Labels labels) {
  auto family = std::ranges::find(families_, name, &prometheus::MetricFamily::name);
  if (family == families_.end()) family = families_.insert(family, {name, help, type});
  ClientMetric& metric = family->metric.emplace_back();
  metric.label = std::move(labels);
  return metric;
}

}  // namespace runnel
