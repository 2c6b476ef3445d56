#include "sconce/trainer/run/fitted_file.h"

#include <string>
#include <utility>
#include <vector>

#include "sconce/base/context.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/state.h"
#include "sconce/trainer/run/folder.h"
#include "sconce/trainer/run/sealed_file.h"

namespace sconce::internal {
namespace {

// FittedData in the types that a StateRegistry stores.
struct Stored {
  DataSpec spec;
  TensorDict tensors;
  std::vector<std::string> keys;
  std::vector<std::string> values;

  int input_kind = 0;

  StateRegistry Declare(int format_version) {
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
    if (format_version == 1) return state;
    state.Add("spec/input_kind", &input_kind);
    state.Add("spec/multi_label", &spec.multi_label);
    state.Add("spec/target_shape", &spec.target_shape);
    state.Add("spec/class_counts", &spec.class_counts);
    state.Add("spec/counted_samples", &spec.counted_samples);
    state.Add("spec/extra_inputs", &spec.extra_inputs);
    return state;
  }
};

}  // namespace

TensorFile EncodeFittedData(const FittedData& fitted) {
  Stored stored = {.spec = fitted.spec,
                   .tensors = fitted.preprocessing.tensors,
                   .input_kind = static_cast<int>(fitted.spec.input_kind)};
  for (const auto& [key, value] : fitted.preprocessing.metadata) {
    stored.keys.push_back(key);
    stored.values.push_back(value);
  }
  return OrThrow(stored.Declare(fitted.format_version).Capture());
}

std::shared_ptr<const FittedData> DecodeFittedData(const TensorFile& file,
                                                   int format_version) {
  Stored stored;
  OrThrow(stored.Declare(format_version).Restore(file));
  TORCH_CHECK(stored.keys.size() == stored.values.size(),
              "is damaged: its keys and values do not pair");
  stored.spec.input_kind = static_cast<InputKind>(stored.input_kind);
  stored.spec.float32_targets = format_version == 1;
  FittedData fitted = {.spec = stored.spec,
                       .preprocessing = {.tensors = stored.tensors},
                       .format_version = format_version};
  for (std::size_t i = 0; i < stored.keys.size(); ++i)
    fitted.preprocessing.metadata[stored.keys[i]] = stored.values[i];
  return std::make_shared<FittedData>(std::move(fitted));
}

void WriteFittedData(FileSystem& files, const std::filesystem::path& run_dir,
                     const FittedData& fitted) {
  WriteSealedFile(files, run_dir / kPreprocessingName,
                  {fitted.format_version, EncodeFittedData(fitted)});
}

std::shared_ptr<const FittedData> ReadFittedData(
    FileSystem& files, const std::filesystem::path& run_dir) {
  const std::filesystem::path path = run_dir / kPreprocessingName;
  std::shared_ptr<const FittedData> fitted;
  if (const auto file = ReadSealedFile(files, path))
    InContext(path.string(),
              [&] { fitted = DecodeFittedData(file->content, file->version); });
  return fitted;
}

}  // namespace sconce::internal
