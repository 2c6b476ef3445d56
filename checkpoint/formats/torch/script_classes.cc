#include "sconce/checkpoint/formats/torch/script_classes.h"

#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/tensors/names.h"

namespace sconce {
namespace {

class ClassReader {
 public:
  absl::StatusOr<ScriptClasses> Read(ZipReader& zip) && {
    for (const ZipReader::Entry& entry : zip.entries()) {
      std::string_view path = entry.name;
      path.remove_prefix(path.find('/') + 1);
      if (!absl::ConsumePrefix(&path, "code/") ||
          !absl::ConsumeSuffix(&path, ".py")) {
        continue;
      }
      ABSL_RETURN_IF_ERROR(Spend(entry.bytes));
      ABSL_ASSIGN_OR_RETURN(const std::string code, zip.ReadAll(entry));
      const absl::Status read =
          ReadCode(absl::StrReplaceAll(path, {{"/", "."}}), code);
      if (!read.ok()) return WithContext(read, Quoted(entry.name));
    }
    return std::move(classes_);
  }

 private:
  absl::Status Spend(std::uint64_t bytes) {
    if (bytes > bytes_left_) {
      return absl::InvalidArgumentError(
          absl::StrCat("its code takes more than the limit of ",
                       kMostScriptCodeBytes, " bytes"));
    }
    bytes_left_ -= bytes;
    return absl::OkStatus();
  }

  // A class's own lines are indented by two spaces, and its methods' by more.
  absl::Status ReadCode(std::string_view package, std::string_view code) {
    ScriptClass* current = nullptr;
    for (std::string_view line : absl::StrSplit(code, '\n')) {
      if (absl::ConsumePrefix(&line, "class ")) {
        std::string name = absl::StrCat(
            package, ".", line.substr(0, line.find_first_of("(:")));
        ABSL_RETURN_IF_ERROR(Spend(name.size() + sizeof(ScriptClass)));
        current = &classes_[std::move(name)];
        current->is_module = line.ends_with("(Module):");
      } else if (current == nullptr) {
        continue;
      } else if (absl::ConsumePrefix(&line, "  __parameters__ = ")) {
        ABSL_RETURN_IF_ERROR(ReadNames(line, current->parameters));
      } else if (absl::ConsumePrefix(&line, "  __buffers__ = ")) {
        current->lists_buffers = true;
        ABSL_RETURN_IF_ERROR(ReadNames(line, current->buffers));
      } else if (line.starts_with("  def __setstate__(")) {
        current->has_own_state = true;
      }
    }
    return absl::OkStatus();
  }

  // PyTorch writes `["weight", "bias", ]`, and escapes nothing in the names.
  absl::Status ReadNames(std::string_view list,
                         absl::flat_hash_set<std::string>& names) {
    if (list == "[]") return absl::OkStatus();
    if (!absl::ConsumePrefix(&list, "[\"") ||
        !absl::ConsumeSuffix(&list, "\", ]")) {
      return absl::DataLossError(
          "a list of parameters or buffers is malformed");
    }
    for (const std::string_view name : absl::StrSplit(list, "\", \"")) {
      ABSL_RETURN_IF_ERROR(Spend(sizeof(std::string)));
      names.emplace(name);
    }
    return absl::OkStatus();
  }

  ScriptClasses classes_;
  std::uint64_t bytes_left_ = kMostScriptCodeBytes;
};

}  // namespace

absl::StatusOr<ScriptClasses> ReadScriptClasses(ZipReader& zip) {
  return ClassReader().Read(zip);
}

}  // namespace sconce
