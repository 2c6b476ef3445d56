#ifndef SCONCE_TRAINER_DATA_JINJA_EXPRESSIONS_H_
#define SCONCE_TRAINER_DATA_JINJA_EXPRESSIONS_H_

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "sconce/trainer/data/jinja/builtins.h"
#include "sconce/trainer/data/jinja/tokens.h"
#include "sconce/trainer/data/jinja/value.h"

namespace sconce::internal::jinja {

// It holds all that changes while a template is rendered.
struct Scope {
  // Counts work, in bytes that are handled, and throws past the limit.
  void Spend(std::size_t bytes);

  // The innermost is last.
  std::vector<std::map<std::string, Value>> frames;
  std::map<std::string, std::function<Value(const Arguments&, Scope&)>> macros;
  absl::Time now;
  std::size_t spent = 0;
  // How many macros are running.
  int calls = 0;
};

using Expression = std::function<Value(Scope&)>;

// Parses one expression, which is within `depth` blocks. A loop's list is not
// `conditional`, since an `if` after it belongs to the loop.
Expression ParseExpression(Tokens& tokens, int depth, bool conditional = true);

}  // namespace sconce::internal::jinja

#endif  // SCONCE_TRAINER_DATA_JINJA_EXPRESSIONS_H_
