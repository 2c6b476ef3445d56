#include "sconce/checkpoint/formats/safetensors.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/safetensors_header.h"
#include "sconce/checkpoint/formats/tensors/catalog.h"
#include "sconce/checkpoint/formats/tensors/element_types.h"
#include "sconce/checkpoint/formats/tensors/json_walk.h"
#include "sconce/checkpoint/formats/tensors/little_endian.h"
#include "sconce/checkpoint/formats/tensors/names.h"
#include "sconce/checkpoint/formats/tensors/tensor_bytes.h"

namespace sconce {
namespace {

using Entries = std::span<const TensorDict::Entry>;

// Tensors smaller than this are gathered into one write.
constexpr std::size_t kGatherBytes = std::size_t{64} << 10;

absl::Status CheckWritable(const std::string& name, const at::Tensor& tensor) {
  ABSL_RETURN_IF_ERROR(CheckDense(name, tensor));
  const ElementType* type = FindElementType(tensor.scalar_type());
  if (type == nullptr || type->safetensors.empty() ||
      name == kSafetensorsMetadataKey ||
      !ByteCount(tensor.sizes(), type->type) ||
      (type->type == at::kFloat4_e2m1fn_x2 && tensor.dim() == 0)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "safetensors cannot hold a ", TypeName(tensor.scalar_type()),
        ShapeText(tensor.sizes()), " tensor named ", Quoted(name)));
  }
  return absl::OkStatus();
}

// The widest elements come first, so that all are aligned without gaps.
std::vector<std::size_t> DataOrder(Entries entries) {
  std::vector<std::size_t> order(entries.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t index) {
    return entries[index].second.element_size();
  });
  return order;
}

absl::StatusOr<std::string> MetadataJson(
    std::map<std::string, std::string> metadata) {
  metadata.emplace("format", "pt");
  std::vector<std::string> members;
  for (const auto& [key, value] : metadata) {
    ABSL_ASSIGN_OR_RETURN(const std::string key_json, JsonString(key));
    ABSL_ASSIGN_OR_RETURN(const std::string value_json, JsonString(value));
    members.push_back(absl::StrCat(key_json, ":", value_json));
  }
  return absl::StrCat("{", absl::StrJoin(members, ","), "}");
}

std::string TensorJson(const at::Tensor& tensor, std::uint64_t offset) {
  std::vector<std::int64_t> shape = tensor.sizes().vec();
  // The file counts 4-bit values, and LibTorch counts pairs of them.
  if (tensor.scalar_type() == at::kFloat4_e2m1fn_x2) shape.back() *= 2;
  return absl::StrCat(
      R"({"dtype":")", FindElementType(tensor.scalar_type())->safetensors,
      R"(","shape":[)", absl::StrJoin(shape, ","), R"(],"data_offsets":[)",
      offset, ",", offset + tensor.nbytes(), "]}");
}

// The header with its length before it.
absl::StatusOr<std::string> Header(const TensorFile& content, Entries entries,
                                   const std::vector<std::size_t>& order) {
  std::vector<std::uint64_t> offsets(entries.size());
  std::uint64_t end = 0;
  for (const std::size_t index : order) {
    offsets[index] = end;
    end += entries[index].second.nbytes();
  }
  ABSL_ASSIGN_OR_RETURN(const std::string metadata,
                        MetadataJson(content.metadata));
  std::string json =
      absl::StrCat("{\"", kSafetensorsMetadataKey, "\":", metadata);
  for (std::size_t i = 0; i < entries.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(const std::string name, JsonString(entries[i].first));
    absl::StrAppend(&json, ",", name, ":",
                    TensorJson(entries[i].second, offsets[i]));
  }
  json += '}';
  json.append((8 - (json.size() % 8)) % 8, ' ');
  const std::uint64_t length = json.size();
  if (length > kMostSafetensorsHeaderBytes) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the names and metadata take ", length,
        " bytes, more than the limit of ", kMostSafetensorsHeaderBytes));
  }
  return LittleEndian(length, 8) + json;
}

absl::Status Write(const TensorFile& content, WritableFile& out) {
  const Entries entries(content.tensors.begin(), content.tensors.end());
  for (const auto& [name, tensor] : entries) {
    ABSL_RETURN_IF_ERROR(CheckWritable(name, tensor));
  }
  const std::vector<std::size_t> order = DataOrder(entries);
  ABSL_ASSIGN_OR_RETURN(std::string gathered, Header(content, entries, order));
  for (const std::size_t index : order) {
    const at::Tensor packed = Packed(entries[index].second);
    const std::string_view bytes = BytesOf(packed);
    if (!gathered.empty() && gathered.size() + bytes.size() > kGatherBytes) {
      ABSL_RETURN_IF_ERROR(out.Append(gathered));
      gathered.clear();
    }
    if (bytes.size() > kGatherBytes) {
      ABSL_RETURN_IF_ERROR(out.Append(bytes));
    } else {
      gathered += bytes;
    }
  }
  return gathered.empty() ? absl::OkStatus() : out.Append(gathered);
}

}  // namespace

absl::Status WriteSafetensors(const TensorFile& content, WritableFile& out) {
  return CatchAsStatus([&] { return Write(content, out); });
}

absl::StatusOr<TensorFile> ReadSafetensors(const ReadableFile& file,
                                           std::string_view name,
                                           const ReadOptions& options) {
  absl::StatusOr<TensorFile> content =
      CatchAsStatus([&]() -> absl::StatusOr<TensorFile> {
        ABSL_ASSIGN_OR_RETURN(const Catalog catalog, CatalogSafetensors(file));
        return ReadCatalog(catalog, options);
      });
  if (!content.ok()) return InFile(content.status(), name);
  return content;
}

}  // namespace sconce
