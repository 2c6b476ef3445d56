// The input is a tokenizer.json, and after zero bytes a tokenizer_config.json
// and a text. Start it from the files in testdata.

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "sconce/base/status.h"
#include "sconce/base/utf8.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/tokenizer/tokenizer.h"
#include "sconce/trainer/data/tokenizer/tokenizer.pb.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  std::vector<std::string> parts = absl::StrSplit(
      std::string_view(reinterpret_cast<const char*>(data), size),
      absl::MaxSplits('\0', 2));
  parts.resize(3, "{}");
  sconce::TokenizerConfig slot;
  slot.MutableExtension(sconce::huggingface);
  sconce::CatchAsStatus([&] {
    const auto tokenizer =
        sconce::OrThrow(sconce::Registry<sconce::Tokenizer>::Global().Create(
            slot, {.stored = {{"tokenizer.json", parts[0]},
                              {"tokenizer_config.json", parts[1]}}}));
    const std::string text = sconce::internal::ValidUtf8(parts[2]) +
                             " The cat's é\u0301 猫 12 <s> [x] zz";
    for (const std::string& given : {text, tokenizer->Escape(text)})
      tokenizer->Decode(tokenizer->Encode(given), /*with_special_tokens=*/true);
  }).IgnoreError();
  return 0;
}
