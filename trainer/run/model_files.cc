#include "sconce/trainer/run/model_files.h"

#include <algorithm>
#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/files.h"
#include "sconce/base/status.h"
#include "sconce/config/options.pb.h"
#include "sconce/trainer/options/set_fields.h"
#include "sconce/trainer/run/folder.h"

namespace sconce::internal {
namespace {

using Path = std::filesystem::path;

constexpr std::uint64_t kPieceBytes = std::uint64_t{4} << 20;

// Passes each kept path, which `visit` may change, and the place of its copy. A
// copy's name has a number, since two files may have one name.
void ForEachKept(ExperimentConfig& config, const Path& run_dir,
                 absl::FunctionRef<void(std::string&, const Path&)> visit) {
  int number = 0;
  ForEachSetField(
      config.model(), [&](const google::protobuf::Message& owner,
                          const google::protobuf::FieldDescriptor& set) {
        if (!set.options().GetExtension(field).kept()) return;
        TORCH_CHECK(!set.is_repeated() && set.type() == set.TYPE_STRING,
                    set.full_name(), " is marked as kept, but is not one path");
        const google::protobuf::Reflection& reflection = *owner.GetReflection();
        std::string path = reflection.GetString(owner, &set);
        visit(path,
              run_dir / kModelFilesName /
                  absl::StrCat(++number, "_", Path(path).filename().string()));
        // It is a part of `config`, which is not constant.
        reflection.SetString(const_cast<google::protobuf::Message*>(&owner),
                             &set, path);
      });
}

bool AreEqual(const ReadableFile& a, const ReadableFile& b) {
  bool equal = a.size() == b.size();
  for (std::uint64_t offset = 0; equal && offset < a.size();
       offset += kPieceBytes) {
    std::string ours(std::min(kPieceBytes, a.size() - offset), '\0');
    std::string theirs = ours;
    OrThrow(a.ReadAt(offset, ours));
    OrThrow(b.ReadAt(offset, theirs));
    equal = ours == theirs;
  }
  return equal;
}

absl::Status Copy(const ReadableFile& from, WritableFile& to) {
  std::string piece;
  for (std::uint64_t offset = 0; offset < from.size(); offset += piece.size()) {
    piece.resize(std::min(kPieceBytes, from.size() - offset));
    ABSL_RETURN_IF_ERROR(from.ReadAt(offset, piece));
    ABSL_RETURN_IF_ERROR(to.Append(piece));
  }
  return absl::OkStatus();
}

}  // namespace

void SaveModelFiles(FileSystem& files, const Path& run_dir,
                    ExperimentConfig config, const Path& former_run) {
  ForEachKept(config, run_dir, [&](const std::string& path, const Path& copy) {
    const Path former = former_run / kModelFilesName / copy.filename();
    const bool inherits =
        !former_run.empty() && OrThrow(files.KindOf(former)) == FileKind::kFile;
    const auto source =
        OrThrow(files.OpenForReading(inherits ? former : Path(path)));
    OrThrow(MakeFolders(files, copy.parent_path()));
    OrThrow(WriteFileAtomically(
        files, copy, [&](WritableFile& to) { return Copy(*source, to); }));
  });
}

void CheckModelFiles(FileSystem& files, const Path& run_dir,
                     ExperimentConfig config) {
  ForEachKept(config, run_dir, [&](const std::string& path, const Path& copy) {
    const auto named = files.OpenForReading(path);
    const auto kept = files.OpenForReading(copy);
    if (!named.ok() || !kept.ok() || AreEqual(**named, **kept)) return;
    throw StatusError(absl::FailedPreconditionError(
        absl::StrCat(path, ": has changed since ", run_dir.string(),
                     " began; start a new run, or move that file away to go on "
                     "with the run's own copy")));
  });
}

ExperimentConfig WithModelFilesOf(FileSystem& files, const Path& run_dir,
                                  ExperimentConfig config) {
  ForEachKept(config, run_dir, [&](std::string& path, const Path& copy) {
    if (OrThrow(files.KindOf(copy)) == FileKind::kFile) path = copy;
  });
  return config;
}

}  // namespace sconce::internal
