// Takes the C++ journal through traces on standard input, and prints a line for each step. The
// steps, and what they print, are those of PythonJournal in test_journals.py.
#include <absl/strings/str_cat.h>

#include <iostream>
#include <string>

#include "client/cpp/journal.h"

namespace runnel::client {
namespace {

std::string Code(const absl::Status& status) { return absl::StrCat(status.raw_code()); }

std::string Write(Journal& journal) {
  const v1::Command* command = journal.Peek();
  if (command == nullptr) return "nothing";
  journal.MarkSent(*command);
  if (command->has_take_checkpoint()) return "save";
  if (command->has_close()) return command->close().pad() ? "pad" : "close";
  if (command->has_skip()) return absl::StrCat("skip ", command->skip().sequence());
  return absl::StrCat("run ", command->chunk().sequence(), " ", command->chunk().inputs(0).data());
}

std::string Fail(Journal& journal, uint64_t sequence, int code) {
  v1::Failure failure;
  failure.set_sequence(sequence);
  failure.set_code(code);
  const auto answers = journal.OnFailure(failure);
  if (!answers.ok()) return "error " + Code(answers.status());
  std::string codes = "answers";
  for (const absl::Status& answer : *answers) codes += " " + Code(answer);
  return codes;
}

std::string Step(Journal& journal, const std::string& verb, int number, const std::string& text) {
  if (verb == "add") {
    return Code(journal.AddChunk({{.tensor = {.bytes = std::as_bytes(std::span(text))}}}));
  }
  if (verb == "close") return Code(journal.RequestClose(number != 0, {}));
  if (verb == "write") return Write(journal);
  if (verb == "failure") return Fail(journal, number, std::stoi(text));
  if (verb == "offer") {
    const v1::Open open = journal.Offer(static_cast<v1::Accept>(number));
    return absl::StrCat(open.resume().accept(), " ", open.resume().next_answer(), " ",
                        open.checkpoint().empty() ? "-" : open.checkpoint());
  }
  if (verb == "opened") {
    v1::Opened opened;
    opened.set_next_sequence(number);
    opened.set_update(static_cast<v1::OnUpdate>(std::stoi(text)));
    return journal.OnOpened(opened) ? "taken" : "declined";
  }
  if (verb == "result") {
    const absl::StatusOr<bool> is_new = journal.OnResult(number);
    return !is_new.ok() ? "error " + Code(is_new.status()) : *is_new ? "new" : "old";
  }
  if (verb == "saved") {
    v1::Checkpoint checkpoint;
    checkpoint.set_next_sequence(number);
    checkpoint.set_data(text);
    journal.OnCheckpoint(checkpoint);
  }
  if (verb == "checkpoint") journal.RequestCheckpoint();
  if (verb == "recover") journal.Recover();
  if (verb == "withdraw") journal.Withdraw();
  if (verb == "lost") journal.OnLost();
  return "";
}

}  // namespace
}  // namespace runnel::client

int main() {
  runnel::client::Journal journal({});
  std::string verb;
  std::string text;
  for (int number = 0; std::cin >> verb >> number >> text;) {
    if (verb == "new") journal = runnel::client::Journal({.checkpoint_interval = number});
    const std::string said = runnel::client::Step(journal, verb, number, text);
    std::cout << said << "|" << journal.unanswered() << journal.checkpoint_due()
              << journal.settled() << " " << journal.checkpoint() << "\n";
  }
}
