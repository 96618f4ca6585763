#include "formats/unread_format.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <string_view>

namespace runnel {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::string_view start;
  const char* format;
};

constexpr std::array<Signature, 14> kSignatures = {{{"PAR1", "Parquet"},
                                                    {"ARROW1", "Arrow or Feather"},
                                                    {"Obj\x01", "Avro"},
                                                    {"\x89HDF", "HDF5"},
                                                    {"MATLAB", "a MATLAB file"},
                                                    {"SQLite format", "an SQLite database"},
                                                    {"PK\x03\x04", "a workbook or a ZIP archive"},
                                                    {"\xD0\xCF\x11\xE0", "an Excel workbook"},
                                                    {"\x1F\x8B", "gzip"},
                                                    {"\x28\xB5\x2F\xFD", "Zstandard"},
                                                    {"\x80\x04\x95", "a Python pickle"},
                                                    {"\x80\x05\x95", "a Python pickle"},
                                                    {"{\"", "JSON"},
                                                    {"[{", "JSON"}}};
// Also those of audio with no header, and of containers that may hold audio.
constexpr std::array kAudioEndings = {
    ""sv,     ".wav"sv, ".wave"sv, ".flac"sv, ".ogg"sv, ".oga"sv, ".opus"sv,
    ".mp3"sv, ".aif"sv, ".aiff"sv, ".au"sv,   ".caf"sv, ".w64"sv, ".raw"sv,
    ".pcm"sv, ".bin"sv, ".ulaw"sv, ".alaw"sv, ".f32"sv, ".s16"sv, ".mulaw"sv};

absl::Status NotRead(const std::string& path, const std::string& format) {
  return absl::InvalidArgumentError(
      absl::StrCat(path, ": it is ", format,
                   ", a format that Runnel does not read; save it as .csv, .tsv or .npy, or as "
                   "WAV, FLAC, Ogg or MP3 audio"));
}

}  // namespace

absl::Status RefuseUnreadFormat(const std::string& path) {
  // Reading a pipe would take its bytes.
  if (std::error_code error; !std::filesystem::is_regular_file(path, error))
    return absl::OkStatus();
  std::string start(16, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  for (const auto& [signature, format] : kSignatures) {
    if (start.starts_with(signature)) return NotRead(path, format);
  }
  return absl::OkStatus();
}

absl::Status RefuseUnlessNamedAsAudio(const std::string& path) {
  if (absl::Status status = RefuseUnreadFormat(path); !status.ok()) return status;
  const std::string ending =
      absl::AsciiStrToLower(std::filesystem::path(path).extension().string());
  if (std::ranges::count(kAudioEndings, ending) > 0) return absl::OkStatus();
  return NotRead(path, absl::StrCat("a ", ending, " file"));
}

}  // namespace runnel
