#include "sconce/trainer/data/table/read/shards.h"

#include <glob.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <set>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "sconce/base/gzip.h"
#include "sconce/trainer/data/table/values/words.h"

namespace sconce::internal {
namespace {

namespace fs = std::filesystem;

std::string ExtensionOf(const fs::path& path) {
  const std::string name = absl::AsciiStrToLower(path.filename().string());
  return fs::path(absl::StripSuffix(name, ".gz")).extension();
}

TableFormat FormatOf(const fs::path& path) {
  const std::string extension = ExtensionOf(path);
  if (IsOneOf(extension, {".parquet", ".parq", ".pq"}))
    return TableFormat::kParquet;
  return IsOneOf(extension, {".jsonl", ".ndjson", ".json"})
             ? TableFormat::kJsonLines
             : TableFormat::kDelimited;
}

// A folder's .txt and .json files are more often notes on the data.
bool IsTable(const fs::path& path) {
  return FormatOf(path) == TableFormat::kParquet ||
         IsOneOf(ExtensionOf(path), {".csv", ".tsv", ".jsonl", ".ndjson"});
}

// Such as ".DS_Store", Spark's "_SUCCESS", and the folder of a run.
bool IsNoData(const fs::path& path) {
  const std::string name = path.filename();
  std::error_code error;
  return name.starts_with('.') || name.starts_with('_') ||
         fs::exists(path / "format_version", error);
}

struct Listing {
  // The folder that the files' names start from. Empty for a file alone.
  fs::path root;
  std::vector<fs::path> files;
};

absl::StatusOr<Listing> ListFolder(const fs::path& folder) {
  Listing listing = {.root = folder};
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end;
       !error && entry != end && listing.files.size() <= kMostShards;
       entry.increment(error)) {
    std::error_code ignored;
    if (IsNoData(entry->path())) {
      entry.disable_recursion_pending();
    } else if (IsTable(entry->path()) && !entry->is_directory(ignored)) {
      listing.files.push_back(entry->path());
    }
  }
  if (error) return absl::ErrnoToStatus(error.value(), "cannot be listed");
  if (listing.files.empty()) {
    return absl::NotFoundError(
        "is a folder without a .csv, .tsv, .jsonl or .parquet file; a glob "
        "such as FOLDER/*.txt names others");
  }
  for (const fs::path& file : listing.files) {
    if (FormatOf(file) == FormatOf(listing.files[0])) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        "holds both ", Quoted(listing.files[0].filename().string()), " and ",
        Quoted(file.filename().string()),
        ", which may be the same rows; choose with a glob such as FOLDER/*",
        ExtensionOf(file)));
  }
  return listing;
}

absl::StatusOr<Listing> ListMatches(const fs::path& pattern) {
  // The folders that exist are taken as they are spelt.
  std::error_code error;
  fs::path root = pattern.parent_path();
  while (!root.empty() && !fs::exists(root, error)) root = root.parent_path();
  const std::string escaped = absl::StrCat(
      absl::StrReplaceAll(
          root.string(),
          {{"\\", "\\\\"}, {"[", "\\["}, {"*", "\\*"}, {"?", "\\?"}}),
      pattern.string().substr(root.string().size()));
  glob_t found = {};
  const absl::Cleanup release = [&] { globfree(&found); };
  Listing listing = {.root = root.empty() ? "." : root};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): only GLOB_TILDE is unsafe.
  const int code = glob(escaped.c_str(), GLOB_ERR, nullptr, &found);
  if (code != 0 && code != GLOB_NOMATCH)
    return absl::UnavailableError("has a folder that cannot be listed");
  for (const fs::path file : std::span(found.gl_pathv, found.gl_pathc)) {
    if (!IsNoData(file) && !fs::is_directory(file, error))
      listing.files.push_back(file);
  }
  if (listing.files.empty()) return absl::NotFoundError("matches no file");
  return listing;
}

absl::StatusOr<Listing> List(const std::string& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (fs::is_regular_file(status)) return Listing{.files = {path}};
  if (fs::is_directory(status)) return ListFolder(path);
  if (!error)
    return absl::InvalidArgumentError("is a pipe or device, and not a file");
  if (path.find_first_of("*?[") != std::string::npos) return ListMatches(path);
  return absl::ErrnoToStatus(error.value(), "cannot be opened");
}

fs::path Identity(const fs::path& file) {
  std::error_code error;
  return fs::weakly_canonical(file, error);
}

class FileInMemory : public ReadableFile {
 public:
  explicit FileInMemory(std::string_view bytes) : bytes_(bytes) {}

  std::uint64_t size() const override { return bytes_.size(); }
  absl::Status ReadAt(std::uint64_t offset,
                      std::span<char> out) const override {
    if (offset > size() || out.size() > size() - offset)
      return absl::DataLossError("truncated");
    bytes_.copy(out.data(), out.size(), offset);
    return absl::OkStatus();
  }

 private:
  std::string_view bytes_;
};

ByteSource Limited(ByteSource bytes, std::uint64_t most) {
  return [bytes = std::move(bytes), most, total = std::uint64_t{0}](
             std::span<char> out) mutable -> absl::StatusOr<std::size_t> {
    ABSL_ASSIGN_OR_RETURN(const std::size_t count, bytes(out));
    total += count;
    if (total > most) return UnpacksToMoreThan(most);
    return count;
  };
}

// Runs ahead while the packing is unlike any table's, so that a file beyond the
// limit is refused at the speed of unpacking, and not at that of parsing.
absl::Status CheckPacking(const ByteSource& packed, std::uint64_t most) {
  std::uint64_t taken = 0;
  const ByteSource unpacked =
      Limited(Gunzipped([&](std::span<char> out) {
                absl::StatusOr<std::size_t> count =
                    packed(out.first(std::min<std::size_t>(out.size(), 512)));
                taken += count.value_or(0);
                return count;
              }),
              most);
  std::string piece(1 << 18, '\0');
  for (std::uint64_t given = 0;;) {
    ABSL_ASSIGN_OR_RETURN(const std::size_t count, unpacked(piece));
    given += count;
    if (count == 0 || given <= 100 * taken) return absl::OkStatus();
  }
}

absl::Status CheckIsText(std::string_view head) {
  if (head.starts_with("PAR1\x15")) {
    return absl::InvalidArgumentError(
        "is a Parquet file; end its name in .parquet");
  }
  for (const char* magic : {"PK\3\4", "\xD0\xCF\x11\xE0", "\x28\xB5\x2F\xFD",
                            "\xFD\x37zXZ", "BZh91AY"}) {
    if (!head.starts_with(magic)) continue;
    return absl::InvalidArgumentError(
        "is a workbook, or packed otherwise than with gzip; unpack it, or save "
        "the table as CSV");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Shard>> ListShards(
    const std::string& path, std::span<const std::string> others) {
  ABSL_ASSIGN_OR_RETURN(Listing listing, List(path));
  if (listing.files.size() > kMostShards) {
    return absl::InvalidArgumentError(
        absl::StrCat("has more than the limit of ", kMostShards, " files"));
  }
  std::set<fs::path> taken;
  for (const std::string& other : others) {
    // Whoever reads it reports its errors.
    const Listing its = List(other).value_or(Listing());
    for (const fs::path& file : its.files) taken.insert(Identity(file));
  }
  if (!listing.root.empty() && !taken.empty()) {
    std::erase_if(listing.files, [&](const fs::path& file) {
      return taken.contains(Identity(file));
    });
  }
  if (listing.files.empty())
    return absl::InvalidArgumentError("has only files that are held out");
  std::ranges::sort(listing.files, [](const fs::path& a, const fs::path& b) {
    return strverscmp(a.c_str(), b.c_str()) < 0;
  });
  std::vector<Shard> shards;
  shards.reserve(listing.files.size());
  for (const fs::path& file : listing.files) {
    shards.push_back(
        {.name = listing.root.empty() ? fs::path()
                                      : file.lexically_proximate(listing.root),
         .format = FormatOf(file),
         .open = [file = file.string()]()
             -> absl::StatusOr<std::shared_ptr<const ReadableFile>> {
           return LocalFileSystem().OpenForReading(file);
         }});
  }
  return shards;
}

Shard ShardInMemory(std::string_view bytes, TableFormat format) {
  return {.format = format, .open = [bytes] {
            return std::shared_ptr<const ReadableFile>(
                std::make_shared<FileInMemory>(bytes));
          }};
}

std::uint64_t MostUnpackedBytes(const ReadableFile& file,
                                std::optional<std::uint64_t> given) {
  return given.value_or(std::max<std::uint64_t>(200 * file.size(), 256 << 20));
}

absl::Status UnpacksToMoreThan(std::uint64_t most) {
  return absl::InvalidArgumentError(
      absl::StrCat("unpacks to more than ", most,
                   " bytes; to read it, raise data.max_unpacked_bytes"));
}

absl::StatusOr<ByteSource> OpenBytes(const Shard& shard,
                                     std::optional<std::uint64_t> given) {
  ABSL_ASSIGN_OR_RETURN(const auto file, shard.open());
  std::array<char, 8> first = {};
  ABSL_ASSIGN_OR_RETURN(const std::size_t size, BytesOf(file)(first));
  const std::string_view head(first.data(), size);
  ABSL_RETURN_IF_ERROR(CheckIsText(head));
  if (!head.starts_with(kGzipMagic)) return BytesOf(file);
  const std::uint64_t most = MostUnpackedBytes(*file, given);
  ABSL_RETURN_IF_ERROR(CheckPacking(BytesOf(file), most));
  return Limited(Gunzipped(BytesOf(file)), most);
}

}  // namespace sconce::internal
