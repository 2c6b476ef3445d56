#include "sconce/tools/checkpoint_cli/convert.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "sconce/base/file_system.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/checkpoint.h"
#include "sconce/checkpoint/formats/file_format.h"
#include "sconce/checkpoint/formats/tensors/element_types.h"
#include "sconce/checkpoint/formats/tensors/names.h"
#include "sconce/checkpoint/formats/tensors/tensor_bytes.h"
#include "sconce/checkpoint/formats/weights.h"
#include "sconce/tools/checkpoint_cli/input.h"
#include "sconce/tools/checkpoint_cli/text.h"
#include "sconce/tools/checkpoint_cli/values.h"
#include "sconce/trainer/run/folder.h"

namespace sconce {
namespace {

using Path = std::filesystem::path;

constexpr auto kShortTypeNames =
    std::to_array<std::pair<std::string_view, at::ScalarType>>({
        {"fp64", at::kDouble},
        {"double", at::kDouble},
        {"fp32", at::kFloat},
        {"float", at::kFloat},
        {"fp16", at::kHalf},
        {"half", at::kHalf},
        {"bf16", at::kBFloat16},
    });

absl::StatusOr<std::optional<at::ScalarType>> ParseType(std::string_view text) {
  if (text.empty()) return std::nullopt;
  const std::string name =
      absl::AsciiStrToLower(absl::StripPrefix(text, "torch."));
  for (const auto& [short_name, type] : kShortTypeNames) {
    if (name == short_name) return type;
  }
  const ElementType* known = FindElementType(&ElementType::python, name);
  // LibTorch cannot cast to pairs of 4-bit values, and e8m0 has no sign.
  if (known != nullptr && at::isFloatingType(known->type) &&
      known->type != at::kFloat4_e2m1fn_x2 &&
      known->type != at::kFloat8_e8m0fnu) {
    return known->type;
  }
  return absl::InvalidArgumentError(
      absl::StrCat("--dtype needs a floating type such as float32, float16 or "
                   "bfloat16, not ",
                   Quoted(text)));
}

bool AreSame(const Path& a, const Path& b) {
  std::error_code error;
  return std::filesystem::equivalent(a, b, error);
}

Path FolderOf(const Path& file) {
  return file.has_parent_path() ? file.parent_path() : ".";
}

bool IsIndex(const Path& path) {
  const auto file = LocalFileSystem().OpenForReading(path);
  if (!file.ok()) return false;
  std::string head(std::min<std::uint64_t>((*file)->size(), kFormatHeadBytes),
                   0);
  if (!(*file)->ReadAt(0, head).ok()) return false;
  const absl::StatusOr<FileFormat> format = DetectFormat(head);
  return format.ok() && *format == FileFormat::kShardIndex;
}

// Any file in a model's folder, or beside an index, could be a shard.
bool MayBePartOf(const Path& input, const Path& file) {
  if (AreSame(input, file)) return true;
  const Path folder = IsIndex(input) ? FolderOf(input) : input;
  std::error_code error;
  for (Path above = std::filesystem::canonical(FolderOf(file), error);
       above.has_relative_path(); above = above.parent_path()) {
    if (AreSame(folder, above)) return true;
  }
  return false;
}

// One of a newer format counts too.
bool IsCheckpoint(const Path& folder) {
  const auto info = ReadCheckpointInfo(LocalFileSystem(), folder);
  return info.ok() || absl::IsUnimplemented(info.status());
}

absl::Status CheckOutput(const Path& input, const Path& output, bool force) {
  const auto refuse = [&](std::string_view cause) {
    return absl::InvalidArgumentError(
        absl::StrCat(output.string(), ": ", cause));
  };
  if (PathExists(output) && MayBePartOf(input, output)) {
    return refuse("writing it could destroy the input; choose another name");
  }
  ABSL_RETURN_IF_ERROR(internal::CheckSparesRunFiles(output));
  if (IsCheckpoint(FolderOf(output))) {
    return refuse("lies in a checkpoint's folder; choose another output");
  }
  if (PathExists(output / "")) return refuse("is a folder");
  if (PathExists(output) && !force) {
    return refuse("exists; add --force to replace it");
  }
  return absl::OkStatus();
}

// Tied tensors stay tied.
void Cast(TensorDict& tensors, at::ScalarType type, std::ostream& err) {
  // Holds each source too, so that no other tensor takes its identity.
  absl::flat_hash_map<std::string, std::pair<at::Tensor, at::Tensor>> casts;
  tensors.Transform([&](const std::string& name, const at::Tensor& tensor) {
    auto& [source, cast] = casts[ViewIdentity(tensor)];
    if (cast.defined()) return cast;
    source = tensor;
    cast = Converted(tensor, {.dtype = type});
    if (cast.dtype() == tensor.dtype()) return cast;
    const std::int64_t lost = CountTooLarge(tensor, type);
    if (lost > 0) {
      err << "checkpoint: warning: " << Quoted(name) << " has "
          << Counted(lost, "value") << " beyond the range of " << TypeName(type)
          << '\n';
    }
    return cast;
  });
}

}  // namespace

absl::Status Convert(const CheckpointCommand& command, std::ostream& out,
                     std::ostream& err) {
  ABSL_ASSIGN_OR_RETURN(const auto type, ParseType(command.dtype));
  absl::StatusOr<ToolInput> input = ReadToolInput(command.paths[0], command);
  if (!input.ok()) {
    return absl::IsResourceExhausted(input.status())
               ? input.status()
               : absl::InvalidArgumentError(input.status().message());
  }
  const Path& output = command.paths[1];
  ABSL_RETURN_IF_ERROR(CheckOutput(input->path, output, command.force));
  TensorFile content = {.metadata = std::move(input->content.metadata)};
  content.tensors.Merge(input->content.tensors, command.add_prefix);
  if (type) Cast(content.tensors, *type, err);
  ABSL_RETURN_IF_ERROR(WriteWeights(content, output));
  out << output.string() << ": wrote "
      << Counted(content.tensors.size(), "tensor") << '\n';
  return absl::OkStatus();
}

}  // namespace sconce
