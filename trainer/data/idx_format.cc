#include "sconce/trainer/data/idx_format.h"

#include <ATen/ops/empty.h>
#include <c10/util/accumulate.h>

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/base/gzip.h"

namespace sconce {
namespace {

constexpr int kMostDimensions = 8;
constexpr std::size_t kBestDeflateRatio = 1032;

std::optional<at::ScalarType> TypeOf(char code) {
  switch (code) {
    case 0x08:
      return at::kByte;
    case 0x09:
      return at::kChar;
    case 0x0B:
      return at::kShort;
    case 0x0C:
      return at::kInt;
    case 0x0D:
      return at::kFloat;
    case 0x0E:
      return at::kDouble;
    default:
      return std::nullopt;
  }
}

absl::Status Fill(const internal::ByteSource& reader, std::span<char> out,
                  std::string_view what) {
  ABSL_ASSIGN_OR_RETURN(const std::size_t count,
                        internal::ReadFully(reader, out));
  if (count == out.size()) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("truncated: ", what, " should have ",
                                          out.size(), " bytes, but has ",
                                          count));
}

absl::StatusOr<std::vector<std::int64_t>> ReadShape(
    const internal::ByteSource& reader, int dimensions) {
  std::vector<std::int64_t> shape(dimensions);
  for (std::int64_t& size : shape) {
    std::array<char, 4> big_endian = {};
    ABSL_RETURN_IF_ERROR(Fill(reader, big_endian, "a size in the header"));
    for (const char byte : big_endian) {
      size = size << 8 | static_cast<unsigned char>(byte);
    }
  }
  return shape;
}

absl::Status CheckSize(const std::vector<std::int64_t>& shape,
                       at::ScalarType type, std::size_t most_bytes) {
  double bytes = static_cast<double>(at::elementSize(type));
  for (const std::int64_t size : shape) bytes *= static_cast<double>(size);
  const std::string claim =
      absl::StrCat("the header's ", absl::StrJoin(shape, "x"), " values");
  if (bytes == 0) return absl::DataLossError(claim + " are none");
  if (bytes > most_bytes) {
    return absl::DataLossError("truncated: the file cannot hold " + claim);
  }
  if (bytes > kMostIdxBytes) {
    return absl::InvalidArgumentError(absl::StrCat(
        claim, " are more than the limit of ", kMostIdxBytes >> 30, " GiB"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<at::Tensor> ParseIdx(std::string_view bytes) {
  const bool is_packed = bytes.starts_with(internal::kGzipMagic);
  const internal::ByteSource reader =
      is_packed ? internal::Gunzipped(internal::BytesOf(bytes))
                : internal::BytesOf(bytes);
  std::array<char, 4> magic = {};
  ABSL_RETURN_IF_ERROR(Fill(reader, magic, "the header"));
  const std::optional<at::ScalarType> type = TypeOf(magic[2]);
  if (magic[0] != 0 || magic[1] != 0 || !type.has_value() || magic[3] < 1 ||
      magic[3] > kMostDimensions) {
    return absl::InvalidArgumentError("not an IDX file");
  }
  ABSL_ASSIGN_OR_RETURN(const auto shape, ReadShape(reader, magic[3]));
  ABSL_RETURN_IF_ERROR(CheckSize(
      shape, *type, bytes.size() * (is_packed ? kBestDeflateRatio : 1)));

  // With room for the header before them, the values stay aligned.
  constexpr std::int64_t kRoom = 64;
  const std::int64_t skipped =
      kRoom / static_cast<std::int64_t>(at::elementSize(*type));
  at::Tensor values =
      at::empty({skipped + c10::multiply_integers(shape)}, *type)
          .slice(0, skipped)
          .view(shape);
  const std::span memory(static_cast<char*>(values.data_ptr()),
                         values.nbytes());
  const std::size_t header = magic.size() * (1 + shape.size());
  if (!internal::TryUnpackAtOnce(
          bytes, {memory.data() - header, header + memory.size()})) {
    ABSL_RETURN_IF_ERROR(Fill(reader, memory, "the data"));
    // Reading on also makes zlib check its checksum.
    ABSL_ASSIGN_OR_RETURN(const std::size_t extra, reader(magic));
    if (extra > 0)
      return absl::DataLossError("it has more data than its header says");
  }
  if (const std::size_t width = values.itemsize(); width > 1) {
    for (std::size_t at = 0; at < memory.size(); at += width) {
      std::ranges::reverse(memory.subspan(at, width));
    }
  }
  return values;
}

}  // namespace sconce
