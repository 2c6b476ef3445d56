#include "sconce/trainer/data/arrays/array.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <stdexcept>
#include <string>

#include "sconce/trainer/data/files/mapped_file.h"

namespace sconce::internal {
namespace {

// Copies a part of a Fortran array in C order, and returns the end of the copy.
// `stride` is that of the first of the part's dimensions, in bytes.
char* CopyTransposed(const char* from, std::span<const std::int64_t> shape,
                     std::size_t stride, std::size_t element_bytes, char* out) {
  if (shape.empty()) return std::copy_n(from, element_bytes, out);
  for (std::int64_t i = 0; i < shape.front(); ++i, from += stride) {
    out = CopyTransposed(from, shape.subspan(1), stride * shape.front(),
                         element_bytes, out);
  }
  return out;
}

}  // namespace

void Array::CopyRows(std::int64_t first, std::int64_t count, char* out) const {
  const std::size_t size = row_bytes();
  if (fortran_order && size > element_bytes) {
    for (std::int64_t i = 0; i < count; ++i) {
      CopyTransposed(&bytes[(first + i) * element_bytes],
                     std::span(shape).subspan(1), rows() * element_bytes,
                     element_bytes, out + i * size);
    }
  } else {
    std::memcpy(out, &bytes[first * size], count * size);
  }
  if (const absl::Status read = CheckMappedBytes(bytes); !read.ok()) {
    throw std::runtime_error(std::string(read.message()));
  }
  if (!big_endian || kind == ElementKind::kBytes) return;
  const std::size_t word = kind == ElementKind::kCharacters ? 4 : element_bytes;
  for (std::size_t i = 0; i < count * size; i += word) {
    std::reverse(out + i, out + i + word);
  }
}

}  // namespace sconce::internal
