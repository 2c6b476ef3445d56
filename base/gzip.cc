#include "sconce/base/gzip.h"

#include <libdeflate.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <memory>
#include <new>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace sconce::internal {
namespace {

class Inflater {
 public:
  explicit Inflater(ByteSource packed) : packed_(std::move(packed)) {
    constexpr int kGzipOnly = 16;
    if (inflateInit2(&stream_, kGzipOnly + MAX_WBITS) != Z_OK)
      throw std::bad_alloc();
  }
  ~Inflater() { inflateEnd(&stream_); }

  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;

  absl::StatusOr<std::size_t> Read(std::span<char> out) {
    // zlib counts in 32 bits.
    const std::size_t room = std::min<std::size_t>(out.size(), 1 << 30);
    stream_.next_out = reinterpret_cast<Bytef*>(out.data());
    stream_.avail_out = room;
    while (stream_.avail_out > 0) {
      if (stream_.avail_in == 0) {
        ABSL_ASSIGN_OR_RETURN(stream_.avail_in, packed_(buffer_));
        stream_.next_in = reinterpret_cast<Bytef*>(buffer_.data());
      }
      if (between_members_ && stream_.avail_in == 0) break;
      // Tapes and block devices pad a file with zeros.
      if (between_members_ && *stream_.next_in == 0) {
        ++stream_.next_in;
        --stream_.avail_in;
        continue;
      }
      const int code = inflate(&stream_, Z_NO_FLUSH);
      between_members_ = code == Z_STREAM_END;
      if (between_members_) {
        inflateReset(&stream_);
      } else if (code == Z_BUF_ERROR) {
        return absl::DataLossError("truncated: the gzip stream ends early");
      } else if (code != Z_OK) {
        return absl::DataLossError(absl::StrCat(
            "damaged gzip stream: ", stream_.msg ? stream_.msg : zError(code)));
      }
    }
    return room - stream_.avail_out;
  }

 private:
  ByteSource packed_;
  std::array<char, 1 << 16> buffer_ = {};
  z_stream stream_ = {};
  bool between_members_ = false;
};

}  // namespace

ByteSource Gunzipped(ByteSource packed) {
  return [inflater = std::make_shared<Inflater>(std::move(packed))](
             std::span<char> out) { return inflater->Read(out); };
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

}  // namespace sconce::internal
