#ifndef SCONCE_TRAINER_DATA_GZIP_H_
#define SCONCE_TRAINER_DATA_GZIP_H_

#include <zlib.h>

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"

namespace sconce {

// Reads bytes in memory from start to end, unpacking them if they are gzipped.
class MaybeGzipReader {
 public:
  // `bytes` must outlive the reader.
  explicit MaybeGzipReader(std::string_view bytes);
  ~MaybeGzipReader();

  // Returns how much of `out` it filled: less than all only at the end. A
  // truncated or damaged stream is an error.
  absl::StatusOr<std::size_t> Read(std::span<char> out);

  // No stream of this length holds more.
  std::size_t most_bytes() const { return most_bytes_; }

 private:
  std::string_view rest_;
  std::size_t most_bytes_;
  // Null for plain bytes.
  std::unique_ptr<z_stream> stream_;
  bool between_members_ = false;
};

// Three times as fast as the reader. False unless `bytes` are one sound gzip
// member that just fills `out`; the reader then says what is wrong, if anything
// is.
bool TryUnpackAtOnce(std::string_view bytes, std::span<char> out);

}  // namespace sconce

#endif  // SCONCE_TRAINER_DATA_GZIP_H_
