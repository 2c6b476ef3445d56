#include "sconce/checkpoint/formats/torch/torch_legacy.h"

#include <cstdint>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/tensors/little_endian.h"
#include "sconce/checkpoint/formats/tensors/names.h"
#include "sconce/checkpoint/formats/tensors/tensor_bytes.h"
#include "sconce/checkpoint/formats/torch/pickle.h"
#include "sconce/checkpoint/formats/torch/pickle_catalog.h"
#include "sconce/checkpoint/formats/torch/pickled_tensor.h"

namespace sconce {
namespace {

using Storages = absl::flat_hash_map<std::string, PickledStorage>;

constexpr std::int64_t kVersion = 1001;
constexpr int kCountBytes = 8;

// Returns the offset of the content.
absl::StatusOr<std::uint64_t> ReadPreamble(const ReadableFile& file) {
  ABSL_ASSIGN_OR_RETURN(const Pickle magic, ReadPickle(file));
  ABSL_ASSIGN_OR_RETURN(const Pickle version, ReadPickle(file, magic.end));
  if (version.root->integer != kVersion) {
    return absl::InvalidArgumentError(
        absl::StrCat("has the format version ", version.root->integer,
                     ", but only ", kVersion, " is supported"));
  }
  ABSL_ASSIGN_OR_RETURN(const Pickle machine, ReadPickle(file, version.end));
  return machine.end;
}

// Those inside unknown objects too, since each one moves those after it.
absl::StatusOr<Storages> StoragesIn(const Pickle& content) {
  Storages storages;
  for (const PickleValue& value : *content.values) {
    if (!IsPickledStorage(value)) continue;
    const absl::StatusOr<PickledStorage> storage = ParseStorage(value);
    if (!storage.ok()) {
      return absl::DataLossError(
          absl::StrCat("a storage: ", storage.status().message()));
    }
    storages.emplace(storage->key, *storage);
  }
  return storages;
}

absl::StatusOr<StorageRecord> RecordAt(const ReadableFile& file,
                                       std::uint64_t offset,
                                       const PickledStorage& storage) {
  const std::uint64_t bytes = storage.bytes;
  if (kCountBytes + bytes > file.size() - offset) {
    return absl::DataLossError(
        absl::StrCat("is truncated: the storage ", Quoted(storage.key),
                     " needs ", kCountBytes + bytes, " bytes, but only ",
                     file.size() - offset, " are left"));
  }
  std::string count(kCountBytes, '\0');
  ABSL_RETURN_IF_ERROR(file.ReadAt(offset, count));
  if (count !=
      LittleEndian(bytes / c10::elementSize(storage.type), kCountBytes)) {
    return absl::DataLossError(absl::StrCat("the storage ", Quoted(storage.key),
                                            " is given two different sizes"));
  }
  const std::uint64_t start = offset + kCountBytes;
  return StorageRecord{
      .position = start,
      .bytes = bytes,
      .read =
          [&file, start](std::int64_t elements, at::ScalarType type) {
            return ReadTensorAt(file, start, {elements}, type);
          },
  };
}

}  // namespace

absl::StatusOr<Catalog> CatalogTorchLegacy(const ReadableFile& file) {
  ABSL_ASSIGN_OR_RETURN(const std::uint64_t start, ReadPreamble(file));
  ABSL_ASSIGN_OR_RETURN(const Pickle content, ReadPickle(file, start));
  ABSL_ASSIGN_OR_RETURN(const Pickle keys, ReadPickle(file, content.end));
  ABSL_ASSIGN_OR_RETURN(const Storages storages, StoragesIn(content));
  StorageRecords records;
  std::uint64_t offset = keys.end;
  for (const PickleValue* key : keys.root->items) {
    const auto storage = storages.find(key->text);
    if (storage == storages.end() || records.contains(key->text)) {
      return absl::DataLossError(absl::StrCat("the storage ", Quoted(key->text),
                                              " is unknown or comes twice"));
    }
    ABSL_ASSIGN_OR_RETURN(StorageRecord record,
                          RecordAt(file, offset, storage->second));
    offset = record.position + record.bytes;
    records.emplace(key->text, std::move(record));
  }
  return CatalogPickle(content, records, file.size());
}

}  // namespace sconce
