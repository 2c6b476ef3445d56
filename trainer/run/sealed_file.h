// Safetensors files that carry their own format version and checksum. Errors
// are thrown as StatusError.

#ifndef SCONCE_TRAINER_RUN_SEALED_FILE_H_
#define SCONCE_TRAINER_RUN_SEALED_FILE_H_

#include <filesystem>
#include <optional>
#include <string>

#include "sconce/base/file_system.h"
#include "sconce/checkpoint/formats/tensor_file.h"

namespace sconce::internal {

struct SealedFile {
  int version = 2;
  TensorFile content;
};

void WriteSealedFile(FileSystem& files, const std::filesystem::path& path,
                     SealedFile file);

// Nothing if there is no such file.
std::optional<SealedFile> ReadSealedFile(FileSystem& files,
                                         const std::filesystem::path& path);

// A checksum of the names, shapes, values and metadata.
std::string ChecksumOf(const TensorFile& file);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_RUN_SEALED_FILE_H_
