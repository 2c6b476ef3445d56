#include "sconce/checkpoint/formats/torch/exported_tensors.h"

#include <c10/util/Exception.h>

#include <iterator>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/tensors/names.h"

namespace sconce {
namespace {

using Json = nlohmann::json;

std::int64_t Count(const Json& number) {
  const auto count = number.at("as_int").get<std::int64_t>();
  TORCH_CHECK(count >= 0, "it has a negative size, stride or offset");
  return count;
}

PickledTensor ViewOf(const Json& entry, std::string_view folder,
                     const StorageRecords& records) {
  constexpr int kStrided = 7;
  TORCH_CHECK(
      entry.at("use_pickle") == false &&
          entry.at("tensor_meta").at("layout") == kStrided,
      "it is not a plain tensor, and only running Python could make it");
  const Json& meta = entry.at("tensor_meta");
  PickledTensor view = {
      .storage = {.key = absl::StrCat(
                      folder, entry.at("path_name").get<std::string>())},
      .type = ExportedScalarType(meta.at("dtype")),
      .offset = Count(meta.at("storage_offset"))};
  for (const Json& size : meta.at("sizes")) view.shape.push_back(Count(size));
  for (const Json& stride : meta.at("strides"))
    view.strides.push_back(Count(stride));
  const auto record = records.find(view.storage.key);
  TORCH_CHECK(record != records.end(), "its record is missing");
  view.storage.bytes = static_cast<std::int64_t>(record->second.bytes);
  TORCH_CHECK(
      view.shape.size() == view.strides.size() && LiesWithinStorage(view),
      "its record is too short for it, as for a tensor on the meta device");
  return view;
}

}  // namespace

at::ScalarType ExportedScalarType(std::int64_t number) {
  constexpr at::ScalarType kFrom1[] = {
      at::kByte,        at::kChar,         at::kShort,         at::kInt,
      at::kLong,        at::kHalf,         at::kFloat,         at::kDouble,
      at::kComplexHalf, at::kComplexFloat, at::kComplexDouble, at::kBool,
      at::kBFloat16};
  TORCH_CHECK(number >= 1 && number <= std::ssize(kFrom1),
              "it uses the dtype number ", number, ", which is not supported");
  return kFrom1[number - 1];
}

absl::StatusOr<Catalog> CatalogExportedTensors(std::string_view table,
                                               std::string_view folder,
                                               StorageRecords& records,
                                               std::uint64_t file_bytes) {
  const Json root = Json::parse(table, nullptr, /*allow_exceptions=*/false);
  if (!root.contains("config") || !root["config"].is_object())
    return absl::DataLossError("its table of tensors is damaged");
  std::vector<NamedView> views;
  for (const auto& entry : root["config"].items()) {
    const absl::Status status = CatchAsStatus([&] {
      views.push_back({entry.key(), ViewOf(entry.value(), folder, records)});
    });
    if (!status.ok())
      return absl::InvalidArgumentError(
          absl::StrCat("tensor ", Quoted(entry.key()), ": ", status.message()));
  }
  return CatalogViews(std::move(views), records, file_bytes);
}

}  // namespace sconce
