#include "sconce/checkpoint/formats/weights_reader.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/file_format.h"
#include "sconce/checkpoint/formats/safetensors_header.h"
#include "sconce/checkpoint/formats/shard_index.h"
#include "sconce/checkpoint/formats/tensors/catalog.h"
#include "sconce/checkpoint/formats/tensors/names.h"
#include "sconce/checkpoint/formats/torch/torch_legacy.h"
#include "sconce/checkpoint/formats/torch/torch_zip.h"

namespace sconce {
namespace {

constexpr std::uint64_t kMostIndexBytes = 100'000'000;

absl::StatusOr<FileFormat> FormatOf(const ReadableFile& file) {
  std::string head(std::min<std::uint64_t>(file.size(), kFormatHeadBytes), 0);
  ABSL_RETURN_IF_ERROR(file.ReadAt(0, head));
  return DetectFormat(head);
}

absl::StatusOr<Catalog> CatalogOneFile(const ReadableFile& file) {
  ABSL_ASSIGN_OR_RETURN(const FileFormat format, FormatOf(file));
  switch (format) {
    case FileFormat::kSafetensors:
      return CatalogSafetensors(file);
    case FileFormat::kTorchZip:
      return CatalogTorchZip(file);
    case FileFormat::kTorchLegacy:
      return CatalogTorchLegacy(file);
    case FileFormat::kShardIndex:
      break;
  }
  return absl::InvalidArgumentError("is JSON, not a file of tensors");
}

// `shards` receives the files that the catalog refers to.
absl::StatusOr<Catalog> CatalogAny(
    const ReadableFile& file, ShardOpener open_shard,
    std::vector<std::unique_ptr<ReadableFile>>& shards) {
  ABSL_ASSIGN_OR_RETURN(const FileFormat format, FormatOf(file));
  if (format != FileFormat::kShardIndex) return CatalogOneFile(file);
  if (file.size() > kMostIndexBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("is JSON of more than ", kMostIndexBytes,
                     " bytes, the limit for an index of shards"));
  }
  std::string json(file.size(), '\0');
  ABSL_RETURN_IF_ERROR(file.ReadAt(0, json));
  return CatalogShards(
      json, [&](const std::string& path) -> absl::StatusOr<Catalog> {
        ABSL_ASSIGN_OR_RETURN(shards.emplace_back(), open_shard(path));
        return CatalogOneFile(*shards.back());
      });
}

// The weights alone, under the names that their model has for them.
Catalog PlainWeights(const Catalog& stored) {
  Catalog plain = {.metadata = stored.metadata};
  std::vector<std::string> names;
  for (const StoredTensor& tensor : stored.tensors) {
    if (!tensor.name.starts_with(stored.weights_prefix)) continue;
    names.push_back(tensor.name.substr(stored.weights_prefix.size()));
    plain.tensors.push_back(tensor);
  }
  StripWrappers(names);
  for (std::size_t i = 0; i < names.size(); ++i) {
    plain.tensors[i].name = std::move(names[i]);
  }
  return plain;
}

// Of {"G": DataParallel(g).state_dict(), ...}, only the prefix "G." shows that
// "module." is a wrapper.
absl::StatusOr<TensorFile> ReadUnwrapped(const Catalog& catalog,
                                         const ReadOptions& options) {
  if (catalog.metadata.contains(kPlaceholdersKey)) {
    return absl::InvalidArgumentError(
        "is a part of a sharded checkpoint, and its values are in the files "
        "that were beside it; use the checkpoint's folder, or `checkpoint "
        "convert` on that");
  }
  ABSL_ASSIGN_OR_RETURN(TensorFile content, ReadCatalog(catalog, options));
  const std::vector<std::string> names = content.tensors.names();
  const std::size_t length = ParallelWrapperLength(names);
  if (length > 0 && !options.verbatim) {
    content.tensors = content.tensors.Under(names.front().substr(0, length));
  }
  return content;
}

bool HasPrefix(const Catalog& catalog, std::string_view prefix) {
  return prefix.empty() ||
         std::ranges::any_of(catalog.tensors, [&](const StoredTensor& tensor) {
           return tensor.name.starts_with(prefix);
         });
}

// Lists what follows the last part of `prefix` that is right.
absl::Status NoSuchPrefix(const Catalog& catalog, std::string_view prefix) {
  std::string_view known = prefix;
  while (!known.empty() &&
         !(known.ends_with('.') && HasPrefix(catalog, known))) {
    known.remove_suffix(1);
  }
  std::vector<std::string> choices;
  absl::flat_hash_set<std::string_view> seen;
  for (const StoredTensor& tensor : catalog.tensors) {
    const std::string_view name = tensor.name;
    if (!name.starts_with(known)) continue;
    const auto choice = name.substr(0, name.find('.', known.size()));
    if (seen.insert(choice).second) choices.emplace_back(choice);
  }
  constexpr std::size_t kMostChoices = 12;
  return absl::NotFoundError(absl::StrCat(
      "has no tensor whose name starts with ", Quoted(prefix), "; it has ",
      choices.empty() ? "none at all" : FirstFew(choices, kMostChoices)));
}

}  // namespace

absl::StatusOr<TensorFile> ReadOpenWeights(const ReadableFile& file,
                                           ShardOpener open_shard,
                                           const ReadOptions& options) {
  return CatchAsStatus([&]() -> absl::StatusOr<TensorFile> {
    std::vector<std::unique_ptr<ReadableFile>> shards;
    ABSL_ASSIGN_OR_RETURN(const Catalog stored,
                          CatalogAny(file, open_shard, shards));
    const Catalog wanted = options.verbatim ? stored : PlainWeights(stored);
    for (const Catalog* catalog : {&wanted, &stored}) {
      if (HasPrefix(*catalog, options.prefix)) {
        return ReadUnwrapped(*catalog, options);
      }
    }
    return NoSuchPrefix(wanted, options.prefix);
  });
}

}  // namespace sconce
