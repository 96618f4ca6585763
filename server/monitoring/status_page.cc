#include "server/monitoring/status_page.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

#include <numeric>

namespace runnel {
namespace {

constexpr char kHead[] = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="refresh" content="5">
<title>Runnel</title>
<style>
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
h1, h2, h3 { margin: 0 }
h3 { font-size: 1rem; margin-top: 1rem }
section { border: 1px solid #8885; border-radius: 8px; padding: 1rem 1.25rem; margin: 1rem 0;
          overflow-x: auto }
dl { display: flex; flex-wrap: wrap; gap: .5rem 2.5rem; margin: .75rem 0 }
dt, small, th, footer { opacity: .7; font-size: .85rem; font-weight: normal }
dd { margin: 0; font-size: 1.25rem; font-variant-numeric: tabular-nums }
p { margin: .25rem 0 }
table { border-collapse: collapse; width: 100% }
td, th { border-top: 1px solid #8883; padding: .25rem 1rem .25rem 0; text-align: left;
         vertical-align: baseline }
.good, .bad { border-radius: 1rem; color: #fff; font-size: .9rem; padding: .15rem .7rem;
              vertical-align: middle }
.good { background: #1a7f37 }
.bad { background: #cf222e }
</style>
)";

std::string Escaped(const std::string& text) {
  return absl::StrReplaceAll(text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}});
}

std::string Figure(const char* label, const absl::AlphaNum& value) {
  return absl::StrCat("<div><dt>", label, "</dt><dd>", value, "</dd></div>");
}

std::string Badge(bool good, const char* text) {
  return absl::StrCat(" <span class=", good ? "good" : "bad", ">", text, "</span>");
}

std::string Latency(const Histogram& latency, double share) {
  const auto nanoseconds = static_cast<double>(latency.Quantile(share));
  return nanoseconds == 0 ? "&ndash;" : absl::StrFormat("&le; %g ms", nanoseconds / 1e6);
}

template <class Spec>
std::string TensorRow(const char* role, const Spec& spec, const std::string& note) {
  return absl::StrCat("<tr><th>", role, "<td><code>", Escaped(spec.name), "</code><td>",
                      std::string(TypeName(spec.type)), "&nbsp;", ShapeText(spec.shape), "<td>",
                      Escaped(note), "\n");
}

std::string VersionPart(const ServedModel& model) {
  const ModelInfo& info = model.info();
  std::string html = absl::StrCat("<h3>Version ", model.version, " <small>", model.fingerprint,
                                  "</small></h3>\n<p>", Escaped(info.state_summary), "\n<table>\n");
  for (size_t i = 0; i < info.inputs.size(); ++i) {
    const FramedInput* framed = model.FindFramed(i);
    html += TensorRow("input", info.inputs[i],
                      framed != nullptr && !model.is_pipeline()
                          ? absl::StrCat("windows of ", framed->frame.window, " samples, every ",
                                         framed->frame.hop)
                          : "");
  }
  for (size_t i = 0; i < info.outputs.size(); ++i) {
    const OverlappedOutput* added = model.FindOverlapped(i);
    html +=
        TensorRow("output", info.outputs[i],
                  added != nullptr ? absl::StrCat("overlapped and added, hop ", added->hop) : "");
  }
  for (const StateSpec& state : info.state) html += TensorRow("state", state, state.reason);
  return html + "</table>\n";
}

std::string ModelFigures(const ModelStatistics& counts) {
  const int64_t errors = std::accumulate(counts.errors.begin(), counts.errors.end(), int64_t{0});
  return absl::StrCat("<dl>", Figure("Open streams", counts.streams_open.load()),
                      Figure("Chunks", counts.chunks.load()), Figure("Errors", errors),
                      Figure("Median latency", Latency(counts.latency, 0.5)),
                      Figure("99th percentile", Latency(counts.latency, 0.99)), "</dl>\n");
}

std::string Header(const Server& server, const ReloadStatistics& reload) {
  const Statistics& statistics = server.statistics();
  const Condition condition = server.condition();
  return absl::StrCat("<h1>Runnel", Badge(condition == Condition::kReady, NameOf(condition)),
                      statistics.overloaded ? Badge(false, "overloaded") : "",
                      reload.last_succeeded ? "" : Badge(false, "last reload failed"),
                      "</h1>\n<dl>", Figure("Open streams", statistics.streams_open.load()),
                      Figure("Workers", server.threads()),
                      Figure("Busy", absl::StrFormat("%.0f%%", 100 * statistics.utilization)),
                      Figure("Instruction set", std::string(InstructionSet())), "</dl>\n");
}

}  // namespace

std::string StatusPage(const Server& server, const Catalog& catalog,
                       const ReloadStatistics& reload) {
  static const ModelStatistics kUnused;
  const auto counts = server.statistics().Models();
  std::map<std::string, std::string> versions;
  for (const auto& model : catalog.List()) versions[model->name] += VersionPart(*model);

  std::string html = kHead + Header(server, reload);
  for (const auto& [name, parts] : versions) {
    absl::StrAppend(&html, "<section>\n<h2>", Escaped(name), "</h2>\n",
                    ModelFigures(counts.contains(name) ? *counts.at(name) : kUnused), parts,
                    "</section>\n");
  }
  return html +
         "<footer>Counts and latencies are since the start. <a href=metrics>Metrics</a></footer>\n";
}

}  // namespace runnel
