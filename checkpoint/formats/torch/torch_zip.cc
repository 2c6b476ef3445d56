#include "sconce/checkpoint/formats/torch/torch_zip.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/tensors/memory_file.h"
#include "sconce/checkpoint/formats/tensors/names.h"
#include "sconce/checkpoint/formats/tensors/tensor_bytes.h"
#include "sconce/checkpoint/formats/torch/exported_tensors.h"
#include "sconce/checkpoint/formats/torch/pickle.h"
#include "sconce/checkpoint/formats/torch/pickle_catalog.h"
#include "sconce/checkpoint/formats/torch/script_classes.h"
#include "sconce/checkpoint/formats/torch/torch_script.h"
#include "sconce/checkpoint/formats/torch/zip_reader.h"

namespace sconce {
namespace {

// Small enough to be in the processor's cache still when it is checksummed.
constexpr std::size_t kPieceBytes = std::size_t{256} << 10;

using Entry = ZipReader::Entry;
// By their names inside the archive's folder.
using Records = absl::flat_hash_map<std::string_view, const Entry*>;

constexpr std::string_view kPickleName = "data.pkl";
constexpr std::string_view kStorageFolder = "data/";
constexpr int kNewestVersion = 10;

std::string_view WithoutFolder(std::string_view name) {
  return name.substr(name.find('/') + 1);
}

absl::StatusOr<Records> ListRecords(const ZipReader& zip,
                                    std::uint64_t file_bytes) {
  Records records;
  std::uint64_t bytes_left = MostExpandedBytes(file_bytes);
  for (const Entry& entry : zip.entries()) {
    if (entry.bytes > bytes_left) {
      return absl::InvalidArgumentError(absl::StrCat(
          "its records claim more than the limit of ",
          MostExpandedBytes(file_bytes), " bytes for a file of this size"));
    }
    bytes_left -= entry.bytes;
    if (entry.name.ends_with('/')) continue;
    if (!records.emplace(WithoutFolder(entry.name), &entry).second) {
      return absl::DataLossError(
          absl::StrCat("the record ", Quoted(entry.name), " comes twice"));
    }
  }
  return records;
}

absl::Status CheckSupported(ZipReader& zip, const Records& records) {
  for (const std::string_view name : {"version", ".data/version"}) {
    if (!records.contains(name)) continue;
    ABSL_ASSIGN_OR_RETURN(const std::string text,
                          zip.ReadAll(*records.at(name)));
    int version = 0;
    if (!absl::SimpleAtoi(text, &version) || version > kNewestVersion) {
      return absl::InvalidArgumentError(absl::StrCat(
          "has the format version ", Quoted(absl::StripSuffix(text, "\n")),
          ", newer than ", kNewestVersion, ", the newest that is supported"));
    }
  }
  if (!records.contains("byteorder")) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const std::string order,
                        zip.ReadAll(*records.at("byteorder")));
  if (order == "little") return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "has the byte order ", Quoted(order), ", but only little is supported"));
}

StorageRecord StorageIn(std::shared_ptr<ZipReader> zip, const Entry& entry) {
  return {
      .position = entry.index,
      .bytes = entry.bytes,
      .read = [zip = std::move(zip), &entry](
                  std::int64_t count,
                  at::ScalarType type) -> absl::StatusOr<at::Tensor> {
        ABSL_RETURN_IF_ERROR(zip->Start(entry));
        ABSL_ASSIGN_OR_RETURN(
            at::Tensor elements,
            FillTensor({count}, type, kPieceBytes, [&](std::span<char> piece) {
              return zip->Read(piece);
            }));
        ABSL_RETURN_IF_ERROR(zip->Finish());
        return elements;
      },
  };
}

bool IsExported(const Records& records) {
  return records.contains("archive_format") ||
         records.contains("serialized_exported_program.json");
}

absl::StatusOr<std::string> ExportedJson(ZipReader& zip, const Records& records,
                                         std::string_view name) {
  constexpr std::uint64_t kMostBytes = std::uint64_t{128} << 20;
  const auto record = records.find(name);
  if (record == records.end()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "has no ", name,
        "; write it with torch.export.save of PyTorch 2.11 or later"));
  }
  if (record->second->bytes > kMostBytes) {
    return absl::InvalidArgumentError(absl::StrCat(
        "its ", name, " has more than the limit of ", kMostBytes, " bytes"));
  }
  return zip.ReadAll(*record->second);
}

// `kind` is "weights" or "constants".
absl::StatusOr<Catalog> ExportedTensors(const std::shared_ptr<ZipReader>& zip,
                                        const Records& records,
                                        std::string_view kind,
                                        std::uint64_t file_bytes) {
  const std::string folder = absl::StrCat(kStorageFolder, kind, "/");
  ABSL_ASSIGN_OR_RETURN(
      const std::string table,
      ExportedJson(*zip, records,
                   absl::StrCat(folder, "model_", kind, "_config.json")));
  StorageRecords storages;
  for (auto [name, entry] : records)
    storages.emplace(name, StorageIn(zip, *entry));
  return CatalogExportedTensors(table, folder, storages, file_bytes);
}

}  // namespace

absl::StatusOr<ExportedArchive> OpenExportedArchive(const ReadableFile& file,
                                                    bool with_sample_inputs) {
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<ZipReader> zip,
                        ZipReader::Open(file));
  ABSL_ASSIGN_OR_RETURN(const Records records, ListRecords(*zip, file.size()));
  ABSL_RETURN_IF_ERROR(CheckSupported(*zip, records));
  if (records.contains(kPickleName)) {
    return absl::InvalidArgumentError(
        "is from torch.save or torch.jit.save, and so holds no graph of "
        "torch.export");
  }
  ExportedArchive archive;
  ABSL_ASSIGN_OR_RETURN(archive.program,
                        ExportedJson(*zip, records, "models/model.json"));
  ABSL_ASSIGN_OR_RETURN(archive.weights,
                        ExportedTensors(zip, records, "weights", file.size()));
  ABSL_ASSIGN_OR_RETURN(
      archive.constants,
      ExportedTensors(zip, records, "constants", file.size()));
  const auto sample = records.find("data/sample_inputs/model.pt");
  if (with_sample_inputs && sample != records.end()) {
    ABSL_ASSIGN_OR_RETURN(archive.sample_inputs, zip->ReadAll(*sample->second));
  }
  return archive;
}

absl::StatusOr<Catalog> CatalogTorchZip(const ReadableFile& file) {
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<ZipReader> zip,
                        ZipReader::Open(file));
  ABSL_ASSIGN_OR_RETURN(const Records records, ListRecords(*zip, file.size()));
  ABSL_RETURN_IF_ERROR(CheckSupported(*zip, records));
  if (IsExported(records))
    return ExportedTensors(zip, records, "weights", file.size());
  if (!records.contains(kPickleName)) {
    return absl::InvalidArgumentError(
        "is a zip archive that torch.save did not write: it has no data.pkl");
  }
  ABSL_ASSIGN_OR_RETURN(std::string pickled,
                        zip->ReadAll(*records.at(kPickleName)));
  ABSL_ASSIGN_OR_RETURN(Pickle pickle,
                        ReadPickle(MemoryFile(std::move(pickled))));
  StorageRecords storages;
  for (auto [name, entry] : records) {
    if (!name.starts_with(kStorageFolder)) continue;
    storages.emplace(WithoutFolder(name), StorageIn(zip, *entry));
  }
  Catalog catalog;
  if (records.contains("constants.pkl")) {
    ABSL_ASSIGN_OR_RETURN(ScriptClasses classes, ReadScriptClasses(*zip));
    ScriptArchive archive = {
        .pickle = std::move(pickle),
        .classes = std::move(classes),
        .has_constant_tensors = std::ranges::any_of(records, [](auto record) {
          return record.first.starts_with("constants/");
        })};
    ABSL_ASSIGN_OR_RETURN(
        catalog, CatalogTorchScript(std::move(archive), storages, file.size()));
  } else {
    ABSL_ASSIGN_OR_RETURN(catalog,
                          CatalogPickle(pickle, storages, file.size()));
  }

  for (const Entry& entry : zip->entries()) {
    const std::string_view name = WithoutFolder(entry.name);
    const auto storage = storages.find(WithoutFolder(name));
    const bool is_read_later = name.starts_with(kStorageFolder) &&
                               storage != storages.end() &&
                               storage->second.is_viewed;
    if (!is_read_later && name != kPickleName) {
      ABSL_RETURN_IF_ERROR(zip->Check(entry));
    }
  }
  return catalog;
}

}  // namespace sconce
