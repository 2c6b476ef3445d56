#include "sconce/checkpoint/formats/torch/zip_reader.h"

#include <zip.h>

#include <algorithm>
#include <string_view>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sconce/checkpoint/formats/tensors/names.h"

namespace sconce {
namespace {

// Deflate spends at least 2 bits on a run of 258 bytes.
constexpr std::uint64_t kMostDeflateRatio = 1032;

// Serves a ReadableFile to libzip.
struct Source {
  static zip_int64_t Serve(void* self, void* data, zip_uint64_t length,
                           zip_source_cmd_t command) {
    return static_cast<Source*>(self)->Do(command, data, length);
  }

  zip_int64_t Do(zip_source_cmd_t command, void* data, zip_uint64_t length) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_OPEN:
      case ZIP_SOURCE_CLOSE:
      case ZIP_SOURCE_FREE:
        return 0;
      case ZIP_SOURCE_READ:
        return Read({static_cast<char*>(data), length});
      case ZIP_SOURCE_SEEK:
        return Seek(data, length);
      case ZIP_SOURCE_TELL:
        return static_cast<zip_int64_t>(offset);
      case ZIP_SOURCE_STAT:
        return Stat(*static_cast<zip_stat_t*>(data));
      case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&error, data, length);
      default:
        zip_error_set(&error, ZIP_ER_OPNOTSUPP, 0);
        return -1;
    }
  }

  zip_int64_t Read(std::span<char> out) {
    out = out.first(std::min<std::uint64_t>(out.size(), file.size() - offset));
    read_status.Update(file.ReadAt(offset, out));
    if (!read_status.ok()) {
      zip_error_set(&error, ZIP_ER_READ, 0);
      return -1;
    }
    offset += out.size();
    return std::ssize(out);
  }

  zip_int64_t Seek(void* arguments, zip_uint64_t length) {
    const zip_int64_t target = zip_source_seek_compute_offset(
        offset, file.size(), arguments, length, &error);
    if (target < 0) return -1;
    offset = target;
    return 0;
  }

  zip_int64_t Stat(zip_stat_t& stat) const {
    zip_stat_init(&stat);
    stat.size = file.size();
    stat.valid |= ZIP_STAT_SIZE;
    return sizeof stat;
  }

  const ReadableFile& file;
  std::uint64_t offset = 0;
  zip_error_t error = {};
  // The file's own error, which says more than libzip's.
  absl::Status read_status;
};

absl::Status DamagedArchive(std::string_view cause) {
  return absl::DataLossError(
      absl::StrCat("is a truncated or damaged zip archive: ", cause));
}

}  // namespace

struct ZipReader::State {
  Source source;
  std::unique_ptr<zip_t, decltype(&zip_discard)> archive = {nullptr,
                                                            &zip_discard};
  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> open_entry = {nullptr,
                                                                   &zip_fclose};
  std::string open_name;
};

ZipReader::ZipReader(const ReadableFile& file)
    : state_(new State{.source = {.file = file}}) {}

ZipReader::~ZipReader() = default;

absl::StatusOr<std::unique_ptr<ZipReader>> ZipReader::Open(
    const ReadableFile& file) {
  std::unique_ptr<ZipReader> reader(new ZipReader(file));
  State& state = *reader->state_;
  zip_error_t error = {};
  zip_source_t* source =
      zip_source_function_create(&Source::Serve, &state.source, &error);
  if (source != nullptr) {
    state.archive.reset(zip_open_from_source(source, ZIP_RDONLY, &error));
  }
  if (state.archive == nullptr) {
    zip_source_free(source);
    const int code = zip_error_code_zip(&error);
    const absl::Status damaged =
        DamagedArchive(code == ZIP_ER_NOZIP || code == ZIP_ER_TRUNCATED_ZIP
                           ? "it has no directory at its end"
                           : zip_error_strerror(&error));
    zip_error_fini(&error);
    return state.source.read_status.ok() ? damaged : state.source.read_status;
  }
  ABSL_RETURN_IF_ERROR(reader->ListEntries());
  return reader;
}

absl::Status ZipReader::ListEntries() {
  zip_t* archive = state_->archive.get();
  std::uint64_t unclaimed = state_->source.file.size();
  const zip_int64_t count = zip_get_num_entries(archive, 0);
  for (zip_int64_t i = 0; i < count; ++i) {
    zip_stat_t stat;
    if (zip_stat_index(archive, i, ZIP_FL_ENC_RAW, &stat) != 0) {
      return DamagedArchive(zip_strerror(archive));
    }
    const bool is_stored = stat.comp_method == ZIP_CM_STORE;
    if (!is_stored && stat.comp_method != ZIP_CM_DEFLATE) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the record ", Quoted(stat.name), " has the compression method ",
          stat.comp_method, ", but only deflate is supported"));
    }
    if (stat.comp_size > unclaimed ||
        (is_stored ? stat.size != stat.comp_size
                   : stat.size / kMostDeflateRatio > stat.comp_size)) {
      return DamagedArchive(absl::StrCat(
          Quoted(stat.name), " claims bytes that the file does not hold"));
    }
    unclaimed -= stat.comp_size;
    has_crcs_ = has_crcs_ || stat.crc != 0;
    entries_.push_back({stat.name, stat.index, stat.size, is_stored});
  }
  return absl::OkStatus();
}

absl::Status ZipReader::EntryError() const {
  if (!state_->source.read_status.ok()) return state_->source.read_status;
  zip_error_t* error = state_->open_entry == nullptr
                           ? zip_get_error(state_->archive.get())
                           : zip_file_get_error(state_->open_entry.get());
  std::string_view cause = zip_error_strerror(error);
  if (error->zip_err == ZIP_ER_OK) cause = "its length is not as claimed";
  if (error->zip_err == ZIP_ER_CRC) cause = "its CRC does not match";
  return absl::DataLossError(absl::StrCat(
      "the record ", Quoted(state_->open_name), " is damaged: ", cause));
}

absl::Status ZipReader::Start(const Entry& entry) {
  state_->open_name = entry.name;
  state_->open_entry.reset(
      zip_fopen_index(state_->archive.get(), entry.index, 0));
  return state_->open_entry == nullptr ? EntryError() : absl::OkStatus();
}

absl::Status ZipReader::Read(std::span<char> out) {
  while (!out.empty()) {
    const zip_int64_t count =
        zip_fread(state_->open_entry.get(), out.data(), out.size());
    if (count <= 0) return EntryError();
    out = out.subspan(count);
  }
  return absl::OkStatus();
}

absl::Status ZipReader::Finish() {
  // libzip compares the CRC when a read meets the end.
  char beyond = 0;
  zip_file_t* entry = state_->open_entry.get();
  if (zip_fread(entry, &beyond, 1) == 0 ||
      (!has_crcs_ && zip_file_get_error(entry)->zip_err == ZIP_ER_CRC)) {
    return absl::OkStatus();
  }
  return EntryError();
}

absl::Status ZipReader::ReadPieces(const Entry& entry, std::string* kept) {
  constexpr std::uint64_t kPieceBytes = std::uint64_t{256} << 10;
  ABSL_RETURN_IF_ERROR(Start(entry));
  std::string piece;
  for (std::uint64_t left = entry.bytes; left > 0; left -= piece.size()) {
    piece.resize(std::min(left, kPieceBytes));
    ABSL_RETURN_IF_ERROR(Read(piece));
    if (kept != nullptr) *kept += piece;
  }
  return Finish();
}

absl::StatusOr<std::string> ZipReader::ReadAll(const Entry& entry) {
  std::string bytes;
  ABSL_RETURN_IF_ERROR(ReadPieces(entry, &bytes));
  return bytes;
}

absl::Status ZipReader::Check(const Entry& entry) {
  return ReadPieces(entry, nullptr);
}

absl::StatusOr<std::uint64_t> ZipReader::OffsetOf(const Entry& entry) {
  // libzip does not tell, but it passes reads of a stored entry straight on.
  char first = 0;
  ABSL_RETURN_IF_ERROR(Start(entry));
  ABSL_RETURN_IF_ERROR(Read({&first, 1}));
  return state_->source.offset - 1;
}

}  // namespace sconce
