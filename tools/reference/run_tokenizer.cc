// Runs a tokenizer or a chat template, for check_tokenizers.py.
//
//   run_tokenizer FOLDER <TEXTS     for a JSON list of texts, prints their ids,
//   what those decode to, and the time run_tokenizer <CASES            for a
//   JSON list of [template, variables], prints each text, or its error

#include <iostream>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "absl/time/clock.h"
#include "sconce/base/status.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/jinja/template.h"
#include "sconce/trainer/data/tokenizer/tokenizer.h"
#include "sconce/trainer/data/tokenizer/tokenizer.pb.h"

namespace sconce {
namespace {

using Json = nlohmann::ordered_json;

Json Tokenize(const std::string& folder,
              const std::vector<std::string>& texts) {
  TokenizerConfig slot;
  slot.MutableExtension(huggingface)->set_path(folder);
  const auto tokenizer = OrThrow(Registry<Tokenizer>::Global().Create(slot));
  std::vector<TokenIds> ids(texts.size());
  const absl::Time start = absl::Now();
  for (std::size_t i = 0; i < texts.size(); ++i)
    ids[i] = tokenizer->Encode(texts[i]);
  Json result = {{"seconds", absl::ToDoubleSeconds(absl::Now() - start)},
                 {"ids", ids}};
  for (const TokenIds& own : ids)
    result["texts"].push_back(
        tokenizer->Decode(own, /*with_special_tokens=*/true));
  for (const auto& piece : tokenizer->settings().pair)
    result["pair"].push_back({piece.id, piece.type});
  return result;
}

Json Render(const Json& cases) {
  Json texts = Json::array();
  for (const Json& one : cases) {
    const auto text = CatchAsStatus([&]() -> absl::StatusOr<std::string> {
      return internal::jinja::Template(one.at(0).get<std::string>())
          .Render(one.at(1), absl::Now());
    });
    texts.push_back(text.ok() ? Json(*text)
                              : Json({{"error", text.status().message()}}));
  }
  return texts;
}

}  // namespace
}  // namespace sconce

int main(int argc, char** argv) {
  const absl::Status status = sconce::CatchAsStatus([&] {
    const auto input = nlohmann::ordered_json::parse(std::cin);
    std::cout << (argc > 1 ? sconce::Tokenize(argv[1], input)
                           : sconce::Render(input));
  });
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
