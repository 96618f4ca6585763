#include "cli/drivers/jobs.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <iostream>
#include <utility>

#include "cli/flags/usage_error.h"
#include "formats/file.h"

namespace runnel {
namespace {

// Many files are under way at once, so whole ones would show nothing until the end.
constexpr int64_t kStepsInAFile = 1000;

int64_t StepsAfter(const FileJob& job, int64_t chunks) {
  const int64_t all = job.recording.facts().chunks_of_all_streams().value_or(0);
  return all > 0 ? kStepsInAFile * std::min(chunks, all) / all : 0;
}

}  // namespace

Jobs::Jobs(const InputFiles& inputs, ModelDescription model, Options options)
    : inputs_(inputs), model_(std::move(model)), options_(std::move(options)) {
  if (!inputs.folder().empty()) {
    // A mistake in the flags is not one in each file.
    error_ = inputs.CheckNames(model_);
    if (error_.ok()) streams_ = std::ssize(inputs.folder());
    progress_.emplace("files", streams_, options_.prints, kStepsInAFile);
    return;
  }
  lone_ = Open(0);
  if (lone_ == nullptr) return;
  const FeedFacts& facts = lone_->recording.facts();
  streams_ = facts.streams;
  progress_.emplace("chunks", facts.chunks_of_all_streams(), options_.prints);
}

std::shared_ptr<FileJob> Jobs::Next() {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<FileJob> job = std::move(lone_);
  while (job == nullptr && error_.ok() && next_ < inputs_.folder().size()) job = Open(next_++);
  return job;
}

std::shared_ptr<FileJob> Jobs::Open(size_t index) {
  Source source = {.first_stream = static_cast<int64_t>(index)};
  if (!inputs_.folder().empty()) source.file = inputs_.folder()[index];
  absl::StatusOr<Recording> recording = inputs_.Open(model_, index);
  if (!recording.ok()) {
    Report(source, recording.status());
    if (progress_) progress_->Add(kStepsInAFile);
    return nullptr;
  }
  const int64_t streams = recording->facts().streams;
  return {new FileJob{*std::move(recording), std::move(source), Results(streams)},
          [this](FileJob* job) { Complete(*std::unique_ptr<FileJob>(job)); }};
}

void Jobs::Begin(FileJob& job, const ModelDescription& model) const {
  absl::StatusOr<Sinks> sinks = options_.open_sinks(model, job.recording.facts(), job.source);
  if (!sinks.ok()) return job.results.Fail(sinks.status());
  job.results.Begin(model, *std::move(sinks));
}

void Jobs::CountChunks(FileJob& job, int64_t chunks) {
  if (!job.source.file) return progress_->Add(chunks);
  const int64_t before = job.chunks_done.fetch_add(chunks);
  progress_->Add(StepsAfter(job, before + chunks) - StepsAfter(job, before));
}

void Jobs::Complete(FileJob& job) {
  if (job.source.file) progress_->Add(kStepsInAFile - StepsAfter(job, job.chunks_done));
  for (const std::string& note : job.recording.Notes()) {
    if (options_.notes) Say(job.source.file ? job.source.file->path + ": " + note : note);
  }
  if (const absl::Status status = job.results.Finish(); !status.ok()) Report(job.source, status);
}

void Jobs::Report(const Source& source, const absl::Status& error) {
  const std::lock_guard lock(mutex_);
  if (!source.file || IsUsageError(error)) return error_.Update(error);
  ++failures_;
  const std::string& path = source.file->path;
  Say(std::string(
      (absl::StrContains(error.message(), path) ? error : About(path, error)).message()));
}

void Jobs::Say(const std::string& line) {
  progress_->Erase();
  std::cerr << absl::StrCat("runnel ", options_.command, ": ", line, "\n");
}

absl::Status Jobs::Finish() {
  progress_.reset();
  if (!error_.ok() || failures_ == 0) return error_;
  return absl::InvalidArgumentError(absl::StrCat(failures_, " of ", streams_, " files failed"));
}

}  // namespace runnel
