#include "sconce/trainer/run/fitted_file.h"

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/base/files.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/crc32c.h"
#include "sconce/checkpoint/formats/safetensors.h"
#include "sconce/checkpoint/state.h"
#include "sconce/trainer/run/folder.h"

namespace sconce::internal {
namespace {

constexpr int kVersion = 1;
constexpr char kVersionKey[] = "format_version";
constexpr char kChecksumKey[] = "crc32c";

// FittedData in the types that a StateRegistry stores.
struct Stored {
  DataSpec spec;
  TensorDict tensors;
  std::vector<std::string> keys;
  std::vector<std::string> values;

  StateRegistry Declare() {
    StateRegistry state;
    state.Add("spec/input_shape", &spec.input_shape);
    state.Add("spec/num_classes", &spec.num_classes);
    state.Add("spec/class_names", &spec.class_names);
    state.Add("spec/target_names", &spec.target_names);
    state.Add("spec/target_means", &spec.target_means);
    state.Add("spec/target_deviations", &spec.target_deviations);
    state.Add("spec/vocabulary_size", &spec.vocabulary_size);
    state.Add("tensors", &tensors);
    state.Add("metadata/keys", &keys);
    state.Add("metadata/values", &values);
    return state;
  }
};

// A changed byte in a mean would otherwise only make predictions wrong.
std::string ChecksumOf(const TensorFile& file) {
  std::uint32_t crc = 0;
  for (const auto& [key, value] : file.metadata) {
    if (key != kChecksumKey) crc = Crc32c(absl::StrCat(key, "=", value), crc);
  }
  for (const auto& [name, tensor] :
       std::map(file.tensors.begin(), file.tensors.end())) {
    const at::Tensor dense = tensor.cpu().contiguous();
    crc = Crc32c(absl::StrCat(name, ":", static_cast<int>(dense.scalar_type()),
                              ":", absl::StrJoin(dense.sizes(), ",")),
                 crc);
    crc = Crc32c(
        {static_cast<const char*>(dense.const_data_ptr()), dense.nbytes()},
        crc);
  }
  return absl::StrCat(crc);
}

absl::StatusOr<FittedData> Decode(TensorFile file) {
  int version = 0;
  if (absl::SimpleAtoi(file.metadata[kVersionKey], &version) &&
      version > kVersion) {
    return absl::UnimplementedError(absl::StrCat(
        "has format version ", version, ", and this release reads up to ",
        kVersion, "; use a newer one"));
  }
  if (ChecksumOf(file) != file.metadata[kChecksumKey]) {
    return absl::DataLossError(
        "is damaged: its checksum does not match; restore it from a copy");
  }
  file.metadata.erase(kVersionKey);
  file.metadata.erase(kChecksumKey);
  Stored stored;
  ABSL_RETURN_IF_ERROR(stored.Declare().Restore(file).status());
  if (stored.keys.size() != stored.values.size()) {
    return absl::DataLossError("is damaged: its keys and values do not pair");
  }
  FittedData fitted = {.spec = stored.spec,
                       .preprocessing = {.tensors = stored.tensors}};
  for (std::size_t i = 0; i < stored.keys.size(); ++i) {
    fitted.preprocessing.metadata[stored.keys[i]] = stored.values[i];
  }
  return fitted;
}

}  // namespace

void WriteFittedData(FileSystem& files, const std::filesystem::path& run_dir,
                     const DataModule& data) {
  const TensorFile preprocessing = data.Preprocessing();
  Stored stored = {.spec = data.spec(), .tensors = preprocessing.tensors};
  for (const auto& [key, value] : preprocessing.metadata) {
    stored.keys.push_back(key);
    stored.values.push_back(value);
  }
  TensorFile file = OrThrow(stored.Declare().Capture());
  file.metadata[kVersionKey] = absl::StrCat(kVersion);
  file.metadata[kChecksumKey] = ChecksumOf(file);
  OrThrow(WriteFileAtomically(
      files, run_dir / kPreprocessingName,
      [&](WritableFile& out) { return WriteSafetensors(file, out); }));
}

std::shared_ptr<const FittedData> ReadFittedData(
    FileSystem& files, const std::filesystem::path& run_dir) {
  const std::string path = run_dir / kPreprocessingName;
  const auto in = files.OpenForReading(path);
  if (absl::IsNotFound(in.status())) return nullptr;
  OrThrow(in.status());
  const auto fitted = Decode(OrThrow(ReadSafetensors(**in, path)));
  OrThrow(WithContext(fitted.status(), path));
  return std::make_shared<FittedData>(*fitted);
}

}  // namespace sconce::internal
