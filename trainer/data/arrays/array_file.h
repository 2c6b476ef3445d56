#ifndef SCONCE_TRAINER_DATA_ARRAYS_ARRAY_FILE_H_
#define SCONCE_TRAINER_DATA_ARRAYS_ARRAY_FILE_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "sconce/trainer/data/arrays/array.h"
#include "sconce/trainer/data/arrays/npz.h"
#include "sconce/trainer/data/files/mapped_file.h"

namespace sconce::internal {

// An array with rows and elements, and where it is from.
struct SourcedArray : Array {
  // The file, and the name in it if it has one.
  std::string source;

  bool holds_floats() const {
    return kind == ElementKind::kFloat || kind == ElementKind::kBFloat;
  }
  // The number of values in a row.
  std::int64_t columns() const { return row_bytes() / element_bytes; }

  template <typename... Parts>
  absl::Status Fault(const Parts&... parts) const {
    return absl::InvalidArgumentError(absl::StrCat(source, ": ", parts...));
  }
};

// A .npy, .npz or safetensors file, as its content tells. Errors name it.
class ArrayFile {
 public:
  static absl::StatusOr<ArrayFile> Open(const std::string& path,
                                        std::uint64_t max_unpacked_bytes);

  // The one array of a .npy file has the empty name.
  bool Has(const std::string& name) const { return readers_.contains(name); }
  std::size_t size() const { return readers_.size(); }
  std::vector<std::string> names() const;
  const std::string& path() const { return path_; }

  // `given`, unless the file is a .npy or that is empty. Then the only array,
  // or the first of the `usual` names in any case. An error says to set
  // `field`.
  absl::StatusOr<std::string> Choose(
      std::string_view field, const std::string& given,
      std::span<const std::string_view> usual) const;

  // The file must have `name`. The array may outlive it.
  absl::StatusOr<SourcedArray> Read(const std::string& name) const;

 private:
  std::string path_;
  std::shared_ptr<const MappedFile> file_;
  ArrayReaders readers_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_ARRAYS_ARRAY_FILE_H_
