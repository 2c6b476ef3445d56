// The part of Jinja that chat templates use. conda-forge has no C++ library for
// it.

#ifndef SCONCE_TRAINER_DATA_JINJA_TEMPLATE_H_
#define SCONCE_TRAINER_DATA_JINJA_TEMPLATE_H_

#include <cstdint>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "absl/time/time.h"

namespace sconce::internal::jinja {

struct Scope;

// It throws std::runtime_error for what it does not support, and past the
// limits in docs/text.md.
class Template {
 public:
  // A statement says how its loop goes on.
  enum class Flow : std::uint8_t { kNext, kContinue, kBreak };
  using Statement = std::function<Flow(Scope&, std::string& output)>;

  explicit Template(std::string_view source);

  // `variables` is an object. `now` is what strftime_now formats.
  std::string Render(const nlohmann::ordered_json& variables,
                     absl::Time now) const;

 private:
  Statement body_;
};

}  // namespace sconce::internal::jinja

#endif  // SCONCE_TRAINER_DATA_JINJA_TEMPLATE_H_
