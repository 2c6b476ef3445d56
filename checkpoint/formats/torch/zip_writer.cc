#include "sconce/checkpoint/formats/torch/zip_writer.h"

#include <zlib.h>

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sconce/checkpoint/formats/tensors/little_endian.h"

namespace sconce {
namespace {

// A field holds its largest value to say that zip64 has the real one.
constexpr std::uint64_t kFull16 = 0xffff;
constexpr std::uint64_t kFull32 = 0xffffffff;
constexpr std::uint64_t kPlainVersion = 20;
constexpr std::uint64_t kZip64Version = 45;
constexpr std::uint64_t kFirstOfJanuary1980 = 0x21;
constexpr std::uint64_t kAlignment = 64;

std::string U16(std::uint64_t value) { return LittleEndian(value, 2); }
std::string U32(std::uint64_t value) { return LittleEndian(value, 4); }
std::string U64(std::uint64_t value) { return LittleEndian(value, 8); }

std::string ExtraField(std::string_view id, std::string_view body) {
  return absl::StrCat(id, U16(body.size()), body);
}

std::string Zip64Field(std::string_view body) {
  return body.empty() ? "" : ExtraField(U16(1), body);
}

}  // namespace

absl::Status ZipWriter::Add(std::string_view name, std::string_view bytes) {
  const bool is_large = bytes.size() >= zip64_from_;
  const bool is_far = offset_ >= zip64_from_;
  const std::string size = U32(is_large ? kFull32 : bytes.size());
  const std::string wide_sizes =
      is_large ? U64(bytes.size()) + U64(bytes.size()) : "";
  const uLong crc =
      crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  // What both headers have: version, flags, method, time, date, CRC, both
  // sizes, and the name's length.
  const std::string shared = absl::StrCat(
      U16(is_large || is_far ? kZip64Version : kPlainVersion), U16(0), U16(0),
      U16(0), U16(kFirstOfJanuary1980), U32(crc), size, size, U16(name.size()));

  const auto local_header = [&](std::uint64_t padding) {
    const std::string extra =
        Zip64Field(wide_sizes) + ExtraField("FB", std::string(padding, 'Z'));
    return absl::StrCat("PK\x03\x04", shared, U16(extra.size()), name, extra);
  };
  const std::uint64_t excess = (offset_ + local_header(0).size()) % kAlignment;
  const std::string header = local_header((kAlignment - excess) % kAlignment);
  ABSL_RETURN_IF_ERROR(out_.Append(header));
  ABSL_RETURN_IF_ERROR(out_.Append(bytes));

  const std::string extra =
      Zip64Field(wide_sizes + (is_far ? U64(offset_) : ""));
  // The zeros: no comment, the first disk, no attributes of either kind.
  absl::StrAppend(&directory_, "PK\x01\x02", U16(kZip64Version), shared,
                  U16(extra.size()), U16(0), U16(0), U16(0), U32(0),
                  U32(is_far ? kFull32 : offset_), name, extra);
  offset_ += header.size() + bytes.size();
  ++entries_;
  return absl::OkStatus();
}

absl::Status ZipWriter::Finish() {
  const std::uint64_t size = directory_.size();
  if (offset_ + size >= zip64_from_ || entries_ >= kFull16) {
    const std::string record =
        absl::StrCat(U16(kZip64Version), U16(kZip64Version), U32(0), U32(0),
                     U64(entries_), U64(entries_), U64(size), U64(offset_));
    absl::StrAppend(&directory_, "PK\x06\x06", U64(record.size()), record,
                    "PK\x06\x07", U32(0), U64(offset_ + size), U32(1));
  }
  const std::string count = U16(std::min(entries_, kFull16));
  absl::StrAppend(&directory_, "PK\x05\x06", U16(0), U16(0), count, count,
                  U32(std::min(size, kFull32)), U32(std::min(offset_, kFull32)),
                  U16(0));
  return out_.Append(directory_);
}

}  // namespace sconce
