// Registers [sconce.text].

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/base/utf8.h"
#include "sconce/modules/pretrained/published_folder.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/arrays/rows.h"
#include "sconce/trainer/data/files/mapped_file.h"
#include "sconce/trainer/data/hash.h"
#include "sconce/trainer/data/raw_inputs.h"
#include "sconce/trainer/data/text/alphabet.h"
#include "sconce/trainer/data/text/prompts.h"
#include "sconce/trainer/data/text/text.pb.h"
#include "sconce/trainer/data/text/windows.h"

namespace sconce::internal {
namespace {

constexpr char kAlphabetKey[] = "alphabet";

// Nothing for a run whose tokens are bytes.
absl::StatusOr<std::optional<Alphabet>> StoredAlphabet(
    const TextConfig& config, const FittedData& fitted) {
  const auto& metadata = fitted.preprocessing.metadata;
  const auto found = metadata.find(kAlphabetKey);
  if ((found == metadata.end()) != (config.unit() == TextConfig::BYTES)) {
    return absl::InvalidArgumentError(
        "unit: is not the one that the model was trained with");
  }
  if (found == metadata.end()) return std::nullopt;
  return Alphabet::Of(found->second);
}

Array AsTokens(std::string_view bytes, std::shared_ptr<const void> owner) {
  return {
      .shape = {std::ssize(bytes)}, .bytes = bytes, .owner = std::move(owner)};
}

// Makes the alphabet if there is none, and adds to it if the plan allows.
absl::StatusOr<Array> ReadTokens(const TextConfig& config,
                                 const SplitPlan& plan,
                                 std::optional<Alphabet>& alphabet) {
  if (config.unit() == TextConfig::BYTES) {
    if (!config.encoding().empty()) {
      return absl::InvalidArgumentError(
          "encoding: bytes are taken as they are");
    }
    ABSL_ASSIGN_OR_RETURN(const auto file, MappedFile::Open(config.path()));
    return AsTokens(file->bytes(), file);
  }
  ABSL_ASSIGN_OR_RETURN(
      const std::string text,
      ReadText(config.path(), config.encoding(),
               plan.extends_fitted() ? nullptr : plan.fitted.get()));
  absl::StatusOr<Array> tokens = [&]() -> absl::StatusOr<Array> {
    if (!alphabet.has_value() || plan.extends_fitted()) {
      const std::string known =
          alphabet.has_value() ? alphabet->ToString() : "";
      ABSL_ASSIGN_OR_RETURN(const Alphabet own, Alphabet::Of(text));
      ABSL_ASSIGN_OR_RETURN(alphabet, Alphabet::Of(known + own.ToString()));
    }
    return alphabet->Encode(text);
  }();
  ABSL_RETURN_IF_ERROR(WithContext(tokens.status(), config.path()));
  return tokens;
}

std::vector<std::string> CharactersOf(const Alphabet& alphabet) {
  std::vector<std::string> characters(alphabet.size());
  for (std::int64_t id = 0; id < alphabet.size(); ++id)
    alphabet.AppendDecoded(id, characters[id]);
  return characters;
}

class TextData : public DataModule, public NamedInputs {
 public:
  using Config = TextConfig;
  using DataModule::DataModule;

  static absl::StatusOr<std::unique_ptr<TextData>> Create(
      const Config& config, const SplitPlan& plan) {
    ABSL_RETURN_IF_ERROR(CheckNoPrompt(config.prompt()));
    if (!plan.published.empty() &&
        DescribePublished(plan.published).spec.input_kind ==
            InputKind::kTokens) {
      return absl::InvalidArgumentError(
          "[sconce.text] numbers characters, but the published model reads its "
          "tokenizer's ids; use [sconce.text_table], which also takes a .txt "
          "file");
    }
    std::optional<Alphabet> alphabet;
    if (plan.fitted != nullptr) {
      ABSL_ASSIGN_OR_RETURN(alphabet, StoredAlphabet(config, *plan.fitted));
    }
    Corpus corpus = {.path = config.path(), .context = config.context()};
    ABSL_ASSIGN_OR_RETURN(corpus.tokens, ReadTokens(config, plan, alphabet));
    if (alphabet.has_value()) {
      for (const std::string& character : CharactersOf(*alphabet))
        corpus.symbols.push_back(Hash(character));
    }
    corpus.vocabulary_size = alphabet.has_value() ? alphabet->size() : 256;
    ABSL_ASSIGN_OR_RETURN(DataSplits splits, SplitIntoWindows(corpus, plan));
    auto data = std::make_unique<TextData>(corpus.spec(), std::move(splits));
    if (alphabet.has_value()) {
      data->preprocessing_.metadata[kAlphabetKey] = alphabet->ToString();
    }
    return data;
  }

  TensorFile Preprocessing() const override { return preprocessing_; }

  std::vector<std::string> InputNames(const FittedData& fitted) const override {
    const auto found = fitted.preprocessing.metadata.find(kAlphabetKey);
    if (found == fitted.preprocessing.metadata.end()) return {};
    return CharactersOf(OrThrow(Alphabet::Of(found->second)));
  }

 private:
  TensorFile preprocessing_;
};
SCONCE_REGISTER(DataModule, TextData);

struct RawCharacters {
  using Config = TextConfig;

  static std::shared_ptr<RawInputs> Create(const Config& /*config*/,
                                           const FittedData& fitted) {
    return std::make_shared<RawInputs>(RawInputs{
        .spec = fitted.spec, .metadata = fitted.preprocessing.metadata});
  }
};
SCONCE_REGISTER(RawInputs, RawCharacters);

class TextPrompts : public Prompts {
 public:
  using Config = TextConfig;

  static absl::StatusOr<std::unique_ptr<TextPrompts>> Create(
      const Config& config, const FittedData& fitted) {
    auto prompts = std::make_unique<TextPrompts>();
    ABSL_ASSIGN_OR_RETURN(prompts->alphabet_, StoredAlphabet(config, fitted));
    ABSL_RETURN_IF_ERROR(
        prompts->Read(config.prompt(), config.path(), config.encoding(), fitted,
                      [&](std::string_view text, std::int64_t line) {
                        return prompts->Encode(text, line);
                      }));
    return prompts;
  }

  std::string TextOf(const at::Tensor& tokens) const override {
    const at::Tensor ids = tokens.to(at::kCPU, at::kLong).contiguous();
    std::string text;
    for (const std::int64_t id :
         at::IntArrayRef(ids.const_data_ptr<std::int64_t>(), ids.numel())) {
      if (alphabet_.has_value()) {
        alphabet_->AppendDecoded(id, text);
      } else {
        text += static_cast<char>(id);
      }
    }
    return ValidUtf8(text);
  }

 private:
  absl::StatusOr<at::Tensor> Encode(std::string_view text,
                                    std::int64_t line) const {
    Array tokens = AsTokens(text, nullptr);
    if (alphabet_.has_value()) {
      ABSL_ASSIGN_OR_RETURN(tokens, alphabet_->Encode(text, line));
    }
    return ReadRows(tokens, at::arange(tokens.rows())).to(at::kLong);
  }

  std::optional<Alphabet> alphabet_;
};
SCONCE_REGISTER(NewInputs, TextPrompts);

}  // namespace
}  // namespace sconce::internal
