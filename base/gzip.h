#ifndef SCONCE_BASE_GZIP_H_
#define SCONCE_BASE_GZIP_H_

#include <span>
#include <string_view>

#include "sconce/base/byte_source.h"

namespace sconce::internal {

inline constexpr std::string_view kGzipMagic = "\x1f\x8b";

// Unpacks the gzip members in `packed`, through zlib. A truncated or damaged
// stream is an error.
ByteSource Gunzipped(ByteSource packed);

// Unpacks three times as fast, through libdeflate. Returns false unless `bytes`
// are one sound member that just fills `out`; Gunzipped then says what is
// wrong, if anything is.
bool TryUnpackAtOnce(std::string_view bytes, std::span<char> out);

}  // namespace sconce::internal

#endif  // SCONCE_BASE_GZIP_H_
