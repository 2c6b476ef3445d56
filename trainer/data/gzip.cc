#include "sconce/trainer/data/gzip.h"

#include <libdeflate.h>
#include <zlib.h>

#include <algorithm>
#include <new>

#include "absl/strings/str_cat.h"

namespace sconce {
namespace {

constexpr std::size_t kBestDeflateRatio = 1032;
// zlib counts in 32 bits.
constexpr std::size_t kLargestPiece = std::size_t{1} << 30;

}  // namespace

MaybeGzipReader::MaybeGzipReader(std::string_view bytes)
    : rest_(bytes), most_bytes_(bytes.size()) {
  if (!bytes.starts_with("\x1f\x8b")) return;
  most_bytes_ *= kBestDeflateRatio;
  stream_ = std::make_unique<z_stream>();
  constexpr int kGzipOnly = 16;
  if (inflateInit2(stream_.get(), kGzipOnly + MAX_WBITS) != Z_OK) {
    throw std::bad_alloc();
  }
}

MaybeGzipReader::~MaybeGzipReader() {
  if (stream_ != nullptr) inflateEnd(stream_.get());
}

absl::StatusOr<std::size_t> MaybeGzipReader::Read(std::span<char> out) {
  if (stream_ == nullptr) {
    const std::size_t count = rest_.copy(out.data(), out.size());
    rest_.remove_prefix(count);
    return count;
  }
  std::size_t filled = 0;
  while (filled < out.size() && !(between_members_ && rest_.empty())) {
    const std::size_t offered = std::min(rest_.size(), kLargestPiece);
    const std::size_t wanted = std::min(out.size() - filled, kLargestPiece);
    stream_->next_in =
        reinterpret_cast<Bytef*>(const_cast<char*>(rest_.data()));
    stream_->avail_in = offered;
    stream_->next_out = reinterpret_cast<Bytef*>(out.data() + filled);
    stream_->avail_out = wanted;
    const int code = inflate(stream_.get(), Z_NO_FLUSH);
    rest_.remove_prefix(offered - stream_->avail_in);
    filled += wanted - stream_->avail_out;
    between_members_ = code == Z_STREAM_END;
    if (between_members_) {
      inflateReset(stream_.get());
    } else if (code == Z_BUF_ERROR) {
      return absl::DataLossError("truncated: the gzip stream ends early");
    } else if (code != Z_OK) {
      return absl::DataLossError(absl::StrCat(
          "damaged gzip stream: ", stream_->msg ? stream_->msg : zError(code)));
    }
  }
  return filled;
}

bool TryUnpackAtOnce(std::string_view bytes, std::span<char> out) {
  libdeflate_decompressor* const decompressor = libdeflate_alloc_decompressor();
  if (decompressor == nullptr) throw std::bad_alloc();
  std::size_t used = 0;
  const libdeflate_result result = libdeflate_gzip_decompress_ex(
      decompressor, bytes.data(), bytes.size(), out.data(), out.size(), &used,
      /*actual_out_nbytes_ret=*/nullptr);
  libdeflate_free_decompressor(decompressor);
  return result == LIBDEFLATE_SUCCESS && used == bytes.size();
}

}  // namespace sconce
