#include "sconce/trainer/data/arrays/npz.h"

#include <memory>
#include <new>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "sconce/checkpoint/formats/torch/zip_reader.h"
#include "sconce/trainer/data/arrays/npy.h"

namespace sconce::internal {
namespace {

absl::StatusOr<Array> InPlace(ZipReader& zip, const ZipReader::Entry& entry,
                              std::string_view archive) {
  ABSL_ASSIGN_OR_RETURN(const std::uint64_t offset, zip.OffsetOf(entry));
  return ParseNpy(archive.substr(offset, entry.bytes));
}

absl::StatusOr<Array> Unpacked(ZipReader& zip, const ZipReader::Entry& entry,
                               std::uint64_t max_bytes) {
  // Its pages are touched only as far as the claim proves true.
  const std::shared_ptr<char[]> storage(
      entry.bytes <= max_bytes ? new (std::nothrow) char[entry.bytes]
                               : nullptr);
  if (storage == nullptr) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "unpacks to ", entry.bytes, " bytes, more than ",
        entry.bytes <= max_bytes ? "memory holds" : "max_unpacked_bytes",
        "; a file from np.savez, without compression, may have any size"));
  }
  ABSL_RETURN_IF_ERROR(zip.Start(entry));
  ABSL_RETURN_IF_ERROR(zip.Read({storage.get(), entry.bytes}));
  ABSL_RETURN_IF_ERROR(zip.Finish());
  ABSL_ASSIGN_OR_RETURN(Array array, ParseNpy({storage.get(), entry.bytes}));
  array.owner = storage;
  return array;
}

}  // namespace

absl::StatusOr<ArrayReaders> ListNpz(const ReadableFile& file,
                                     std::string_view bytes,
                                     std::uint64_t max_unpacked_bytes) {
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<ZipReader> zip,
                        ZipReader::Open(file));
  ArrayReaders readers;
  for (const ZipReader::Entry& entry : zip->entries()) {
    std::string_view name = entry.name;
    if (!absl::ConsumeSuffix(&name, ".npy")) continue;
    readers[std::string(name)] = [zip, &entry, bytes, max_unpacked_bytes] {
      return entry.stored ? InPlace(*zip, entry, bytes)
                          : Unpacked(*zip, entry, max_unpacked_bytes);
    };
  }
  return readers;
}

}  // namespace sconce::internal
