// Jinja's operators, filters and tests, and the methods of Python's strings and
// dictionaries. Each throws for a name that it lacks.

#ifndef SCONCE_TRAINER_DATA_JINJA_BUILTINS_H_
#define SCONCE_TRAINER_DATA_JINJA_BUILTINS_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "sconce/trainer/data/jinja/value.h"

namespace sconce::internal::jinja {

struct Arguments {
  // Returns the argument at `position` or called `name`, or else `otherwise`.
  Value Get(std::size_t position, const char* name = "",
            const Value& otherwise = {}) const;

  Value::List positional;
  // NOLINTNEXTLINE(readability-redundant-member-init): it may be left out.
  Value::Dict named = {};
};

// `symbol` is such as "+", "<=" or "in".
Value Operate(std::string_view symbol, const Value& a, const Value& b);
// The bounds may be undefined or None.
Value Slice(const Value& whole, const Value& start, const Value& stop,
            const Value& step);

Value Filter(const std::string& name, const Value& value,
             const Arguments& arguments);
bool Test(const std::string& name, const Value& value,
          const Arguments& arguments);
Value CallMethod(const std::string& name, const Value& self,
                 const Arguments& arguments);

}  // namespace sconce::internal::jinja

#endif  // SCONCE_TRAINER_DATA_JINJA_BUILTINS_H_
