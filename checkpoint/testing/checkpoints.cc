#include "sconce/checkpoint/testing/checkpoints.h"

#include <ATen/ATen.h>

#include "absl/strings/str_replace.h"
#include "sconce/checkpoint/store/manifest.h"

namespace sconce {

Checkpoint MarkedCheckpoint(std::int64_t step, int mark,
                            std::optional<double> score) {
  Checkpoint checkpoint = {.step = step, .epoch = step / 4, .score = score};
  checkpoint.parts[kModelPart].tensors = {
      {"encoder.weight", at::full({2, 3}, mark, at::kFloat)},
      {"head.weight", at::full({3}, mark, at::kFloat)}};
  checkpoint.parts["optimizer"].tensors = {
      {"steps", at::full({}, mark, at::kLong)}};
  return checkpoint;
}

int MarkOf(const Checkpoint& checkpoint) {
  const int mark =
      checkpoint.parts.at("optimizer").tensors.at("steps").item<int>();
  const Checkpoint expected = MarkedCheckpoint(checkpoint.step, mark);
  for (const auto& [part, content] : expected.parts) {
    for (const auto& [name, tensor] : content.tensors) {
      EXPECT_TRUE(tensor.equal(checkpoint.parts.at(part).tensors.at(name)))
          << name;
    }
  }
  return mark;
}

int MarkOf(const std::filesystem::path& folder) {
  const auto checkpoint = ReadCheckpoint(LocalFileSystem(), folder);
  EXPECT_OK(checkpoint);
  return checkpoint.ok() ? MarkOf(*checkpoint) : -1;
}

std::vector<std::string> NamesIn(const std::filesystem::path& folder) {
  const auto names = LocalFileSystem().List(folder);
  EXPECT_OK(names);
  return names.value_or(std::vector<std::string>());
}

void ChangeByte(const std::filesystem::path& path, std::size_t offset) {
  std::string bytes = ReadTestFile(path);
  bytes.at(offset) ^= 3;
  WriteTestFile(path, bytes);
}

void ChangeLastByte(const std::filesystem::path& path) {
  ChangeByte(path, std::filesystem::file_size(path) - 1);
}

void EditManifest(const std::filesystem::path& folder, std::string_view from,
                  std::string_view to) {
  std::string text = ReadTestFile(folder / kManifestName);
  text.resize(text.rfind("  \"self\""));
  EXPECT_EQ(absl::StrReplaceAll({{from, to}}, &text), 1) << from;
  WriteTestFile(folder / kManifestName, SealManifest(text));
}

}  // namespace sconce
