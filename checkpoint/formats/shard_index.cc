#include "sconce/checkpoint/formats/shard_index.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/tensors/json_walk.h"
#include "sconce/checkpoint/formats/tensors/names.h"

namespace sconce {
namespace {

struct Index {
  std::vector<std::string> names;
  // For each shard, its tensors' places in `names`.
  std::map<std::string, absl::flat_hash_map<std::string, std::size_t>> shards;
};

bool StaysInFolder(const std::filesystem::path& path) {
  return !path.empty() && path.is_relative() &&
         !absl::StrContains(path.native(), '\0') &&
         std::find(path.begin(), path.end(), "..") == path.end();
}

absl::StatusOr<Index> ParseIndex(std::string_view json) {
  Index index;
  bool has_map = false;
  ABSL_RETURN_IF_ERROR(WalkJson(json, [&](const JsonValue& value) {
    if (value.path.empty() || value.path[0] != "weight_map") {
      return absl::OkStatus();
    }
    if (value.path.size() == 1) {
      if (!std::exchange(has_map, true) &&
          value.kind == JsonValue::Kind::kObject) {
        return absl::OkStatus();
      }
      return absl::DataLossError("needs one object as its \"weight_map\"");
    }
    const std::string& name = value.path[1];
    if (!StaysInFolder(value.text)) {
      return absl::DataLossError(
          absl::StrCat("maps ", Quoted(name), " to ", Quoted(value.text),
                       ", which is not a file in its folder"));
    }
    auto& places = index.shards[std::string(value.text)];
    if (!places.emplace(name, index.names.size()).second) {
      return absl::DataLossError(
          absl::StrCat("lists ", Quoted(name), " twice"));
    }
    index.names.push_back(name);
    return absl::OkStatus();
  }));
  if (has_map) return index;
  return absl::InvalidArgumentError(
      "is JSON, but not an index of shards: it has no \"weight_map\"");
}

absl::Status MergeMetadata(const Catalog& shard, Catalog& whole) {
  for (const auto& [key, value] : shard.metadata) {
    const std::string& first = whole.metadata.emplace(key, value).first->second;
    if (first != value && (key == "epoch" || key == "step")) {
      return absl::DataLossError(
          absl::StrCat("has the ", key, " ", Quoted(value),
                       ", but another shard has ", Quoted(first)));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Catalog> CatalogShards(
    std::string_view index_json,
    absl::FunctionRef<absl::StatusOr<Catalog>(const std::string& shard)> open) {
  ABSL_ASSIGN_OR_RETURN(Index index, ParseIndex(index_json));
  Catalog whole;
  whole.tensors.resize(index.names.size());
  std::uint64_t position = 0;
  for (auto& [path, places] : index.shards) {
    const std::string context = "shard " + Quoted(path);
    absl::StatusOr<Catalog> shard = open(path);
    ABSL_RETURN_IF_ERROR(WithContext(shard.status(), context));
    ABSL_RETURN_IF_ERROR(WithContext(MergeMetadata(*shard, whole), context));
    std::ranges::stable_sort(shard->tensors, {}, &StoredTensor::position);
    for (StoredTensor& stored : shard->tensors) {
      const auto place = places.extract(stored.name);
      if (place.empty()) {
        return absl::DataLossError(
            absl::StrCat(context, " holds ", Quoted(stored.name),
                         ", which the index does not list in it"));
      }
      whole.tensors[place.mapped()] = {
          .name = std::move(stored.name),
          .position = position++,
          .read = [context,
                   read = std::move(stored.read)](const ReadOptions& options) {
            absl::StatusOr<at::Tensor> tensor = read(options);
            if (!tensor.ok()) tensor = WithContext(tensor.status(), context);
            return tensor;
          }};
    }
    if (!places.empty()) {
      const auto first = std::ranges::min_element(places);
      return absl::DataLossError(absl::StrCat(context, " lacks ",
                                              Quoted(first->first),
                                              ", which the index lists in it"));
    }
  }
  return whole;
}

}  // namespace sconce
