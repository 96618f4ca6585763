#include "engine/npy.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace runnel {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMaxRank = 64;  // NumPy's own limit.

struct Header {
  DataType type = DataType::kFloat32;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

// "f4", "i8", "b1"
std::string TypeCode(DataType type) { return TypeName(type)[0] + std::to_string(ByteSize(type)); }

// What follows `'key':` in the header, which is a Python dictionary.
absl::string_view ValueOf(absl::string_view dictionary, absl::string_view key) {
  const size_t colon = dictionary.find(':', dictionary.find(key));
  if (colon == absl::string_view::npos) return {};
  return absl::StripLeadingAsciiWhitespace(dictionary.substr(colon + 1));
}

absl::Status ParseType(absl::string_view value, Header& header) {
  if (!absl::ConsumePrefix(&value, "'") && !absl::ConsumePrefix(&value, "\"")) {
    return absl::InvalidArgumentError("holds records, not numbers; save one plain array");
  }
  value = value.substr(0, value.find_first_of("'\""));
  header.big_endian = absl::StartsWith(value, ">");
  absl::string_view code = value;
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  for (const DataType type : kDataTypes) {
    header.type = type;
    if (type != DataType::kBFloat16 && code == TypeCode(type)) return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat("holds NumPy type '",
                                                 absl::CHexEscape(value.substr(0, 16)),
                                                 "'; expected floats, integers or booleans"));
}

bool ParseShape(absl::string_view value, Shape& shape) {
  if (!absl::ConsumePrefix(&value, "(") || !absl::StrContains(value, ')')) return false;
  value = value.substr(0, value.find(')'));
  for (const absl::string_view size : absl::StrSplit(value, ',', absl::SkipWhitespace())) {
    // Python 2 wrote long integers as 3L.
    if (!absl::SimpleAtoi(absl::StripSuffix(size, "L"), &shape.emplace_back())) return false;
    if (shape.back() < 0 || shape.size() > kMaxRank) return false;
  }
  return true;
}

// Takes the header off the front of `file`.
absl::StatusOr<Header> ConsumeHeader(std::string_view& file) {
  if (file.starts_with("PK")) {
    return absl::InvalidArgumentError("is an .npz archive; save each input with numpy.save");
  }
  if (!file.starts_with(kMagic)) return absl::InvalidArgumentError("is not a .npy file");
  const absl::Status cut_short = absl::InvalidArgumentError("ends inside its header");
  if (file.size() < kMagic.size() + 6) return cut_short;
  const int version = static_cast<uint8_t>(file[kMagic.size()]);
  if (version < 1 || version > 3) {
    return absl::InvalidArgumentError(
        absl::StrCat("has .npy version ", version, "; expected 1, 2 or 3"));
  }
  file.remove_prefix(kMagic.size() + 2);
  const size_t length_bytes = version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, file.data(), length_bytes);
  file.remove_prefix(length_bytes);
  if (file.size() < length) return cut_short;
  const absl::string_view dictionary(file.data(), length);
  file.remove_prefix(length);

  Header header;
  const absl::string_view type = ValueOf(dictionary, "descr");
  const absl::string_view order = ValueOf(dictionary, "fortran_order");
  header.fortran_order = absl::StartsWith(order, "True");
  if (type.empty() || !(header.fortran_order || absl::StartsWith(order, "False")) ||
      !ParseShape(ValueOf(dictionary, "shape"), header.shape)) {
    return absl::InvalidArgumentError("has a damaged header");
  }
  if (absl::Status status = ParseType(type, header); !status.ok()) return status;
  return header;
}

std::vector<std::byte> ToRowMajorLittleEndian(const Header& header, std::span<const std::byte> in) {
  const auto width = static_cast<int64_t>(ByteSize(header.type));
  // An axis of size 1 changes no order, and would only slow the count below.
  Shape sizes = header.shape;
  std::erase(sizes, 1);
  if (!header.fortran_order) sizes = {std::ssize(in) / width};
  Shape strides;
  for (int64_t stride = width; const int64_t size : sizes) {
    strides.push_back(stride);
    stride *= size;
  }

  std::vector<std::byte> out(in.size());
  Shape index(sizes.size());
  int64_t from = 0;
  for (auto to = out.begin(); to != out.end(); to += width) {
    std::copy_n(in.begin() + from, width, to);
    if (header.big_endian) std::reverse(to, to + width);
    for (size_t axis = sizes.size(); axis-- > 0;) {
      from += strides[axis];
      if (++index[axis] < sizes[axis]) break;
      from -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
  return out;
}

}  // namespace

absl::StatusOr<NpyContents> DecodeNpy(std::string_view file) {
  absl::StatusOr<Header> header = ConsumeHeader(file);
  if (!header.ok()) return header.status();
  const size_t count = ElementCount(header->shape);
  const size_t width = ByteSize(header->type);
  if (file.size() % width != 0 || file.size() / width != count) {
    return absl::InvalidArgumentError(
        absl::StrCat("has ", file.size(), " bytes of data, but its header promises ",
                     std::string(TypeName(header->type)), " ", ShapeText(header->shape)));
  }
  NpyContents contents{header->type, header->shape, std::as_bytes(std::span(file))};
  if (count > 0 && (header->fortran_order || header->big_endian)) {
    contents.reordered = ToRowMajorLittleEndian(*header, contents.as_stored);
  }
  return contents;
}

std::string NpyHeader(DataType type, std::span<const int64_t> shape) {
  constexpr size_t kAlignment = 64;
  constexpr size_t kRoomForEachSize = 21;
  const size_t total = (shape.size() * kRoomForEachSize / kAlignment + 2) * kAlignment;
  const size_t length = total - kMagic.size() - 4;
  std::string header(kMagic);
  header += {1, 0, static_cast<char>(length & 255), static_cast<char>(length >> 8)};
  absl::StrAppend(&header, "{'descr': '", ByteSize(type) == 1 ? "|" : "<", TypeCode(type),
                  "', 'fortran_order': False, 'shape': (", absl::StrJoin(shape, ", "),
                  shape.size() == 1 ? ",)}" : ")}");
  header.resize(total - 1, ' ');
  return header + '\n';
}

}  // namespace runnel
