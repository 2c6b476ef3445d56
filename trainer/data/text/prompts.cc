#include "sconce/trainer/data/text/prompts.h"

#include "absl/status/status_macros.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "sconce/base/status.h"
#include "sconce/base/text_decoder.h"
#include "sconce/trainer/data/files/mapped_file.h"
#include "sconce/trainer/data/files/version_1_encoding.h"

namespace sconce::internal {

absl::StatusOr<std::string> ReadText(const std::string& path,
                                     const std::string& encoding,
                                     const FittedData* fitted) {
  ABSL_ASSIGN_OR_RETURN(const auto file, MappedFile::Open(path));
  const bool is_version_1 = fitted != nullptr && fitted->format_version == 1;
  absl::StatusOr<std::string> text = DecodeText(
      file->bytes(),
      {is_version_1 ? EncodingInVersion1(BytesOf(file), encoding) : encoding,
       "data.encoding"});
  ABSL_RETURN_IF_ERROR(WithContext(text.status(), path));
  return text;
}

absl::Status Prompts::Read(std::string_view prompt, const std::string& path,
                           const std::string& encoding,
                           const FittedData& fitted, Encoder encode) {
  const auto add = [&](std::string_view text, std::int64_t line) {
    const absl::StatusOr<at::Tensor> ids = encode(text, line);
    if (ids.ok() && ids->numel() > 0) rows_.push_back(*ids);
    return ids.status();
  };
  const std::string source = prompt.empty() ? path : "prompt";
  if (prompt.empty()) {
    ABSL_ASSIGN_OR_RETURN(const std::string content,
                          ReadText(path, encoding, &fitted));
    const std::string lines =
        absl::StrReplaceAll(content, {{"\r\n", "\n"}, {"\r", "\n"}});
    std::int64_t line = 0;
    for (const std::string_view text : absl::StrSplit(lines, '\n')) {
      ++line;
      if (text.empty()) continue;
      ABSL_RETURN_IF_ERROR(WithContext(add(text, line), source));
    }
  } else {
    ABSL_RETURN_IF_ERROR(WithContext(add(prompt, 1), source));
  }
  if (!rows_.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(source + ": has nothing to continue");
}

TensorDict Prompts::Gather(const BatchRequest& request) {
  const auto indices = request.indices.accessor<const std::int64_t, 1>();
  std::vector<at::Tensor> rows(indices.size(0));
  for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = rows_.at(indices[i]);
  return {{"input", at::stack(rows)}};
}

absl::Status CheckNoPrompt(std::string_view prompt) {
  if (prompt.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "prompt: training has no use for one; give it when you predict");
}

}  // namespace sconce::internal
