#include "sconce/config/load.h"

#include <algorithm>
#include <deque>
#include <memory>
#include <set>
#include <span>
#include <system_error>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "sconce/base/file_system.h"
#include "sconce/base/files.h"
#include "sconce/base/text_decoder.h"
#include "sconce/config/merge/draft.h"
#include "sconce/config/merge/links.h"
#include "sconce/config/merge/lookup.h"
#include "sconce/config/merge/merger.h"
#include "sconce/config/merge/misplaced.h"
#include "sconce/config/parse/json_parser.h"
#include "sconce/config/parse/scalar_parser.h"
#include "sconce/config/parse/syntax.h"
#include "sconce/config/parse/text_parser.h"
#include "sconce/config/schema/config_limits.h"
#include "sconce/config/schema/value.h"
#include "sconce/config/schema/violation.h"
#include "sconce/config/validate.h"

namespace sconce {
namespace {

// Returns a config's text in UTF-8, with a line feed at the end of each line.
absl::StatusOr<std::string> PlainText(std::string_view bytes) {
  ABSL_ASSIGN_OR_RETURN(const std::string decoded, internal::DecodeText(bytes));
  // A mark may be doubled, and DOS ends a file with a character.
  const std::string_view text =
      absl::StripSuffix(absl::StripPrefix(decoded, "\uFEFF"), "\x1A");
  if (std::ranges::any_of(text, [](char c) {
        return absl::ascii_iscntrl(c) && !absl::ascii_isspace(c);
      })) {
    return absl::InvalidArgumentError(
        "is binary, or UTF-16 without a byte-order mark; save a config as "
        "UTF-8");
  }
  return absl::StrReplaceAll(text,
                             {{"\r\r\n", "\n"}, {"\r\n", "\n"}, {"\r", "\n"}});
}

using Path = std::filesystem::path;

constexpr std::string_view kBaseField = "base";
constexpr size_t kMaxFileBytes = 2 * kMaxPrintedBytes;

std::string TooLargeMessage() {
  return absl::StrCat("is larger than the limit of ", kMaxConfigBytes,
                      " bytes");
}

bool IsTooLarge(std::string_view text) {
  return text.size() >
         (text.starts_with(kLargeConfigLine) ? kMaxFileBytes : kMaxConfigBytes);
}

// Reads no more than the first line of a file that is too large.
absl::StatusOr<std::string> ReadConfigFile(const Path& path) {
  ABSL_ASSIGN_OR_RETURN(const auto file,
                        LocalFileSystem().OpenForReading(path));
  std::string head(kLargeConfigLine.size(), '\0');
  const bool is_large = file->size() > kMaxConfigBytes &&
                        file->ReadAt(0, head).ok() && head == kLargeConfigLine;
  return ReadFile(LocalFileSystem(), path,
                  is_large ? kMaxFileBytes : kMaxConfigBytes);
}

// The same for every name of one file.
Path IdentityOf(const Path& file) {
  std::error_code error;
  const Path canonical = std::filesystem::canonical(file, error);
  return error ? file : canonical;
}

// Only a default can still be relative.
void ResolveDefaultPaths(Message& message, const Path& folder) {
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    if (field->message_type() != nullptr) {
      for (const int index : ValueIndices(message, *field)) {
        ResolveDefaultPaths(MutableMessage(message, *field, index), folder);
      }
    } else if (field->has_default_value() && IsString(*field) &&
               RulesOf(*field).path()) {
      const auto path = std::get<std::string>(GetScalar(message, *field));
      if (path.empty()) continue;
      SetScalar(message, *field, kWholeField,
                ResolvePath(path, folder).string());
    }
  }
}

class Loader {
 public:
  Loader(Message& config, Path working_folder)
      : config_(config), working_folder_(std::move(working_folder)) {}

  absl::Status MergeText(const ConfigSource& text) {
    return Merge(text.text, {.name = text.name, .folder = working_folder_});
  }

  absl::Status MergeFile(const Path& name) {
    const Path file = ResolvePath(name.string(), working_folder_);
    ABSL_ASSIGN_OR_RETURN(const std::string bytes, ReadConfigFile(file));
    return MergeFileBytes(file, bytes);
  }

  absl::Status MergeOverride(const std::string& text) {
    const Source& source =
        sources_.emplace_back(Source{.name = text,
                                     .folder = working_folder_,
                                     .syntax = Source::Syntax::kOverride});
    if (text.size() > kMaxConfigBytes)
      return source.Error(1, TooLargeMessage());
    const size_t equals = text.find('=');
    if (equals == std::string::npos) {
      return source.Error(1, "expected path=value");
    }
    const auto steps = ParsePath(
        absl::StripAsciiWhitespace(std::string_view(text).substr(0, equals)));
    if (!steps.ok()) return source.Error(1, steps.status().message());
    absl::Status set = Merger(draft_, source)
                           .SetInside(config_, FieldPath(), *steps,
                                      {.kind = Node::Kind::kUnparsed,
                                       .line = 1,
                                       .text = text.substr(equals + 1)});
    const std::string misplaced =
        set.ok() ? "" : DescribeMisplacedField(config_, *steps);
    return misplaced.empty() ? std::move(set) : source.Error(1, misplaced);
  }

  absl::Status Finish() {
    ABSL_RETURN_IF_ERROR(ResolveLinks(config_, draft_, working_folder_));
    FillDefaults(&config_);
    if (NestingDepth(config_) > kMaxConfigDepth) {
      return absl::InvalidArgumentError(
          absl::StrCat("with their defaults, ", TooDeepMessage()));
    }
    ResolveDefaultPaths(config_, working_folder_);
    const auto violation = FindViolation(config_);
    return violation ? draft_.Blame(*violation) : absl::OkStatus();
  }

 private:
  absl::Status MergeFileBytes(const Path& file, std::string_view bytes) {
    open_files_.push_back(IdentityOf(file));
    merged_files_.insert(open_files_.back());
    ABSL_RETURN_IF_ERROR(
        Merge(bytes, {.name = file.string(), .folder = file.parent_path()}));
    open_files_.pop_back();
    return absl::OkStatus();
  }

  absl::Status Merge(std::string_view bytes, Source named) {
    Source& source = sources_.emplace_back(std::move(named));
    const absl::StatusOr<std::string> text =
        IsTooLarge(bytes) ? absl::InvalidArgumentError(TooLargeMessage())
                          : PlainText(bytes);
    if (!text.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat(source.name, ": ", text.status().message()));
    }
    const bool json =
        absl::EndsWithIgnoreCase(source.name, ".json") || LooksLikeJson(*text);
    if (json) source.syntax = Source::Syntax::kJson;
    absl::StatusOr<Node> parsed =
        json ? ParseJsonFile(*text, source) : ParseTextFile(*text, source);
    if (!parsed.ok() && LooksLikeYaml(source.name, *text)) {
      return absl::InvalidArgumentError(absl::StrCat(
          source.name,
          ": looks like YAML, but a config is Protobuf's text format, as in "
          "`trainer { max_epochs: 3 }`, or JSON; `yq -o json` converts YAML to "
          "that"));
    }
    ABSL_ASSIGN_OR_RETURN(Node root, std::move(parsed));
    ABSL_RETURN_IF_ERROR(MergeBases(root, source));
    return Merger(draft_, source).MergeFields(config_, FieldPath(), root);
  }

  // Takes the `base` fields out of `root`, and merges the files that they name.
  absl::Status MergeBases(Node& root, const Source& source) {
    if (config_.GetDescriptor()->FindFieldByName(kBaseField) != nullptr) {
      return absl::OkStatus();
    }
    size_t count = 0;
    for (const Node& field : root.children) {
      if (field.name != kBaseField) continue;
      for (const Node& base : field.kind == Node::Kind::kList
                                  ? std::span(field.children)
                                  : std::span(&field, 1)) {
        if (++count > kMaxBaseFiles) return TooManyBases(base, source);
        ABSL_RETURN_IF_ERROR(MergeBase(base, source));
      }
    }
    std::erase_if(root.children,
                  [](const Node& field) { return field.name == kBaseField; });
    return absl::OkStatus();
  }

  absl::Status MergeBase(const Node& base, const Source& source) {
    if (!base.IsString() || base.text.empty() ||
        absl::StrContains(base.text, '\0')) {
      return source.Error(
          base.line,
          absl::StrCat("base: expected a file's name in quotes, not ",
                       base.Describe()));
    }
    const Path file = ResolvePath(base.text, source.folder);
    const Path identity = IdentityOf(file);
    std::string cycle;
    for (auto open = std::ranges::find(open_files_, identity);
         open != open_files_.end(); ++open) {
      absl::StrAppend(&cycle, open->filename().string(), " -> ");
    }
    if (!cycle.empty()) {
      return source.Error(base.line,
                          absl::StrCat("base files form a cycle: ", cycle,
                                       identity.filename().string()));
    }
    // Merging a shared base again would undo what was built on it since.
    if (merged_files_.contains(identity)) return absl::OkStatus();
    if (++base_count_ > kMaxBaseFiles) return TooManyBases(base, source);
    const auto bytes = ReadConfigFile(file);
    if (!bytes.ok()) {
      return source.Error(base.line,
                          absl::StrCat("base: ", bytes.status().message()));
    }
    return MergeFileBytes(file, *bytes);
  }

  static absl::Status TooManyBases(const Node& base, const Source& source) {
    return source.Error(base.line, absl::StrCat("more than the limit of ",
                                                kMaxBaseFiles, " base files"));
  }

  Message& config_;
  const Path working_folder_;
  // A deque, since the draft points to its items.
  std::deque<Source> sources_;
  Draft draft_;
  std::vector<Path> open_files_;
  std::set<Path> merged_files_;
  size_t base_count_ = 0;
};

}  // namespace

absl::Status LoadConfig(const ConfigRequest& request, Message* config) {
  std::error_code error;
  const Path working_folder = std::filesystem::absolute(
      request.working_folder.empty() ? "." : request.working_folder, error);
  if (error) {
    return absl::ErrnoToStatus(error.value(), "cannot find the current folder");
  }
  const std::unique_ptr<Message> loaded(config->New());
  Loader loader(*loaded, working_folder);
  for (const ConfigSource& text : request.texts) {
    ABSL_RETURN_IF_ERROR(loader.MergeText(text));
  }
  for (const Path& file : request.files) {
    ABSL_RETURN_IF_ERROR(loader.MergeFile(file));
  }
  for (const std::string& text : request.overrides) {
    ABSL_RETURN_IF_ERROR(loader.MergeOverride(text));
  }
  ABSL_RETURN_IF_ERROR(loader.Finish());
  config->CopyFrom(*loaded);
  return absl::OkStatus();
}

}  // namespace sconce
