#include "sconce/checkpoint/store/part_file.h"

#include <ATen/Parallel.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <numeric>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/safetensors.h"
#include "sconce/checkpoint/formats/safetensors_header.h"
#include "sconce/checkpoint/formats/tensors/catalog.h"
#include "sconce/checkpoint/store/crc32c.h"
#include "sconce/checkpoint/store/manifest.h"
#include "sconce/checkpoint/store/pages.h"

namespace sconce {
namespace {

using Path = std::filesystem::path;

// Small enough to be still in the core's cache for its second use.
constexpr std::size_t kChunkBytes = std::size_t{512} << 10;
constexpr std::size_t kScratchBytes = std::size_t{4} << 20;

Path PathOfPart(const Path& folder, std::string_view name) {
  return folder / absl::StrCat(name, kPartSuffix);
}

class ChecksummingWriter final : public WritableFile {
 public:
  ChecksummingWriter(WritableFile& file, CheckpointInfo::Part& part)
      : file_(file), part_(part) {}

  absl::Status Append(std::string_view bytes) override {
    while (!bytes.empty()) {
      const std::string_view chunk = bytes.substr(0, kChunkBytes);
      part_.crc32c = Crc32c(chunk, part_.crc32c);
      part_.size += chunk.size();
      ABSL_RETURN_IF_ERROR(file_.Append(chunk));
      bytes.remove_prefix(chunk.size());
    }
    return absl::OkStatus();
  }
  absl::Status Sync() override { return file_.Sync(); }
  absl::Status Close() override { return file_.Close(); }

 private:
  WritableFile& file_;
  CheckpointInfo::Part& part_;
};

// Checksums what is read through it, in ascending order, and reads the gaps
// itself.
class ChecksummingReader final : public ReadableFile {
 public:
  explicit ChecksummingReader(const ReadableFile& file) : file_(file) {}

  std::uint64_t size() const override { return file_.size(); }

  absl::Status ReadAt(std::uint64_t offset,
                      std::span<char> out) const override {
    if (out.empty()) return absl::OkStatus();
    const std::scoped_lock lock(mutex_);
    if (offset < position_ || offset > size() || out.size() > size() - offset) {
      return absl::InternalError("a read that cannot be verified");
    }
    ABSL_RETURN_IF_ERROR(SkipTo(offset));
    return ReadNext(out);
  }

  // Reads the rest, and compares. Also returns any earlier error of the file.
  absl::Status Finish(const Path& path, std::uint32_t expected) {
    const std::scoped_lock lock(mutex_);
    ABSL_RETURN_IF_ERROR(SkipTo(size()));
    if (crc_ == expected) return absl::OkStatus();
    return absl::DataLossError(absl::StrCat(
        path.string(), ": altered: its checksum is ",
        absl::Hex(crc_, absl::kZeroPad8), ", and the manifest says ",
        absl::Hex(expected, absl::kZeroPad8)));
  }

 private:
  struct Share {
    std::size_t size = 0;
    std::uint32_t crc = 0;
    absl::Status status;
  };

  absl::Status SkipTo(std::uint64_t offset) const {
    const auto next_size = [&] {
      return std::min<std::uint64_t>(offset - position_, kScratchBytes);
    };
    std::vector<char> scratch(next_size());
    while (error_.ok() && position_ < offset) {
      ABSL_RETURN_IF_ERROR(ReadNext(std::span(scratch).first(next_size())));
    }
    return error_;
  }

  // Each thread reads and checksums one share of `out`.
  absl::Status ReadNext(std::span<char> out) const {
    std::vector<Share> shares(std::clamp<std::size_t>(
        out.size() / kChunkBytes, 1, at::get_num_threads()));
    at::parallel_for(0, std::ssize(shares), 1, [&](auto begin, auto end) {
      for (auto i = begin; i < end; ++i) {
        const std::size_t from = out.size() * i / shares.size();
        const std::size_t to = out.size() * (i + 1) / shares.size();
        shares[i] = ReadShare(position_ + from, out.subspan(from, to - from));
      }
    });
    for (const Share& share : shares) {
      error_.Update(share.status);
      crc_ = static_cast<std::uint32_t>(absl::ConcatCrc32c(
          absl::crc32c_t{crc_}, absl::crc32c_t{share.crc}, share.size));
    }
    position_ += out.size();
    return error_;
  }

  Share ReadShare(std::uint64_t offset, std::span<char> out) const {
    Share share;
    while (share.status.ok() && share.size < out.size()) {
      const std::span<char> chunk = out.subspan(
          share.size, std::min(kChunkBytes, out.size() - share.size));
      MapPagesNow(chunk);
      share.status = file_.ReadAt(offset + share.size, chunk);
      share.crc = Crc32c({chunk.data(), chunk.size()}, share.crc);
      share.size += chunk.size();
    }
    return share;
  }

  const ReadableFile& file_;
  mutable std::mutex mutex_;
  mutable std::uint64_t position_ = 0;
  mutable std::uint32_t crc_ = 0;
  mutable absl::Status error_;
};

bool IsGitLfsPointer(const ReadableFile& file) {
  constexpr std::string_view kStart = "version https://git-lfs";
  std::string start(kStart.size(), '\0');
  return file.ReadAt(0, start).ok() && start == kStart;
}

absl::StatusOr<TensorFile> ReadPart(FileSystem& files, const Path& folder,
                                    const CheckpointInfo::Part& part,
                                    const ReadOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const auto file, OpenPart(files, folder, part));
  const Path path = PathOfPart(folder, part.name);
  ChecksummingReader reader(*file);
  absl::StatusOr<TensorFile> content = CatchAsStatus(
      [&] { return ReadSafetensors(reader, path.string(), options); });
  // Damage can make the parser fail in any way, so the checksum speaks first.
  ABSL_RETURN_IF_ERROR(reader.Finish(path, part.crc32c));
  return content;
}

// Each of the `catalogs` lists one stretch of every tensor, in the same order.
absl::Status Join(std::span<const Catalog> catalogs, const ReadOptions& options,
                  TensorFile& content) {
  const std::vector<StoredTensor>& listed = catalogs.front().tensors;
  std::vector<std::size_t> order(listed.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](auto i) { return listed[i].position; });
  for (const std::size_t i : order) {
    std::string_view name = listed[i].name;
    if (!absl::ConsumePrefix(&name, options.prefix)) continue;
    const at::Tensor placeholder = content.tensors.at(name);
    const at::Tensor whole =
        at::empty(placeholder.sizes().slice(1), placeholder.options());
    std::int64_t filled = 0;
    for (const Catalog& catalog : catalogs) {
      const StoredTensor& stored = catalog.tensors.at(i);
      TORCH_CHECK(stored.name == listed[i].name, "they list other tensors");
      ABSL_ASSIGN_OR_RETURN(const at::Tensor piece, stored.read(options));
      whole.view(-1).narrow(0, filled, piece.numel()).copy_(piece);
      filled += piece.numel();
    }
    TORCH_CHECK(filled == whole.numel(), "they lack some of ", name);
    content.tensors.Set(std::string(name), whole);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<CheckpointInfo::Part> WritePart(FileSystem& files,
                                               const Path& folder,
                                               const std::string& name,
                                               const TensorFile& content) {
  ABSL_ASSIGN_OR_RETURN(const auto file,
                        files.Create(PathOfPart(folder, name)));
  CheckpointInfo::Part part = {.name = name};
  ChecksummingWriter writer(*file, part);
  ABSL_RETURN_IF_ERROR(
      CatchAsStatus([&] { return WriteSafetensors(content, writer); }));
  ABSL_RETURN_IF_ERROR(writer.Sync());
  ABSL_RETURN_IF_ERROR(writer.Close());
  return part;
}

absl::StatusOr<std::unique_ptr<ReadableFile>> OpenCheckpointFile(
    FileSystem& files, const Path& path) {
  auto file = files.OpenForReading(path);
  if (absl::IsInvalidArgument(file.status())) {
    return absl::DataLossError(file.status().message());
  }
  if (!absl::IsNotFound(file.status())) return file;
  ABSL_ASSIGN_OR_RETURN(const FileKind kind, files.KindOf(path.parent_path()));
  if (kind == FileKind::kMissing) {
    return absl::NotFoundError(absl::StrCat(path.parent_path().string(),
                                            ": removed while it was read"));
  }
  return absl::DataLossError(absl::StrCat(
      path.string(), ": missing, so the folder is not a whole checkpoint"));
}

absl::StatusOr<std::unique_ptr<ReadableFile>> OpenPart(
    FileSystem& files, const Path& folder, const CheckpointInfo::Part& part) {
  const Path path = PathOfPart(folder, part.name);
  ABSL_ASSIGN_OR_RETURN(auto file, OpenCheckpointFile(files, path));
  if (file->size() == part.size) return file;
  if (IsGitLfsPointer(*file)) {
    return absl::DataLossError(absl::StrCat(
        path.string(),
        ": is a Git LFS pointer; `git lfs pull` fetches the file"));
  }
  return absl::DataLossError(absl::StrCat(
      path.string(), file->size() < part.size ? ": truncated" : ": altered",
      ": it has ", file->size(), " bytes, and the manifest says ", part.size));
}

absl::StatusOr<std::map<std::string, TensorFile>> ReadParts(
    FileSystem& files, const Path& folder,
    std::span<const CheckpointInfo::Part> parts, const ReadOptions& options) {
  // A missing or cut file shows before any long read.
  for (const CheckpointInfo::Part& part : parts) {
    ABSL_RETURN_IF_ERROR(OpenPart(files, folder, part).status());
  }
  std::vector<std::size_t> largest_first(parts.size());
  std::iota(largest_first.begin(), largest_first.end(), 0);
  std::ranges::stable_sort(largest_first, std::greater(),
                           [&](std::size_t i) { return parts[i].size; });
  std::vector<absl::StatusOr<TensorFile>> read(parts.size());
  std::atomic<std::size_t> next = 0;
  const auto read_remaining = [&](auto /*begin*/, auto /*end*/) {
    for (std::size_t turn = next++; turn < parts.size(); turn = next++) {
      const std::size_t i = largest_first[turn];
      read[i] = ReadPart(files, folder, parts[i], options);
    }
  };
  // The current GPU and its stream belong to the calling thread.
  if (options.device && !options.device->is_cpu()) {
    read_remaining(0, 0);
  } else {
    at::parallel_for(0, std::ssize(parts), 1, read_remaining);
  }
  std::map<std::string, TensorFile> contents;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(contents[parts[i].name], std::move(read[i]));
  }
  return contents;
}

absl::Status JoinShards(FileSystem& files, const Path& folder,
                        std::span<const CheckpointInfo::Part> shards,
                        const ReadOptions& options, TensorFile& content) {
  std::vector<std::unique_ptr<ReadableFile>> opened;
  std::deque<ChecksummingReader> readers;
  for (const CheckpointInfo::Part& shard : shards) {
    ABSL_ASSIGN_OR_RETURN(opened.emplace_back(),
                          OpenPart(files, folder, shard));
    readers.emplace_back(*opened.back());
  }
  const absl::Status joined = CatchAsStatus([&]() -> absl::Status {
    std::vector<Catalog> catalogs;
    for (const ChecksummingReader& reader : readers) {
      ABSL_ASSIGN_OR_RETURN(catalogs.emplace_back(),
                            CatalogSafetensors(reader));
    }
    return Join(catalogs, options, content);
  });
  for (std::size_t i = 0; i < shards.size(); ++i) {
    ABSL_RETURN_IF_ERROR(readers[i].Finish(PathOfPart(folder, shards[i].name),
                                           shards[i].crc32c));
  }
  return WithContext(joined, absl::StrCat(folder.string(), ": its shards"));
}

absl::Status VerifyPart(FileSystem& files, const Path& folder,
                        const CheckpointInfo::Part& part) {
  ABSL_ASSIGN_OR_RETURN(const auto file, OpenPart(files, folder, part));
  return ChecksummingReader(*file).Finish(PathOfPart(folder, part.name),
                                          part.crc32c);
}

}  // namespace sconce
