// The stages of a tokenizer.json. Each is made from its part of that file, and
// refuses by name what it does not support.

#ifndef SCONCE_TRAINER_DATA_TOKENIZER_STAGES_H_
#define SCONCE_TRAINER_DATA_TOKENIZER_STAGES_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "sconce/trainer/data/tokenizer/tokenizer.h"
#include "sconce/trainer/data/tokenizer/unicode.h"

namespace sconce::internal::tokenizer {

inline constexpr std::int32_t kMostTokens = 1 << 22;

// Returns the steps of a stage, with each Sequence replaced by the list at its
// `key`.
std::vector<const Json*> StepsOf(const Json& stage, const char* key);

// It throws if a stage has made a text absurdly longer than it was.
void CheckGrowth(std::size_t before, std::size_t after);

using Normalizer = std::function<std::string(std::string_view)>;
Normalizer MakeNormalizer(const Json& step);

// It gets a word, and whether that starts the whole text.
using WordSink = absl::FunctionRef<void(std::string_view, bool)>;
using PreTokenizer = std::function<void(std::string_view, bool, WordSink)>;
PreTokenizer MakePreTokenizer(const Json& step);
// Returns "always", "first" or "never", from a Metaspace step of any age.
std::string PrependScheme(const Json& step);

using Decoder = std::function<void(std::vector<std::string>&)>;
Decoder MakeDecoder(const Json& step);

struct Vocabulary {
  // Returns -1 for an unknown one.
  std::int32_t Find(std::string_view token) const {
    const auto found = ids.find(token);
    return found == ids.end() ? -1 : found->second;
  }

  absl::flat_hash_map<std::string, std::int32_t> ids;
  std::int32_t unknown = -1;
};

// It appends the tokens of a word.
using WordEncoder = std::function<void(std::string_view, TokenIds&)>;
// Fills `vocabulary`, which must outlive the result.
WordEncoder MakeWordEncoder(const Json& model, Vocabulary& vocabulary);

// Sets the templates of `settings` from a post_processor's step.
void ReadTemplates(const Json& step, TokenizerSettings& settings);

}  // namespace sconce::internal::tokenizer

#endif  // SCONCE_TRAINER_DATA_TOKENIZER_STAGES_H_
