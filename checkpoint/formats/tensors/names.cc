#include "sconce/checkpoint/formats/tensors/names.h"

#include <algorithm>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace sconce {

std::string Quoted(std::string_view text) {
  constexpr std::size_t kMostBytes = 120;
  return absl::StrCat("\"", absl::Utf8SafeCEscape(text.substr(0, kMostBytes)),
                      text.size() > kMostBytes ? "...\"" : "\"");
}

std::string FirstFew(std::span<const std::string> names, std::size_t few) {
  std::string list = absl::StrJoin(
      names.first(std::min(few, names.size())), ", ",
      [](std::string* out, const std::string& name) { *out += Quoted(name); });
  if (names.size() > few) {
    absl::StrAppend(&list, " and ", names.size() - few, " more");
  }
  return list;
}

absl::Status InFile(const absl::Status& status, std::string_view file_name) {
  if (status.ok()) return status;
  const std::string start = absl::StrCat(file_name, ": ");
  if (status.message().starts_with(start)) return status;
  return {status.code(), absl::StrCat(start, status.message())};
}

std::size_t ParallelWrapperLength(std::span<const std::string> names) {
  constexpr std::string_view kWrapper = "module.";
  std::size_t length = 0;
  const auto is_wrapped = [&](std::string_view name) {
    return name.size() > length + kWrapper.size() &&
           name.substr(length).starts_with(kWrapper);
  };
  while (!names.empty() && std::ranges::all_of(names, is_wrapped)) {
    length += kWrapper.size();
  }
  return length;
}

void StripWrappers(std::span<std::string> names) {
  constexpr std::string_view kCompiled = "_orig_mod";
  for (std::string& name : names) {
    if (name.find(kCompiled) == std::string::npos) continue;
    std::vector<std::string_view> parts = absl::StrSplit(name, '.');
    // The last part names the tensor, not a module.
    const auto last = parts.end() - 1;
    parts.erase(std::remove(parts.begin(), last, kCompiled), last);
    name = absl::StrJoin(parts, ".");
  }
  const std::size_t length = ParallelWrapperLength(names);
  for (std::string& name : names) name.erase(0, length);
}

}  // namespace sconce
