#include "sconce/checkpoint/formats/weights.h"

#include <array>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/file_system.h"
#include "sconce/base/files.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/safetensors.h"
#include "sconce/checkpoint/formats/tensors/names.h"
#include "sconce/checkpoint/formats/torch/torch_writer.h"
#include "sconce/checkpoint/formats/weights_reader.h"

namespace sconce {
namespace {

using Path = std::filesystem::path;

// In order of preference.
constexpr auto kUsualNames = std::to_array<std::string_view>({
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
    "diffusion_pytorch_model.safetensors",
    "diffusion_pytorch_model.safetensors.index.json",
});

absl::StatusOr<Path> WeightsFile(FileSystem& files, const Path& path) {
  ABSL_ASSIGN_OR_RETURN(const FileKind kind, files.KindOf(path));
  if (kind != FileKind::kFolder) return path;
  for (const std::string_view name : kUsualNames) {
    ABSL_ASSIGN_OR_RETURN(const FileKind inner, files.KindOf(path / name));
    if (inner == FileKind::kFile) return path / name;
  }
  return absl::NotFoundError(absl::StrCat(
      path.string(),
      ": is a folder with no model.safetensors, pytorch_model.bin or index of "
      "either; name the file"));
}

}  // namespace

absl::StatusOr<TensorFile> ReadWeights(const Path& path,
                                       const ReadOptions& options) {
  FileSystem& files = LocalFileSystem();
  ABSL_ASSIGN_OR_RETURN(const Path found, WeightsFile(files, path));
  ABSL_ASSIGN_OR_RETURN(const auto file, files.OpenForReading(found));
  const auto open_shard = [&](const std::string& shard) {
    return files.OpenForReading(found.parent_path() / shard);
  };
  absl::StatusOr<TensorFile> content =
      ReadOpenWeights(*file, open_shard, options);
  if (!content.ok()) return InFile(content.status(), found.string());
  return content;
}

absl::Status WriteWeights(const TensorFile& content, const Path& path) {
  const std::string extension =
      absl::AsciiStrToLower(path.extension().string());
  const bool is_torch =
      extension == ".pt" || extension == ".pth" || extension == ".bin";
  if (!is_torch && extension != ".safetensors") {
    return absl::InvalidArgumentError(
        absl::StrCat(path.string(),
                     ": the name must end in .safetensors, .pt, .pth or .bin"));
  }
  FileSystem& files = LocalFileSystem();
  ABSL_RETURN_IF_ERROR(MakeFolders(files, path.parent_path()));
  return WriteFileAtomically(files, path, [&](WritableFile& out) {
    absl::Status status =
        is_torch ? WriteTorchZip(content, out) : WriteSafetensors(content, out);
    // The file system's errors name their file already.
    if (status.message().starts_with(path.native())) return status;
    return InFile(status, path.string());
  });
}

}  // namespace sconce
