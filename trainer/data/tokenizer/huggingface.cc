// Registers [sconce.huggingface]. conda-forge has no C++ library that reads a
// tokenizer.json.

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "sconce/base/context.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/tokenizer/added_tokens.h"
#include "sconce/trainer/data/tokenizer/saved_files.h"
#include "sconce/trainer/data/tokenizer/stages.h"
#include "sconce/trainer/data/tokenizer/tokenizer.pb.h"

namespace sconce::internal::tokenizer {
namespace {

// UTF-8 never has this byte. It breaks up the text of a special token, and is
// dropped afterwards.
constexpr char kEscape = '\xff';

class HuggingfaceTokenizer : public Tokenizer {
 public:
  using Config = HuggingfaceTokenizerConfig;

  HuggingfaceTokenizer(const Config& config, const TokenizerSource& source)
      : files_(source.stored) {
    const std::filesystem::path path =
        config.path().empty() ? source.published
                              : std::filesystem::path(config.path());
    if (files_.empty() && path.empty())
      Refuse(
          "set data.tokenizer, since the model is not a published one that "
          "brings its own");
    if (files_.empty()) files_ = ReadSavedFiles(path);
    InContext(source.stored.empty() ? path.string() : "the run's tokenizer",
              [&] { Load(DescriptionIn(files_)); });
  }

  const TokenizerSettings& settings() const override { return settings_; }
  SavedFiles Files() const override { return files_; }

  TokenIds Encode(std::string_view text) override {
    TokenIds ids;
    // With escapes, special tokens are found before those are dropped, and
    // never afterwards.
    const bool is_escaped = absl::StrContains(text, kEscape);
    const auto add = [&](std::int32_t id) { ids.push_back(id); };
    const auto encode_part = [&](std::string_view part) {
      std::string plain(part);
      std::erase(plain, kEscape);
      const std::string normal = Normalize(std::move(plain));
      late_[is_escaped ? 1 : 0].Split(
          normal,
          [&](std::string_view words) {
            CutIntoWords(
                0, words,
                part.data() == text.data() && words.data() == normal.data(),
                words.size(), [&](std::string_view word, bool /*is_first*/) {
                  EncodeWord(word, is_escaped, ids);
                });
          },
          add);
    };
    early_[is_escaped ? 1 : 0].Split(text, encode_part, add);
    return ids;
  }

  std::string Escape(std::string_view text) const override {
    std::string escaped;
    for (std::size_t i = 0; i < text.size(); ++i) {
      escaped += text[i];
      if (specials_.At(text.substr(i)) != nullptr) escaped += kEscape;
    }
    // The normalizer may turn other text into a special token.
    if (escaped.size() == text.size() && !normalizers_.empty()) {
      bool has_special = false;
      specials_.Split(
          Normalize(escaped), [](std::string_view /*part*/) {},
          [&](std::int32_t /*id*/) { has_special = true; });
      if (has_special) escaped += kEscape;
    }
    return escaped;
  }

  std::string Decode(std::span<const std::int32_t> ids,
                     bool with_special_tokens) const override {
    std::vector<std::string> tokens;
    std::size_t bytes = 0;
    for (const std::int32_t id : ids) {
      const auto found = texts_.find(id);
      if (found != texts_.end() &&
          (with_special_tokens || !special_ids_.contains(id)))
        bytes += tokens.emplace_back(found->second).size();
    }
    for (const Decoder& decode : decoders_) {
      decode(tokens);
      CheckGrowth(bytes, absl::StrJoin(tokens, "").size());
    }
    return absl::StrJoin(tokens, decoders_.empty() ? " " : "");
  }

 private:
  void Load(const Json& description) {
    const auto steps = [&](const char* stage, const char* key) {
      return description.contains(stage) ? StepsOf(description[stage], key)
                                         : std::vector<const Json*>();
    };
    for (const Json* step : steps("normalizer", "normalizers"))
      normalizers_.push_back(MakeNormalizer(*step));
    for (const Json* step : steps("pre_tokenizer", "pretokenizers"))
      pre_tokenizers_.push_back(MakePreTokenizer(*step));
    for (const Json* step : steps("decoder", "decoders"))
      decoders_.push_back(MakeDecoder(*step));
    for (const Json* step : steps("post_processor", "processors"))
      ReadTemplates(*step, settings_);
    encode_word_ = MakeWordEncoder(description.at("model"), vocabulary_);
    for (const auto& [text, id] : vocabulary_.ids) texts_[id] = text;
    Vocabulary added;
    for (const Json tokens =
             ValueOr(description, "added_tokens", Json::array());
         const Json& token : tokens)
      AddToken(token, added);
    for (const auto& [id, text] : texts_)
      settings_.size = std::max<std::int64_t>(settings_.size, id + 1);
    added.ids.insert(vocabulary_.ids.begin(), vocabulary_.ids.end());
    if (vocabulary_.unknown >= 0) settings_.unknown = vocabulary_.unknown;
    ReadSettings(files_, added, settings_);
  }

  void AddToken(const Json& given, Vocabulary& added) {
    AddedToken token = {.text = given.at("content"),
                        .id = given.at("id"),
                        .is_whole_word = ValueOr(given, "single_word", false),
                        .strips_left = ValueOr(given, "lstrip", false),
                        .strips_right = ValueOr(given, "rstrip", false)};
    if (token.id < 0 || token.id >= kMostTokens)
      Refuse("its ids must be below ", kMostTokens);
    const bool is_special = ValueOr(given, "special", false);
    const bool is_normalized = ValueOr(given, "normalized", !is_special);
    added.ids[token.text] = token.id;
    texts_[token.id] = token.text;
    if (is_special) {
      special_ids_.insert(token.id);
      specials_.Add({token.text, token.id});
    }
    if (!is_normalized) early_[0].Add(token);
    if (!is_normalized || is_special) early_[1].Add(token);
    if (!is_normalized) return;
    texts_[token.id] = token.text = Normalize(token.text);
    late_[0].Add(token);
    if (!is_special) late_[1].Add(token);
  }

  std::string Normalize(std::string text) const {
    const std::size_t bytes = text.size();
    for (const Normalizer& normalize : normalizers_) {
      text = normalize(text);
      CheckGrowth(bytes, text.size());
    }
    return text;
  }

  void CutIntoWords(std::size_t step, std::string_view text, bool is_first,
                    std::size_t bytes, WordSink sink) const {
    if (step == pre_tokenizers_.size()) {
      sink(text, is_first);
      return;
    }
    std::size_t written = 0;
    pre_tokenizers_[step](text, is_first,
                          [&](std::string_view word, bool first) {
                            CheckGrowth(bytes, written += word.size());
                            CutIntoWords(step + 1, word, first, bytes, sink);
                          });
  }

  void EncodeWord(std::string_view word, bool is_escaped, TokenIds& ids) {
    constexpr std::size_t kMostCached = 1 << 18;
    if (cache_.size() >= kMostCached) cache_.clear();
    TokenIds uncached;
    TokenIds& own = word.size() < 64 ? cache_[word] : uncached;
    if (own.empty()) encode_word_(word, own);
    const auto is_special = [&](std::int32_t id) {
      return id != vocabulary_.unknown && special_ids_.contains(id);
    };
    // A Unigram has the special tokens among its pieces too.
    if (is_escaped && std::ranges::any_of(own, is_special)) {
      ForEachCharacter(word,
                       [&](UChar32 /*character*/, std::string_view bytes) {
                         encode_word_(bytes, ids);
                       });
    } else {
      ids.insert(ids.end(), own.begin(), own.end());
    }
  }

  SavedFiles files_;
  TokenizerSettings settings_;
  // These are found before normalising, and after. The second of each is for
  // text with escapes.
  std::array<AddedTokens, 2> early_;
  std::array<AddedTokens, 2> late_;
  AddedTokens specials_;
  absl::flat_hash_set<std::int32_t> special_ids_;
  std::vector<Normalizer> normalizers_;
  std::vector<PreTokenizer> pre_tokenizers_;
  std::vector<Decoder> decoders_;
  Vocabulary vocabulary_;
  WordEncoder encode_word_;
  absl::flat_hash_map<std::int32_t, std::string> texts_;
  absl::flat_hash_map<std::string, TokenIds> cache_;
};
SCONCE_REGISTER(Tokenizer, HuggingfaceTokenizer);

}  // namespace
}  // namespace sconce::internal::tokenizer
