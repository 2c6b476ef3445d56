#include <cstdint>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "sconce/trainer/data/jinja/template.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  static const auto& variables =
      *new nlohmann::ordered_json(nlohmann::ordered_json::parse(R"({
    "messages": [{"role": "user", "content": " é?\n"}, {"role": "assistant", "content": "a", "n": [1, 2.5, null]}],
    "add_generation_prompt": true, "tools": null, "eos_token": "</s>"})"));
  try {
    sconce::internal::jinja::Template(
        {reinterpret_cast<const char*>(data), size})
        .Render(variables, absl::UnixEpoch());
  } catch (const std::runtime_error&) {
    return 0;
  }
  return 0;
}
