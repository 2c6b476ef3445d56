#ifndef SCONCE_TRAINER_DATA_ARRAYS_ARRAY_H_
#define SCONCE_TRAINER_DATA_ARRAYS_ARRAY_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

namespace sconce::internal {

enum class ElementKind : std::uint8_t {
  kBool,
  kSigned,
  kUnsigned,
  kFloat,
  kBFloat,
  // Strings padded with zeros: of bytes, and of 32-bit characters.
  kBytes,
  kCharacters,
};

// An array as a file holds it: in either order of bytes and of dimensions, and
// at any alignment. Its rows are along the first dimension.
struct Array {
  ElementKind kind = ElementKind::kUnsigned;
  std::size_t element_bytes = 1;
  bool big_endian = false;
  // The first index varies fastest.
  bool fortran_order = false;
  std::vector<std::int64_t> shape;
  std::string_view bytes;
  // Keeps `bytes` alive.
  std::shared_ptr<const void> owner;

  bool holds_integers() const {
    return kind == ElementKind::kSigned || kind == ElementKind::kUnsigned;
  }
  bool holds_strings() const {
    return kind == ElementKind::kBytes || kind == ElementKind::kCharacters;
  }

  // The rest need at least one dimension and one element.
  std::int64_t rows() const { return shape.front(); }
  std::size_t row_bytes() const { return bytes.size() / rows(); }

  // Writes `count` rows from `first` on, in C order and little-endian.
  void CopyRows(std::int64_t first, std::int64_t count, char* out) const;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_ARRAYS_ARRAY_H_
