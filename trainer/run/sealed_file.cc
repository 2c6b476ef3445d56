#include "sconce/trainer/run/sealed_file.h"

#include <cstdint>
#include <map>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/base/files.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/safetensors.h"
#include "sconce/checkpoint/store/crc32c.h"

namespace sconce::internal {
namespace {

constexpr char kVersionKey[] = "format_version";
constexpr char kChecksumKey[] = "crc32c";

}  // namespace

void WriteSealedFile(FileSystem& files, const std::filesystem::path& path,
                     SealedFile file) {
  TensorFile& content = file.content;
  content.metadata[kVersionKey] = absl::StrCat(file.version);
  content.metadata[kChecksumKey] = ChecksumOf(content);
  OrThrow(WriteFileAtomically(files, path, [&](WritableFile& out) {
    return WriteSafetensors(content, out);
  }));
}

std::optional<SealedFile> ReadSealedFile(FileSystem& files,
                                         const std::filesystem::path& path) {
  const auto in = files.OpenForReading(path);
  if (absl::IsNotFound(in.status())) return std::nullopt;
  OrThrow(in.status());
  SealedFile file = {.content = OrThrow(ReadSafetensors(**in, path.string()))};
  auto& metadata = file.content.metadata;
  const int newest = file.version;
  if (absl::SimpleAtoi(metadata[kVersionKey], &file.version) &&
      file.version > newest) {
    throw StatusError(absl::UnimplementedError(absl::StrCat(
        path.string(), ": has format version ", file.version,
        ", and this release reads up to ", newest, "; use a newer one")));
  }
  if (ChecksumOf(file.content) != metadata[kChecksumKey]) {
    throw StatusError(absl::DataLossError(absl::StrCat(
        path.string(),
        ": is damaged: its checksum does not match; restore it from a copy")));
  }
  metadata.erase(kVersionKey);
  metadata.erase(kChecksumKey);
  return file;
}

std::string ChecksumOf(const TensorFile& file) {
  std::uint32_t crc = 0;
  for (const auto& [key, value] : file.metadata) {
    if (key != kChecksumKey) crc = Crc32c(absl::StrCat(key, "=", value), crc);
  }
  for (const auto& [name, tensor] :
       std::map(file.tensors.begin(), file.tensors.end())) {
    const at::Tensor dense = tensor.cpu().contiguous();
    crc = Crc32c(absl::StrCat(name, ":", static_cast<int>(dense.scalar_type()),
                              ":", absl::StrJoin(dense.sizes(), ",")),
                 crc);
    crc = Crc32c(
        {static_cast<const char*>(dense.const_data_ptr()), dense.nbytes()},
        crc);
  }
  return absl::StrCat(crc);
}

}  // namespace sconce::internal
