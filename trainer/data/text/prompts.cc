#include "sconce/trainer/data/text/prompts.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "sconce/base/logging.h"
#include "sconce/base/status.h"
#include "sconce/trainer/data/mapped_file.h"
#include "sconce/trainer/data/table/text_source.h"

namespace sconce::internal {

absl::StatusOr<std::string> ReadText(const std::string& path,
                                     const std::string& encoding) {
  ABSL_ASSIGN_OR_RETURN(const auto file, MappedFile::Open(path));
  ABSL_ASSIGN_OR_RETURN(ByteSource bytes, MemoryOpener(file->bytes())());
  bool guessed = false;
  const ByteSource source = Decoded(std::move(bytes), encoding, &guessed);
  std::string text;
  text.reserve(file->size());
  std::string piece(1 << 16, '\0');
  while (true) {
    const absl::StatusOr<std::size_t> count = source(piece);
    if (!count.ok()) {
      return WithContext(
          count.status(),
          absl::StrCat(path, ": line ", std::ranges::count(text, '\n') + 1));
    }
    if (*count == 0) break;
    text.append(piece, 0, *count);
  }
  if (guessed) {
    LOG(WARNING) << path
                 << ": is not UTF-8, and is read as Windows-1252; "
                    "data.encoding names another";
  }
  return text;
}

absl::Status Prompts::Read(std::string_view prompt, const std::string& path,
                           const std::string& encoding, Encoder encode) {
  const auto add = [&](std::string_view text, std::int64_t line) {
    const absl::StatusOr<at::Tensor> ids = encode(text, line);
    if (ids.ok() && ids->numel() > 0) rows_.push_back(*ids);
    return ids.status();
  };
  const std::string source = prompt.empty() ? path : "prompt";
  if (prompt.empty()) {
    ABSL_ASSIGN_OR_RETURN(const std::string content, ReadText(path, encoding));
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
