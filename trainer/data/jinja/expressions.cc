#include "sconce/trainer/data/jinja/expressions.h"

#include <algorithm>
#include <array>
#include <memory>
#include <ranges>
#include <utility>

#include "absl/strings/numbers.h"

namespace sconce::internal::jinja {
namespace {

using Kind = Token::Kind;
using Call = std::function<Arguments(Scope&)>;

Expression Constant(Value value) {
  return [value = std::move(value)](Scope& /*scope*/) { return value; };
}

// Charges for a value that is about to be gone through, or was just made.
Value Paid(Scope& scope, Value value) {
  scope.Spend(value.weight());
  return value;
}

Value CallFunction(const std::string& name, const Arguments& arguments,
                   Scope& scope) {
  if (const auto macro = scope.macros.find(name); macro != scope.macros.end()) {
    // A macro may define itself anew.
    const auto call = macro->second;
    return call(arguments, scope);
  }
  if (name == "raise_exception") Fail(arguments.Get(0).Printed());
  if (name == "strftime_now")
    return absl::FormatTime(arguments.Get(0).Text().substr(0, 200), scope.now,
                            absl::UTCTimeZone());
  if (name == "dict") return arguments.named;
  if (name == "namespace")
    return Value::Namespace{
        std::make_shared<Value::Dict>(*Value(arguments.named).dict())};
  if (name != "range") Fail("the function ", name, " is not supported");
  const bool has_start = arguments.positional.size() > 1;
  const std::int64_t stop = arguments.Get(has_start ? 1 : 0).Whole();
  const std::int64_t step = arguments.Get(2, "", std::int64_t{1}).Whole();
  Value::List numbers;
  for (std::int64_t i = has_start ? arguments.Get(0).Whole() : 0;
       step > 0 ? i < stop : i > stop; i += step) {
    if (numbers.size() == 100'000) Fail("a range passes the limit of 100,000");
    numbers.emplace_back(i);
  }
  return numbers;
}

// Each method parses one level of precedence, from the loosest.
class Parser {
 public:
  Parser(Tokens& tokens, int depth) : tokens_(tokens), depth_(depth) {}

  Expression Conditional() {
    const int outer = Deepen();
    Expression yes = Or();
    if (tokens_.Take("if")) {
      Expression condition = Or();
      yes = [yes = std::move(yes), condition = std::move(condition),
             no = tokens_.Take("else") ? Conditional()
                                       : Constant({})](Scope& scope) {
        return condition(scope).IsTrue() ? yes(scope) : no(scope);
      };
    }
    depth_ = outer;
    return yes;
  }

  Expression Or() { return Logical("or", &Parser::And); }

 private:
  // Every operator counts as a level, since evaluating it is a call.
  int Deepen() {
    if (depth_ >= kMostDepth)
      Fail("line ", tokens_.Peek().line, ": is nested beyond the limit of ",
           kMostDepth);
    return depth_++;
  }

  // Parses an operand, whose own operators do not deepen those after it.
  Expression Operand(Expression (Parser::*parse)()) {
    const int outer = depth_;
    Expression operand = (this->*parse)();
    depth_ = outer;
    return operand;
  }

  Expression Logical(std::string_view word, Expression (Parser::*operand)()) {
    std::vector<Expression> operands;
    operands.push_back(Operand(operand));
    while (tokens_.Take(word)) operands.push_back(Operand(operand));
    if (operands.size() == 1) return std::move(operands[0]);
    return [operands = std::move(operands), stop = word == "or"](Scope& scope) {
      Value value;
      for (const Expression& one : operands) {
        value = one(scope);
        if (value.IsTrue() == stop) break;
      }
      return value;
    };
  }

  Expression And() { return Logical("and", &Parser::Not); }

  Expression Not() {
    if (!tokens_.Take("not")) return Comparison();
    Deepen();
    return [operand = Not()](Scope& scope) -> Value {
      return !operand(scope).IsTrue();
    };
  }

  Expression Binary(std::initializer_list<std::string_view> symbols,
                    Expression (Parser::*operand)()) {
    Expression first = Operand(operand);
    std::vector<std::pair<std::string, Expression>> rest;
    while (std::ranges::any_of(symbols, [&](std::string_view symbol) {
      return tokens_.Sees(symbol);
    })) {
      std::string symbol = tokens_.Next().text;
      if (symbol == "not") tokens_.Expect("in");
      rest.emplace_back(std::move(symbol), Operand(operand));
    }
    if (rest.empty()) return first;
    return [first = std::move(first), rest = std::move(rest),
            compares = *symbols.begin() == "=="](Scope& scope) {
      Value left = first(scope);
      Value value;
      for (const auto& [symbol, next] : rest) {
        const Value right = Paid(scope, next(scope));
        value =
            Paid(scope, symbol == "not" ? !Operate("in", left, right).IsTrue()
                                        : Operate(symbol, left, right));
        if (compares && !value.IsTrue()) break;
        left = compares ? right : value;
      }
      return value;
    };
  }

  Expression Comparison() {
    return Binary({"==", "!=", "<", "<=", ">", ">=", "in", "not"},
                  &Parser::Sum);
  }
  Expression Sum() { return Binary({"+", "-"}, &Parser::Concatenation); }
  Expression Concatenation() { return Binary({"~"}, &Parser::Product); }
  Expression Product() {
    return Binary({"*", "/", "//", "%"}, &Parser::Filtered);
  }

  Expression Filtered() {
    const bool negates = tokens_.Take("-");
    Expression value = Postfix();
    if (negates)
      value = [value = std::move(value)](Scope& scope) {
        return Operate("-", std::int64_t{0}, value(scope));
      };
    while (tokens_.Sees("|") || tokens_.Sees("is")) {
      Deepen();
      const bool is_test = tokens_.Next().text == "is";
      const bool is_negated = is_test && tokens_.Take("not");
      std::string name = tokens_.Name();
      value = [value = std::move(value), name = std::move(name),
               call = is_test ? TestArguments() : CallArguments(), is_test,
               is_negated](Scope& scope) {
        if (is_test)
          return Value(Test(name, value(scope), call(scope)) != is_negated);
        return Paid(scope,
                    Filter(name, Paid(scope, value(scope)), call(scope)));
      };
    }
    return value;
  }

  // A test's one argument needs no parentheses.
  Call TestArguments() {
    const bool sees_name = tokens_.Peek().kind == Kind::kName &&
                           !tokens_.Sees("and") && !tokens_.Sees("or") &&
                           !tokens_.Sees("else") && !tokens_.Sees("if");
    if (tokens_.Peek().kind != Kind::kString &&
        tokens_.Peek().kind != Kind::kNumber && !sees_name)
      return CallArguments();
    return
        [only = Postfix()](Scope& scope) { return Arguments{{only(scope)}}; };
  }

  Call CallArguments() {
    std::vector<std::pair<std::string, Expression>> given;
    if (tokens_.Take("(")) {
      ForEachItem(")", [&] {
        std::string name = tokens_.Sees("=", 1) ? tokens_.Name() : "";
        if (!name.empty()) tokens_.Expect("=");
        given.emplace_back(std::move(name), Conditional());
      });
    }
    return [given = std::move(given)](Scope& scope) {
      Arguments arguments;
      for (const auto& [name, argument] : given)
        (name.empty() ? arguments.positional.emplace_back()
                      : arguments.named.emplace_back(name, Value()).second) =
            Paid(scope, argument(scope));
      return arguments;
    };
  }

  Expression Postfix() {
    Expression value = Primary();
    while (tokens_.Sees(".") || tokens_.Sees("[")) {
      Deepen();
      if (tokens_.Next().text == "[") {
        value = Subscript(std::move(value));
      } else if (tokens_.Sees("(", 1)) {
        std::string name = tokens_.Name();
        value = [value = std::move(value), name = std::move(name),
                 call = CallArguments()](Scope& scope) {
          return Paid(scope,
                      CallMethod(name, Paid(scope, value(scope)), call(scope)));
        };
      } else {
        value = [value = std::move(value),
                 key = tokens_.Peek().kind == Kind::kNumber
                           ? Primary()
                           : Constant(tokens_.Name())](Scope& scope) {
          return value(scope).At(key(scope));
        };
      }
    }
    return value;
  }

  Expression Subscript(Expression whole) {
    std::array<Expression, 3> bounds = {Constant({}), Constant({}),
                                        Constant({})};
    std::size_t colons = 0;
    for (;; ++colons) {
      if (!tokens_.Sees(":") && !tokens_.Sees("]"))
        bounds[colons] = Conditional();
      if (colons == 2 || !tokens_.Take(":")) break;
    }
    tokens_.Expect("]");
    return [whole = std::move(whole), bounds = std::move(bounds),
            colons](Scope& scope) {
      const Value value = whole(scope);
      if (colons > 0 || value.text() != nullptr)
        scope.Spend(value.weight() *
                    (value.text() != nullptr ? sizeof(Value) : 1));
      return colons == 0 ? value.At(bounds[0](scope))
                         : Slice(value, bounds[0](scope), bounds[1](scope),
                                 bounds[2](scope));
    };
  }

  Expression Primary() {
    Token token = tokens_.Next();
    if (token.kind == Kind::kName) return Named(token.text);
    if (token.kind == Kind::kString) {
      while (tokens_.Peek().kind == Kind::kString)
        token.text += tokens_.Next().text;
      return Constant(token.text);
    }
    if (double number = 0; token.kind == Kind::kNumber &&
                           absl::SimpleAtod(token.text, &number) &&
                           number < 0x1p53)
      return Constant(token.text.find('.') == std::string::npos
                          ? Value(static_cast<std::int64_t>(number))
                          : Value(number));
    if (token.text == "{") return Dictionary();
    if (token.text != "(" && token.text != "[")
      Fail("line ", token.line, ": ", token.text.substr(0, 40),
           " is not expected");
    std::vector<Expression> items;
    const bool has_comma = ForEachItem(token.text == "(" ? ")" : "]",
                                       [&] { items.push_back(Conditional()); });
    if (token.text == "(" && items.size() == 1 && !has_comma)
      return std::move(items[0]);
    return [items = std::move(items)](Scope& scope) -> Value {
      Value::List list;
      for (const Expression& item : items)
        list.push_back(Paid(scope, item(scope)));
      return list;
    };
  }

  Expression Dictionary() {
    std::vector<std::pair<Expression, Expression>> entries;
    ForEachItem("}", [&] {
      Expression key = Conditional();
      tokens_.Expect(":");
      entries.emplace_back(std::move(key), Conditional());
    });
    return [entries = std::move(entries)](Scope& scope) -> Value {
      Value::Dict dict;
      for (const auto& [key, value] : entries) {
        scope.Spend(dict.size());
        Set(dict, key(scope).Text(), Paid(scope, value(scope)));
      }
      return dict;
    };
  }

  Expression Named(const std::string& name) {
    if (name == "true" || name == "True" || name == "false" || name == "False")
      return Constant(name.ends_with("rue"));
    if (name == "none" || name == "None") return Constant(nullptr);
    if (tokens_.Sees("("))
      return [name, call = CallArguments()](Scope& scope) {
        return Paid(scope, CallFunction(name, call(scope), scope));
      };
    return [name](Scope& scope) -> Value {
      scope.Spend(0);
      for (const auto& frame : std::views::reverse(scope.frames)) {
        if (const auto found = frame.find(name); found != frame.end())
          return found->second;
      }
      // Templates ask whether this function is defined.
      return name == "strftime_now" ? Value(true) : Value();
    };
  }

  // Parses items up to and with `closer`, and returns whether there was a
  // comma.
  bool ForEachItem(std::string_view closer,
                   const std::function<void()>& parse) {
    bool has_comma = false;
    while (!tokens_.Take(closer)) {
      parse();
      if (tokens_.Sees(closer)) continue;
      tokens_.Expect(",");
      has_comma = true;
    }
    return has_comma;
  }

  Tokens& tokens_;
  int depth_;
};

}  // namespace

void Scope::Spend(std::size_t bytes) {
  constexpr std::size_t kBytesPerStep = 256;
  constexpr std::size_t kMostSpent = std::size_t{1} << 28;
  spent += bytes + kBytesPerStep;
  if (spent > kMostSpent)
    Fail("it passes the limit of a million steps, or of 256 MiB handled");
}

Expression ParseExpression(Tokens& tokens, int depth, bool conditional) {
  Parser parser(tokens, depth);
  return conditional ? parser.Conditional() : parser.Or();
}

}  // namespace sconce::internal::jinja
