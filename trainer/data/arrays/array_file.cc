#include "sconce/trainer/data/arrays/array_file.h"

#include <vector>

#include "absl/strings/match.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/safetensors_header.h"
#include "sconce/checkpoint/formats/tensors/names.h"
#include "sconce/trainer/data/arrays/npy.h"

namespace sconce::internal {
namespace {

absl::StatusOr<ElementKind> KindOf(at::ScalarType type) {
  if (type == at::kBool) return ElementKind::kBool;
  if (type == at::kBFloat16) return ElementKind::kBFloat;
  if (type == at::kHalf || type == at::kFloat || type == at::kDouble) {
    return ElementKind::kFloat;
  }
  if (at::isIntegralType(type, /*includeBool=*/false)) {
    return at::isSignedType(type) ? ElementKind::kSigned
                                  : ElementKind::kUnsigned;
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "holds the type ", at::toString(type), "; convert it to float32"));
}

absl::StatusOr<ArrayReaders> ListSafetensors(const MappedFile& file) {
  ABSL_ASSIGN_OR_RETURN(const auto places, PlacesInSafetensors(file));
  ArrayReaders readers;
  for (const TensorPlace& place : places) {
    readers[place.name] = [&file, place]() -> absl::StatusOr<Array> {
      ABSL_ASSIGN_OR_RETURN(const ElementKind kind, KindOf(place.type));
      return Array{.kind = kind,
                   .element_bytes = at::elementSize(place.type),
                   .shape = place.shape,
                   .bytes = file.bytes().substr(place.offset, place.bytes)};
    };
  }
  return readers;
}

absl::StatusOr<ArrayReaders> List(const MappedFile& file,
                                  std::uint64_t max_unpacked_bytes) {
  const std::string_view bytes = file.bytes();
  if (bytes.starts_with(kNpyMagic)) {
    return ArrayReaders{{"", [bytes] { return ParseNpy(bytes); }}};
  }
  if (bytes.starts_with("PK\x03\x04")) {
    return ListNpz(file, bytes, max_unpacked_bytes);
  }
  // A length of 8 bytes, and then JSON.
  if (bytes.size() > 8 && bytes[8] == '{') return ListSafetensors(file);
  return absl::InvalidArgumentError("is not a .npy, .npz or safetensors file");
}

}  // namespace

absl::StatusOr<ArrayFile> ArrayFile::Open(const std::string& path,
                                          std::uint64_t max_unpacked_bytes) {
  ArrayFile opened;
  opened.path_ = path;
  ABSL_ASSIGN_OR_RETURN(opened.file_, MappedFile::Open(path));
  absl::StatusOr<ArrayReaders> readers =
      List(*opened.file_, max_unpacked_bytes);
  ABSL_RETURN_IF_ERROR(WithContext(readers.status(), path));
  if (readers->empty()) {
    return absl::InvalidArgumentError(path + ": holds no arrays");
  }
  opened.readers_ = *std::move(readers);
  return opened;
}

std::vector<std::string> ArrayFile::names() const {
  std::vector<std::string> names;
  names.reserve(size());
  for (const auto& [name, reader] : readers_) names.push_back(name);
  return names;
}

absl::StatusOr<std::string> ArrayFile::Choose(
    std::string_view field, const std::string& given,
    std::span<const std::string_view> usual) const {
  const std::vector<std::string> names = this->names();
  if (size() == 1 && (given.empty() || Has(""))) return names.front();
  if (Has(given)) return given;
  for (const std::string_view wanted : usual) {
    for (const std::string& name : names) {
      if (given.empty() && absl::EqualsIgnoreCase(name, wanted)) return name;
    }
  }
  return absl::NotFoundError(
      absl::StrCat(path_, ": has no array ",
                   given.empty() ? "with a usual name" : Quoted(given),
                   "; set ", field, " to one of ", FirstFew(names, 10)));
}

absl::StatusOr<SourcedArray> ArrayFile::Read(const std::string& name) const {
  const std::string source =
      name.empty() ? path_ : absl::StrCat(path_, ": ", Quoted(name));
  const absl::StatusOr<Array> read = readers_.at(name)();
  ABSL_RETURN_IF_ERROR(WithContext(read.status(), source));
  SourcedArray array = {*read, source};
  if (array.owner == nullptr) array.owner = file_;
  if (array.shape.empty() || array.bytes.empty()) {
    return array.Fault("has no rows of values");
  }
  return array;
}

}  // namespace sconce::internal
