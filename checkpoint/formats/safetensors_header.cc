#include "sconce/checkpoint/formats/safetensors_header.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/file_format.h"
#include "sconce/checkpoint/formats/tensors/element_types.h"
#include "sconce/checkpoint/formats/tensors/json_walk.h"
#include "sconce/checkpoint/formats/tensors/names.h"
#include "sconce/checkpoint/formats/tensors/tensor_bytes.h"

namespace sconce {
namespace {

using Kind = JsonValue::Kind;

constexpr std::uint64_t kLengthBytes = 8;

struct Entry {
  std::string name;
  const ElementType* type = nullptr;
  std::optional<std::vector<std::int64_t>> shape;
  std::optional<std::vector<std::int64_t>> offsets;
  // Set once the fields above have been checked.
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

struct Header {
  std::vector<Entry> entries;
  absl::flat_hash_set<std::string> names;
  std::map<std::string, std::string> metadata;
  std::uint64_t data_start = 0;
};

template <typename... Parts>
absl::Status Damaged(const Entry& entry, const Parts&... parts) {
  return absl::DataLossError(
      absl::StrCat("tensor ", Quoted(entry.name), " ", parts...));
}

absl::StatusOr<std::string> ReadHeaderText(const ReadableFile& file) {
  std::string head(std::min(file.size(), kLengthBytes), '\0');
  ABSL_RETURN_IF_ERROR(file.ReadAt(0, head));
  std::uint64_t length = 0;
  std::memcpy(&length, head.data(), head.size());
  const std::uint64_t rest = file.size() - head.size();
  if (length > 0 && length <= std::min(rest, kMostSafetensorsHeaderBytes)) {
    std::string text(length, '\0');
    ABSL_RETURN_IF_ERROR(file.ReadAt(kLengthBytes, text));
    return text;
  }

  const std::size_t known = head.size();
  head.resize(std::min<std::uint64_t>(file.size(), kFormatHeadBytes));
  ABSL_RETURN_IF_ERROR(file.ReadAt(known, std::span(head).subspan(known)));
  ABSL_ASSIGN_OR_RETURN(const FileFormat format, DetectFormat(head));
  if (format != FileFormat::kSafetensors || length == 0) {
    return absl::InvalidArgumentError("is not a safetensors file");
  }
  const std::string claim =
      absl::StrCat("its header claims ", length, " bytes");
  if (length > rest) {
    return absl::DataLossError(absl::StrCat("is truncated or damaged: ", claim,
                                            ", but only ", rest, " follow"));
  }
  return absl::InvalidArgumentError(absl::StrCat(
      claim, ", more than the limit of ", kMostSafetensorsHeaderBytes));
}

absl::Status VisitMetadata(const JsonValue& value, Header& header) {
  if (value.path.size() == 1) {
    if (value.kind == Kind::kObject || value.kind == Kind::kNull) {
      return absl::OkStatus();
    }
    return absl::DataLossError("the metadata is not an object");
  }
  if (value.kind != Kind::kString ||
      !header.metadata.emplace(value.path[1], value.text).second) {
    return absl::DataLossError(absl::StrCat(
        "the metadata ", Quoted(value.path[1]), " is not one string"));
  }
  return absl::OkStatus();
}

absl::Status VisitField(const JsonValue& value, Entry& entry) {
  const std::string& field = value.path[1];
  if (field == "dtype") {
    if (entry.type != nullptr) return Damaged(entry, "has two types");
    entry.type = FindElementType(&ElementType::safetensors, value.text);
    if (entry.type != nullptr) return absl::OkStatus();
    return Damaged(entry, "has the unknown type ", Quoted(value.text));
  }
  // Python's reader ignores other fields too.
  if (field != "shape" && field != "data_offsets") return absl::OkStatus();
  auto& list = field == "shape" ? entry.shape : entry.offsets;
  if (value.path.size() == 2 && value.kind == Kind::kArray && !list) {
    list.emplace();
  } else if (value.path.size() == 3 && value.kind == Kind::kCount && list &&
             list->size() < kMostDimensions) {
    list->push_back(value.count);
  } else {
    return Damaged(entry, "needs one list of up to ", kMostDimensions,
                   " whole numbers as its ", field);
  }
  return absl::OkStatus();
}

absl::Status CheckEntry(Entry& entry) {
  if (entry.type == nullptr || !entry.shape || !entry.offsets ||
      entry.offsets->size() != 2) {
    return Damaged(entry, "needs a dtype, a shape and two data_offsets");
  }
  std::vector<std::int64_t>& shape = *entry.shape;
  if (entry.type->type == at::kFloat4_e2m1fn_x2) {
    // The file counts 4-bit values, and LibTorch counts pairs of them.
    if (shape.empty() || shape.back() % 2 != 0) {
      return Damaged(entry, "has an odd number of 4-bit values in a row");
    }
    shape.back() /= 2;
  }
  entry.begin = entry.offsets->front();
  entry.end = entry.offsets->back();
  if (entry.begin > entry.end ||
      ByteCount(shape, entry.type->type) != entry.end - entry.begin) {
    return Damaged(entry, "is ", entry.type->python, ShapeText(shape),
                   ", which does not match its data_offsets ",
                   ShapeText(*entry.offsets));
  }
  return absl::OkStatus();
}

absl::Status Visit(const JsonValue& value, Header& header) {
  if (value.path.empty()) {
    if (value.kind == Kind::kObject) return absl::OkStatus();
    return absl::DataLossError("not a JSON object");
  }
  const std::string& name = value.path[0];
  if (value.path.size() == 1 && !header.names.insert(name).second) {
    return absl::DataLossError(absl::StrCat(Quoted(name), " comes twice"));
  }
  if (name == kSafetensorsMetadataKey) return VisitMetadata(value, header);
  if (value.path.size() > 1) return VisitField(value, header.entries.back());
  // Checking as it goes keeps a header of junk from filling memory.
  if (!header.entries.empty()) {
    ABSL_RETURN_IF_ERROR(CheckEntry(header.entries.back()));
  }
  header.entries.push_back({.name = name});
  if (value.kind == Kind::kObject) return absl::OkStatus();
  return Damaged(header.entries.back(), "is not described by an object");
}

absl::Status CheckCoverage(const std::vector<Entry>& entries,
                           std::uint64_t data_bytes) {
  std::vector<const Entry*> sorted;
  sorted.reserve(entries.size());
  for (const Entry& entry : entries) sorted.push_back(&entry);
  std::ranges::stable_sort(sorted, {}, [](const Entry* entry) {
    return std::pair(entry->begin, entry->end);
  });
  std::uint64_t covered = 0;
  for (const Entry* entry : sorted) {
    if (entry->begin < covered) return Damaged(*entry, "overlaps another");
    if (entry->begin > covered) return Damaged(*entry, "has a gap before it");
    covered = entry->end;
  }
  if (covered == data_bytes) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat(
      covered > data_bytes ? "is truncated" : "has bytes left over",
      ": its header describes ", covered, " bytes of tensors, but it holds ",
      data_bytes));
}

absl::StatusOr<Header> ReadHeader(const ReadableFile& file) {
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadHeaderText(file));
  Header header;
  absl::Status parsed = WalkJson(
      text, [&](const JsonValue& value) { return Visit(value, header); });
  if (parsed.ok() && !header.entries.empty()) {
    parsed = CheckEntry(header.entries.back());
  }
  ABSL_RETURN_IF_ERROR(WithContext(parsed, "bad safetensors header"));
  header.data_start = kLengthBytes + text.size();
  ABSL_RETURN_IF_ERROR(
      CheckCoverage(header.entries, file.size() - header.data_start));
  return header;
}

}  // namespace

absl::StatusOr<std::vector<TensorPlace>> PlacesInSafetensors(
    const ReadableFile& file) {
  ABSL_ASSIGN_OR_RETURN(const Header header, ReadHeader(file));
  std::vector<TensorPlace> places;
  places.reserve(header.entries.size());
  for (const Entry& entry : header.entries) {
    places.push_back({entry.name, entry.type->type, *entry.shape,
                      header.data_start + entry.begin,
                      entry.end - entry.begin});
  }
  return places;
}

absl::StatusOr<Catalog> CatalogSafetensors(const ReadableFile& file) {
  ABSL_ASSIGN_OR_RETURN(Header header, ReadHeader(file));
  Catalog catalog = {.metadata = std::move(header.metadata)};
  std::erase_if(catalog.metadata, [](const auto& entry) {
    return entry.first == "format" && entry.second == "pt";
  });
  for (Entry& entry : header.entries) {
    const std::uint64_t offset = header.data_start + entry.begin;
    catalog.tensors.push_back({
        .name = std::move(entry.name),
        .position = offset,
        .read = [&file, offset, shape = *std::move(entry.shape),
                 type = entry.type->type](
                    const ReadOptions& options) -> absl::StatusOr<at::Tensor> {
          ABSL_ASSIGN_OR_RETURN(const at::Tensor tensor,
                                ReadTensorAt(file, offset, shape, type));
          return Converted(tensor, options);
        },
    });
  }
  return catalog;
}

}  // namespace sconce
