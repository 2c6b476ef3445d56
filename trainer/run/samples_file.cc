#include "sconce/trainer/run/samples_file.h"

#include <cstring>
#include <utility>
#include <vector>

#include "sconce/base/context.h"
#include "sconce/base/status.h"
#include "sconce/trainer/run/folder.h"
#include "sconce/trainer/run/sealed_file.h"

namespace sconce::internal {
namespace {

template <typename T>
constexpr at::ScalarType kTypeOf = sizeof(T) == 1 ? at::kByte : at::kLong;

template <typename T>
at::Tensor View(const std::vector<T>& values) {
  if (values.empty()) return at::empty({0}, kTypeOf<T>);
  return at::from_blob(const_cast<T*>(values.data()), {std::ssize(values)},
                       kTypeOf<T>);
}

template <typename T>
void Copy(const at::Tensor& tensor, std::vector<T>& values) {
  TORCH_CHECK(tensor.scalar_type() == kTypeOf<T>,
              "is damaged: a list has the wrong type");
  values.resize(tensor.numel());
  if (!values.empty())
    std::memcpy(values.data(), tensor.contiguous().const_data_ptr(),
                tensor.nbytes());
}

}  // namespace

TensorDict EncodeSplitRecord(const SplitRecord& record) {
  return {{"keys", View(record.keys)},
          {"splits", View(record.splits)},
          {"trained_before", View(record.trained_before)}};
}

std::shared_ptr<const SplitRecord> DecodeSplitRecord(
    const TensorDict& tensors) {
  auto record = std::make_shared<SplitRecord>();
  Copy(tensors.at("keys"), record->keys);
  Copy(tensors.at("splits"), record->splits);
  Copy(tensors.at("trained_before"), record->trained_before);
  TORCH_CHECK(record->keys.size() == record->splits.size(),
              "is damaged: its keys and splits do not pair");
  return record;
}

void WriteSamples(FileSystem& files, const std::filesystem::path& run_dir,
                  RunSamples samples) {
  const StateRegistry state;
  samples.fingerprint.DeclareState(state.Scope("fingerprint"));
  TensorFile content = OrThrow(state.Capture());
  content.tensors.Merge(EncodeSplitRecord(*samples.record));
  WriteSealedFile(files, run_dir / kSamplesName,
                  {.content = std::move(content)});
}

std::optional<RunSamples> ReadSamples(FileSystem& files,
                                      const std::filesystem::path& run_dir) {
  const std::filesystem::path path = run_dir / kSamplesName;
  const std::optional<SealedFile> file = ReadSealedFile(files, path);
  if (!file.has_value()) return std::nullopt;
  RunSamples samples;
  StateRegistry state;
  samples.fingerprint.DeclareState(state.Scope("fingerprint"));
  InContext(path.string(), [&] {
    OrThrow(state.Restore(file->content, Strictness::kLenient));
    samples.record = DecodeSplitRecord(file->content.tensors);
  });
  return samples;
}

}  // namespace sconce::internal
