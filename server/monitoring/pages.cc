#include "server/monitoring/pages.h"

#include "server/monitoring/metric_families.h"
#include "server/monitoring/metrics.h"
#include "server/monitoring/status_page.h"
#include "server/store/redis_store.h"

namespace runnel {
namespace {

std::string ReloadAndStoreMetrics(const ReloadStatistics& reload, const RedisStore* store) {
  MetricFamilies out;
  out.AddCounter("runnel_reloads_total", "Reloads tried.", reload.reloads);
  out.AddCounter("runnel_reload_failures_total", "Reloads that met a bad model or configuration.",
                 reload.failures);
  out.AddGauge("runnel_last_reload_successful",
               "0 while the files on disk differ from what is served because they are bad.",
               reload.last_succeeded ? 1 : 0);
  out.AddGauge("runnel_store_shared", "1 if keys and sequences are shared with other replicas.",
               store != nullptr ? 1 : 0);
  out.AddCounter("runnel_store_failures_total",
                 "Commands that the shared store did not answer or refused.",
                 store != nullptr ? store->failures() : 0);
  out.AddCounter(
      "runnel_store_losses_total",
      "Times that the shared store was found emptied, or a sequence gone before its time.",
      store != nullptr ? store->losses() : 0);
  return out.Text();
}

HttpResponse TextPage(const std::string& line, int code = 200) {
  return {.code = code, .content_type = "text/plain; charset=utf-8", .body = line + "\n"};
}

HttpResponse ProbePage(Condition condition) {
  return TextPage(NameOf(condition), condition == Condition::kReady ? 200 : 503);
}

}  // namespace

MetricsPort::Pages StatusPages(const Server& server, const Catalog& catalog,
                               const ReloadStatistics& reload, const RedisStore* store) {
  const auto status = [&] {
    return HttpResponse{.content_type = "text/html; charset=utf-8",
                        .body = StatusPage(server, catalog, reload)};
  };
  const auto metrics = [&, store] {
    return HttpResponse{
        .content_type = "text/plain; version=0.0.4; charset=utf-8",
        .body = FormatMetrics(server, catalog) + ReloadAndStoreMetrics(reload, store)};
  };
  const auto alive = [&] {
    const Condition condition = server.condition();
    return condition == Condition::kStuck ? ProbePage(condition) : TextPage("alive");
  };
  const auto ready = [&] { return ProbePage(server.condition()); };
  return {{"", status}, {"metrics", metrics}, {"healthz", alive}, {"readyz", ready}};
}

}  // namespace runnel
