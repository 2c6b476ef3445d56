#include "sconce/trainer/data/jinja/template.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "sconce/trainer/data/jinja/expressions.h"

namespace sconce::internal::jinja {
namespace {

using Flow = Template::Flow;
using Statement = Template::Statement;

Statement Print(Expression value) {
  return [value = std::move(value)](Scope& scope, std::string& output) {
    const std::string text = value(scope).Printed();
    scope.Spend(text.size());
    CheckSize((output += text).size());
    return Flow::kNext;
  };
}

Value Captured(const Statement& body, Scope& scope) {
  std::string output;
  body(scope, output);
  return output;
}

struct Loop {
  Flow operator()(Scope& scope, std::string& output) const {
    const Value whole = list(scope);
    scope.Spend(whole.weight() * (whole.text() != nullptr ? sizeof(Value) : 1));
    Value::List items = whole.Items();
    scope.frames.emplace_back();
    if (filter) {
      std::erase_if(items, [&](const Value& item) {
        Start(scope, item);
        return !filter(scope).IsTrue();
      });
    }
    const std::int64_t count = std::ssize(items);
    for (std::int64_t i = 0; i < count; ++i) {
      Start(scope, items[i]);
      scope.frames.back()["loop"] =
          Value::Dict{{"index", i + 1},
                      {"index0", i},
                      {"revindex", count - i},
                      {"revindex0", count - i - 1},
                      {"first", i == 0},
                      {"last", i + 1 == count},
                      {"length", count},
                      {"previtem", i > 0 ? items[i - 1] : Value()},
                      {"nextitem", i + 1 < count ? items[i + 1] : Value()}};
      if (body(scope, output) == Flow::kBreak) break;
    }
    scope.frames.pop_back();
    return count == 0 && otherwise ? otherwise(scope, output) : Flow::kNext;
  }

  // What a turn sets does not outlive it.
  void Start(Scope& scope, const Value& item) const {
    scope.Spend(1024 * names.size());
    scope.frames.back().clear();
    if (names.size() > 1 &&
        (item.list() == nullptr || item.list()->size() != names.size()))
      Fail("a loop cannot unpack ", names.size(), " values");
    for (std::size_t i = 0; i < names.size(); ++i)
      scope.frames.back()[names[i]] =
          names.size() == 1 ? item : (*item.list())[i];
  }

  std::vector<std::string> names;
  Expression list;
  Expression filter;
  Statement body;
  Statement otherwise;
};

struct Macro {
  Value operator()(const Arguments& arguments, Scope& scope) const {
    constexpr int kMostCalls = 16;
    if (++scope.calls > kMostCalls)
      Fail("macros call each other more than ", kMostCalls, " deep");
    // It sees its arguments and the outermost variables.
    scope.Spend(256 * (scope.frames[0].size() + parameters.size()));
    const auto callers = std::exchange(scope.frames, {scope.frames[0], {}});
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      const auto& [name, otherwise] = parameters[i];
      Value value = arguments.Get(i, name.c_str(),
                                  otherwise ? otherwise(scope) : Value());
      scope.frames.back()[name] = std::move(value);
    }
    Value result = Captured(body, scope);
    scope.frames = callers;
    --scope.calls;
    return result;
  }

  std::vector<std::pair<std::string, Expression>> parameters;
  Statement body;
};

class Parser {
 public:
  explicit Parser(std::string_view source) : tokens_(source) {}

  // Parses up to the name in a block that is among `ends`, or without any to
  // the template's end.
  Statement Body(std::initializer_list<std::string_view> ends) {
    if (++depth_ > kMostDepth)
      Fail("line ", tokens_.Peek().line, ": is nested beyond the limit of ",
           kMostDepth);
    std::vector<Statement> statements;
    while (ends.size() > 0 || tokens_.Peek().kind != Token::Kind::kEnd) {
      const Token token = tokens_.Next();
      if (token.kind == Token::Kind::kText) {
        statements.push_back(Print(
            [text = Value(token.text)](Scope& /*scope*/) { return text; }));
      } else if (token.text == "{{") {
        statements.push_back(Print(ExpressionBefore("}}")));
      } else if (std::ranges::any_of(ends, [&](std::string_view end) {
                   return tokens_.Sees(end);
                 })) {
        break;
      } else {
        statements.push_back(Block());
      }
    }
    --depth_;
    return [statements = std::move(statements)](Scope& scope,
                                                std::string& output) {
      for (const Statement& statement : statements) {
        scope.Spend(0);
        if (const Flow flow = statement(scope, output); flow != Flow::kNext)
          return flow;
      }
      return Flow::kNext;
    };
  }

 private:
  Expression ExpressionBefore(std::string_view closer) {
    Expression expression = ParseExpression(tokens_, depth_);
    tokens_.Expect(closer);
    return expression;
  }

  // Parses the end of a block's tag, its body, and the tag named `end`.
  Statement BodyTo(std::string_view end) {
    tokens_.Expect("%}");
    Statement body = Body({end});
    tokens_.Next();
    tokens_.Expect("%}");
    return body;
  }

  Statement Block() {
    const int line = tokens_.Peek().line;
    const std::string name = tokens_.Name();
    if (name == "if") return If();
    if (name == "for") return For();
    if (name == "set") return Assignment();
    if (name == "macro") return Definition();
    if (name == "generation") return BodyTo("endgeneration");
    if (name != "break" && name != "continue")
      Fail("line ", line, ": the tag ", name, " is not supported here");
    tokens_.Expect("%}");
    return [flow = name == "break" ? Flow::kBreak : Flow::kContinue](
               Scope& /*scope*/, std::string& /*output*/) { return flow; };
  }

  Statement If() {
    std::vector<std::pair<Expression, Statement>> branches;
    do {
      Expression condition = ExpressionBefore("%}");
      branches.emplace_back(std::move(condition),
                            Body({"elif", "else", "endif"}));
    } while (tokens_.Take("elif"));
    if (tokens_.Next().text == "else") {
      branches.emplace_back(nullptr, BodyTo("endif"));
    } else {
      tokens_.Expect("%}");
    }
    return [branches = std::move(branches)](Scope& scope, std::string& output) {
      for (const auto& [condition, body] : branches) {
        scope.Spend(0);
        if (!condition || condition(scope).IsTrue()) return body(scope, output);
      }
      return Flow::kNext;
    };
  }

  Statement For() {
    Loop loop;
    do {
      loop.names.push_back(tokens_.Name());
    } while (tokens_.Take(","));
    tokens_.Expect("in");
    loop.list = ParseExpression(tokens_, depth_, /*conditional=*/false);
    if (tokens_.Take("if")) loop.filter = ParseExpression(tokens_, depth_);
    tokens_.Expect("%}");
    loop.body = Body({"else", "endfor"});
    if (tokens_.Next().text == "else") {
      loop.otherwise = BodyTo("endfor");
    } else {
      tokens_.Expect("%}");
    }
    return loop;
  }

  Statement Assignment() {
    std::string name = tokens_.Name();
    std::string attribute = tokens_.Take(".") ? tokens_.Name() : "";
    Expression value = tokens_.Take("=")
                           ? ExpressionBefore("%}")
                           : [body = BodyTo("endset")](Scope& scope) {
                               return Captured(body, scope);
                             };
    return [name = std::move(name), attribute = std::move(attribute),
            value = std::move(value)](Scope& scope, std::string& /*output*/) {
      Value result = value(scope);
      if (attribute.empty()) {
        scope.frames.back()[name] = std::move(result);
        return Flow::kNext;
      }
      const auto frame =
          std::find_if(scope.frames.rbegin(), scope.frames.rend(),
                       [&](const auto& one) { return one.contains(name); });
      if (frame == scope.frames.rend() || frame->at(name).space() == nullptr ||
          result.space() != nullptr)
        Fail(
            "only a namespace has attributes to set, and none of them is a "
            "namespace");
      Set(*frame->at(name).space(), attribute, std::move(result));
      return Flow::kNext;
    };
  }

  Statement Definition() {
    std::string name = tokens_.Name();
    const auto macro = std::make_shared<Macro>();
    tokens_.Expect("(");
    while (!tokens_.Take(")")) {
      std::string parameter = tokens_.Name();
      macro->parameters.emplace_back(
          std::move(parameter),
          tokens_.Take("=") ? ParseExpression(tokens_, depth_) : nullptr);
      tokens_.Take(",");
    }
    macro->body = BodyTo("endmacro");
    return [name = std::move(name), macro](Scope& scope,
                                           std::string& /*output*/) {
      scope.macros[name] = [macro](const Arguments& arguments, Scope& caller) {
        return (*macro)(arguments, caller);
      };
      return Flow::kNext;
    };
  }

  Tokens tokens_;
  int depth_ = 0;
};

}  // namespace

Template::Template(std::string_view source) {
  if (source.size() > 1 << 18) Fail("is longer than the limit of 256 KiB");
  body_ = Parser(source).Body({});
}

std::string Template::Render(const nlohmann::ordered_json& variables,
                             absl::Time now) const {
  const Value given = Value::Of(variables);
  Scope scope = {.frames = {{given.dict()->begin(), given.dict()->end()}},
                 .now = now};
  return Captured(body_, scope).Text();
}

}  // namespace sconce::internal::jinja
