#include "pipeline/settings/text_file.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include <cerrno>
#include <fstream>
#include <system_error>

namespace runnel {

absl::StatusOr<std::string> ReadTextFile(const std::string& path) {
  constexpr std::streamsize kMostBytes = 1 << 20;
  std::ifstream file(path, std::ios::binary);
  std::string text(kMostBytes + 1, '\0');
  file.read(text.data(), kMostBytes + 1);
  if (file.good()) return absl::InvalidArgumentError(path + ": expected a text file under 1 MiB");
  if (!file.eof()) return absl::NotFoundError(path + ": " + std::generic_category().message(errno));
  text.resize(file.gcount());
  return absl::StrReplaceAll(absl::StripPrefix(text, "\xEF\xBB\xBF"),
                             {{"\r\n", "\n"}, {"\r", "\n"}});
}

}  // namespace runnel
