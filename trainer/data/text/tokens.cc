// Registers [sconce.tokens].

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "sconce/base/status.h"
#include "sconce/modules/pretrained/published_folder.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/arrays/npy.h"
#include "sconce/trainer/data/files/mapped_file.h"
#include "sconce/trainer/data/text/prompts.h"
#include "sconce/trainer/data/text/text.pb.h"
#include "sconce/trainer/data/text/windows.h"

namespace sconce::internal {
namespace {

// As in text.proto.
constexpr std::int64_t kLargestVocabulary = 1 << 24;

absl::StatusOr<Array> ParseTokens(std::string_view bytes,
                                  TokensConfig::Type type) {
  if (bytes.starts_with(kNpyMagic) != (type == TokensConfig::NPY)) {
    return absl::InvalidArgumentError(
        type == TokensConfig::NPY
            ? "is not a .npy file; for raw ids, set type to UINT16 or UINT32"
            : "is a .npy file; leave type unset");
  }
  if (type == TokensConfig::NPY) {
    ABSL_ASSIGN_OR_RETURN(Array array, ParseNpy(bytes));
    if (array.shape.size() == 1 && array.holds_integers()) return array;
    return absl::InvalidArgumentError(
        "token ids must be integers in one dimension");
  }
  const std::size_t width = type == TokensConfig::UINT16 ? 2 : 4;
  if (bytes.size() % width != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("its ", bytes.size(), " bytes are not a whole number of ",
                     TokensConfig::Type_Name(type), " ids; check type"));
  }
  return Array{.element_bytes = width,
               .shape = {static_cast<std::int64_t>(bytes.size() / width)},
               .bytes = bytes};
}

std::int64_t LargestId(const Corpus& corpus) {
  constexpr std::int64_t kPiece = 1 << 14;
  const std::int64_t total = corpus.tokens.rows();
  std::int64_t largest = 0;
  for (std::int64_t start = 0; start < total; start += kPiece) {
    const at::Tensor ids = corpus.Read(at::full({1}, start, at::kLong),
                                       std::min(kPiece, total - start));
    largest = std::max(largest, ids.max().item<std::int64_t>());
  }
  return largest;
}

class TokenData : public DataModule {
 public:
  using Config = TokensConfig;
  using DataModule::DataModule;

  static absl::StatusOr<std::unique_ptr<TokenData>> Create(
      const Config& config, const SplitPlan& plan) {
    ABSL_RETURN_IF_ERROR(CheckNoPrompt(config.prompt()));
    if (config.path().empty())
      return absl::InvalidArgumentError("path: must be set");
    ABSL_ASSIGN_OR_RETURN(const auto file, MappedFile::Open(config.path()));
    const absl::StatusOr<Array> ids = ParseTokens(file->bytes(), config.type());
    ABSL_RETURN_IF_ERROR(WithContext(ids.status(), config.path()));
    Corpus corpus = {.path = config.path(),
                     .tokens = *ids,
                     .vocabulary_size = config.vocabulary_size(),
                     .context = config.context()};
    corpus.tokens.owner = file;
    if (plan.fitted != nullptr && !plan.extends_fitted()) {
      corpus.vocabulary_size = 0;
    } else if (!config.has_vocabulary_size()) {
      corpus.vocabulary_size = kLargestVocabulary;
      ABSL_RETURN_IF_ERROR(CatchAsStatus(
          [&] { corpus.vocabulary_size = LargestId(corpus) + 1; }));
    }
    if (!plan.published.empty() && !config.has_vocabulary_size())
      corpus.vocabulary_size =
          std::max(corpus.vocabulary_size,
                   DescribePublished(plan.published).spec.vocabulary_size);
    if (plan.fitted != nullptr)
      corpus.vocabulary_size =
          std::max(corpus.vocabulary_size, plan.fitted->spec.vocabulary_size);
    ABSL_ASSIGN_OR_RETURN(DataSplits splits, SplitIntoWindows(corpus, plan));
    return std::make_unique<TokenData>(corpus.spec(), std::move(splits));
  }
};
SCONCE_REGISTER(DataModule, TokenData);

// Takes Python's spelling of a list too.
absl::StatusOr<at::Tensor> ParseIds(std::string_view text, std::int64_t line,
                                    std::int64_t vocabulary_size) {
  std::vector<std::int64_t> ids;
  for (const std::string_view word :
       absl::StrSplit(text, absl::ByAnyChar(" \t\n,[]"), absl::SkipEmpty())) {
    std::int64_t& id = ids.emplace_back();
    if (!absl::SimpleAtoi(word, &id) || id < 0 || id >= vocabulary_size) {
      return absl::InvalidArgumentError(absl::StrCat(
          "line ", line, ": \"", absl::CHexEscape(word.substr(0, 20)),
          "\" is not a token id from 0 to ", vocabulary_size - 1));
    }
  }
  return at::tensor(ids, at::kLong);
}

class TokenPrompts : public Prompts {
 public:
  using Config = TokensConfig;

  static absl::StatusOr<std::unique_ptr<TokenPrompts>> Create(
      const Config& config, const FittedData& fitted) {
    if (config.path().empty() && config.prompt().empty()) {
      return absl::InvalidArgumentError("set path or prompt");
    }
    auto prompts = std::make_unique<TokenPrompts>();
    ABSL_RETURN_IF_ERROR(prompts->Read(
        config.prompt(), config.path(), /*encoding=*/"", fitted,
        [&](std::string_view text, std::int64_t line) {
          return ParseIds(text, line, fitted.spec.vocabulary_size);
        }));
    return prompts;
  }
};
SCONCE_REGISTER(NewInputs, TokenPrompts);

}  // namespace
}  // namespace sconce::internal
