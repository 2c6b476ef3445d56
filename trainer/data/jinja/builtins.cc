#include "sconce/trainer/data/jinja/builtins.h"

#include <unicode/locid.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <cmath>
#include <compare>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "sconce/base/utf8.h"

namespace sconce::internal::jinja {
namespace {

using List = Value::List;
using Function = Value (*)(const Value&, const Arguments&);

bool IsGiven(const Value& value) {
  return value.is_defined() && !value.is_none();
}

// It is Python's isspace, of the first character.
bool IsSpace(std::string_view text) {
  return u_isspace(static_cast<UChar32>(TakeCharacter(text).value_or(0))) != 0;
}

Value Strip(const Value& value, const Value& characters, bool left,
            bool right) {
  const std::string whole = value.Printed();
  std::string_view text = whole;
  const auto goes = [&](std::string_view one) {
    return IsGiven(characters) ? absl::StrContains(characters.Text(), one)
                               : IsSpace(one);
  };
  for (std::string_view rest = text;
       left && TakeCharacter(rest) &&
       goes(text.substr(0, text.size() - rest.size()));)
    text = rest;
  while (right && !text.empty()) {
    std::size_t last = text.size() - 1;
    while (last > 0 && (text[last] & 0xc0) == 0x80) --last;
    if (!goes(text.substr(last))) break;
    text = text.substr(0, last);
  }
  return std::string(text);
}

// It keeps the tokenizer's escapes, which are not UTF-8.
std::string InCase(const std::string& text, bool is_upper) {
  std::string result;
  for (const std::string_view part : absl::StrSplit(text, '\xff')) {
    icu::UnicodeString units = icu::UnicodeString::fromUTF8(part);
    (is_upper ? units.toUpper(icu::Locale::getRoot())
              : units.toLower(icu::Locale::getRoot()))
        .toUTF8String(result) += '\xff';
  }
  result.pop_back();
  return result;
}

Value Capitalize(const Value& value, const Arguments& /*arguments*/) {
  const Value text = value.Printed();
  const std::string first = text.At(std::int64_t{0}).Printed();
  return InCase(first, /*is_upper=*/true) +
         InCase(text.Text().substr(first.size()), /*is_upper=*/false);
}

Value Title(const Value& value, const Arguments& /*arguments*/) {
  std::string title;
  bool starts_word = true;
  for (const Value& one : Value(value.Printed()).Items()) {
    title += InCase(one.Text(), starts_word);
    starts_word = InCase(one.Text(), /*is_upper=*/true) ==
                  InCase(one.Text(), /*is_upper=*/false);
  }
  return title;
}

Value Replace(const Value& value, const Arguments& arguments) {
  const std::string text = value.Printed();
  const std::string from = arguments.Get(0).Printed();
  const std::string to = arguments.Get(1).Printed();
  if (from.empty() || arguments.Get(2, "count").is_defined())
    Fail("replace needs a text to find, and takes no count");
  CheckSize(static_cast<double>(text.size()) / from.size() * to.size());
  return absl::StrReplaceAll(text, {{from, to}});
}

Value Split(const Value& value, const Arguments& arguments) {
  const Value separator = arguments.Get(0, "sep");
  const std::int64_t most =
      arguments.Get(1, "maxsplit", std::int64_t{-1}).Whole();
  CheckSize(static_cast<double>(value.Text().size()) * sizeof(Value));
  List parts;
  if (IsGiven(separator)) {
    for (const std::string_view part : absl::StrSplit(
             value.Text(),
             absl::MaxSplits(separator.Text(),
                             most < 0 ? INT_MAX : static_cast<int>(most))))
      parts.emplace_back(std::string(part));
    return parts;
  }
  if (most >= 0) Fail("split needs a separator beside maxsplit");
  for (const std::string_view part : absl::StrSplit(
           value.Text(), absl::ByAsciiWhitespace(), absl::SkipEmpty()))
    parts.emplace_back(std::string(part));
  return parts;
}

Value Join(const Value& items, const std::string& separator) {
  std::string text;
  bool is_first = true;
  for (const Value& item : items.Items()) {
    absl::StrAppend(&text, std::exchange(is_first, false) ? "" : separator,
                    item.Printed());
    CheckSize(text.size());
  }
  return text;
}

Value Pairs(const Value& value, const Arguments& /*arguments*/) {
  List pairs;
  if (value.is_defined() && value.dict() == nullptr)
    Fail("only a mapping has items");
  for (const auto& [key, item] :
       value.is_defined() ? *value.dict() : Value::Dict())
    pairs.emplace_back(List{key, item});
  return pairs;
}

Value SortedPairs(const Value& value, const Arguments& arguments) {
  if (!arguments.positional.empty() || !arguments.named.empty())
    Fail("dictsort's arguments are not supported");
  List pairs = Pairs(value, {}).Items();
  std::ranges::stable_sort(pairs, {}, [](const Value& pair) {
    return InCase(pair.list()->front().Text(), /*is_upper=*/false);
  });
  return pairs;
}

// As in Jinja, what is no number counts as 0.
double NumberIn(const Value& value) {
  if (value.is_number()) return value.Real();
  double number = 0;
  return value.text() != nullptr && absl::SimpleAtod(*value.text(), &number)
             ? number
             : 0;
}

// It is select, reject, selectattr or rejectattr.
Value Select(const std::string& name, const Value& value,
             const Arguments& arguments) {
  const std::size_t test = name.ends_with("attr") ? 1 : 0;
  List kept = value.Items();
  std::erase_if(kept, [&](const Value& item) {
    const Value tested = test == 1 ? item.At(arguments.Get(0)) : item;
    const bool passes = arguments.Get(test).is_defined()
                            ? Test(arguments.Get(test).Text(), tested,
                                   {{arguments.Get(test + 1)}})
                            : tested.IsTrue();
    return passes == name.starts_with("reject");
  });
  return kept;
}

Value Map(const Value& value, const Arguments& arguments) {
  List items = value.Items();
  for (Value& item : items)
    item = arguments.positional.empty()
               ? item.At(arguments.Get(0, "attribute"))
               : Filter(arguments.Get(0).Text(), item, {});
  return items;
}

Value ToJson(const Value& value, const Arguments& arguments) {
  for (const auto& [name, given] : arguments.named) {
    if (name != "indent" && given.IsTrue())
      Fail("tojson's ", name, " is not supported");
  }
  const Value indent = arguments.Get(1, "indent");
  return value.AsJson(
      IsGiven(indent)
          ? static_cast<int>(std::clamp<std::int64_t>(indent.Whole(), 0, 64))
          : -1);
}

Value Length(const Value& value, const Arguments& /*arguments*/) {
  if (value.text() == nullptr) return std::ssize(value.Items());
  return std::ranges::count_if(
      *value.text(), [](char c) { return (c & 0xc0) != 0x80 && c != '\xff'; });
}

// These are both filters and methods of strings.
const std::map<std::string, Function>& TextFunctions() {
  static const auto& functions = *new std::map<std::string, Function>{
      {"lower",
       [](const Value& value, const Arguments&) -> Value {
         return InCase(value.Printed(), /*is_upper=*/false);
       }},
      {"upper",
       [](const Value& value, const Arguments&) -> Value {
         return InCase(value.Printed(), /*is_upper=*/true);
       }},
      {"capitalize", Capitalize},
      {"title", Title},
      {"replace", Replace}};
  return functions;
}

Value Arithmetic(std::string_view symbol, const Value& a, const Value& b) {
  const double x = a.Real();
  const double y = b.Real();
  if (y == 0 && (symbol[0] == '/' || symbol == "%")) Fail("it divides by zero");
  if (symbol == "/") return x / y;
  const std::map<std::string_view, double> results = {
      {"+", x + y},
      {"-", x - y},
      {"*", x * y},
      {"//", std::floor(x / y)},
      {"%", x - std::floor(x / y) * y}};
  const double result = results.at(symbol);
  if (!(std::abs(result) < 0x1p53)) Fail("a number is too large");
  return a.is_whole() && b.is_whole() ? Value(static_cast<std::int64_t>(result))
                                      : Value(result);
}

}  // namespace

Value Arguments::Get(std::size_t position, const char* name,
                     const Value& otherwise) const {
  if (position < positional.size()) return positional[position];
  const auto found =
      std::ranges::find(named, name, &Value::Dict::value_type::first);
  return found == named.end() ? otherwise : found->second;
}

Value Operate(std::string_view symbol, const Value& a, const Value& b) {
  if (symbol == "==" || symbol == "!=") return (a == b) == (symbol == "==");
  if (symbol == "~") return a.Printed() + b.Printed();
  if (symbol == "in")
    return b.text() != nullptr ? absl::StrContains(*b.text(), a.Text())
                               : std::ranges::count(b.Items(), a) > 0;
  if (symbol[0] == '<' || symbol[0] == '>') {
    const std::partial_ordering order =
        a.text() != nullptr ? a.Text() <=> b.Text() : a.Real() <=> b.Real();
    return (symbol[0] == '<' ? std::is_lt(order) : std::is_gt(order)) ||
           (symbol.size() == 2 && std::is_eq(order));
  }
  if (symbol == "+" && a.text() != nullptr) return a.Text() + b.Text();
  if (symbol == "+" && a.list() != nullptr && b.list() != nullptr) {
    List both = *a.list();
    both.insert(both.end(), b.list()->begin(), b.list()->end());
    return both;
  }
  if (symbol != "*" || a.text() == nullptr) return Arithmetic(symbol, a, b);
  CheckSize(b.Real() * a.weight());
  return Join(List(std::max<std::int64_t>(b.Whole(), 0), a), "");
}

Value Slice(const Value& whole, const Value& start, const Value& stop,
            const Value& step) {
  const List items = whole.Items();
  const std::int64_t size = std::ssize(items);
  const std::int64_t stride =
      IsGiven(step) ? std::clamp(step.Whole(), -size - 1, size + 1) : 1;
  if (stride == 0 || whole.dict() != nullptr || !whole.is_defined())
    Fail("it takes a slice that Python refuses");
  const std::int64_t least = stride < 0 ? -1 : 0;
  const auto bound = [&](const Value& given, bool is_low) {
    if (!IsGiven(given)) return is_low ? least : size + least;
    return std::clamp(given.Whole() + (given.Whole() < 0 ? size : 0), least,
                      size + least);
  };
  List taken;
  for (std::int64_t i = bound(start, stride > 0), end = bound(stop, stride < 0);
       stride > 0 ? i < end : i > end; i += stride)
    taken.push_back(items[i]);
  return whole.text() != nullptr ? Join(taken, "") : taken;
}

Value Filter(const std::string& name, const Value& value,
             const Arguments& arguments) {
  static const auto& filters = *new std::map<std::string, Function>{
      {"length", Length},
      {"count", Length},
      {"items", Pairs},
      {"dictsort", SortedPairs},
      {"map", Map},
      {"float",
       [](const Value& x, const Arguments&) -> Value { return NumberIn(x); }},
      {"int",
       [](const Value& x, const Arguments&) -> Value {
         if (!(std::abs(NumberIn(x)) < 0x1p53)) Fail("a number is too large");
         return static_cast<std::int64_t>(NumberIn(x));
       }},
      {"tojson", ToJson},
      {"trim",
       [](const Value& x, const Arguments& given) {
         return Strip(x, given.Get(0), /*left=*/true, /*right=*/true);
       }},
      {"string",
       [](const Value& x, const Arguments&) -> Value { return x.Printed(); }},
      {"safe",
       [](const Value& x, const Arguments&) -> Value { return x.Printed(); }},
      {"list",
       [](const Value& x, const Arguments&) -> Value { return x.Items(); }},
      {"first",
       [](const Value& x, const Arguments&) {
         return Value(x.Items()).At(std::int64_t{0});
       }},
      {"last",
       [](const Value& x, const Arguments&) {
         return Value(x.Items()).At(std::int64_t{-1});
       }},
      {"reverse",
       [](const Value& x, const Arguments&) {
         return Slice(x, {}, {}, std::int64_t{-1});
       }},
      {"join",
       [](const Value& x, const Arguments& given) {
         return Join(x, given.Get(0, "d").Printed());
       }},
      {"default", [](const Value& x, const Arguments& given) {
         return x.is_defined() &&
                        (x.IsTrue() || !given.Get(1, "boolean").IsTrue())
                    ? x
                    : given.Get(0, "default_value", "");
       }}};
  if (name == "select" || name == "reject" || name == "selectattr" ||
      name == "rejectattr")
    return Select(name, value, arguments);
  if (TextFunctions().contains(name))
    return TextFunctions().at(name)(value, arguments);
  if (!filters.contains(name)) Fail("the filter ", name, " is not supported");
  return filters.at(name)(value, arguments);
}

bool Test(const std::string& name, const Value& value,
          const Arguments& arguments) {
  if (name == "equalto" || name == "eq" || name == "==")
    return value == arguments.Get(0);
  if (name == "sameas")
    return value.is_bool() == arguments.Get(0).is_bool() &&
           value == arguments.Get(0);
  if (name == "ne" || name == "!=") return !(value == arguments.Get(0));
  if (name == "in") return Operate(name, value, arguments.Get(0)).IsTrue();
  if (name == "odd" || name == "even")
    return (value.Whole() % 2 == 0) == (name == "even");
  const bool has_items = value.text() != nullptr || value.list() != nullptr ||
                         value.dict() != nullptr || !value.is_defined();
  const std::map<std::string_view, bool> tests = {
      {"defined", value.is_defined()},
      {"undefined", !value.is_defined()},
      {"none", value.is_none()},
      {"string", value.text() != nullptr},
      {"mapping", value.dict() != nullptr},
      {"iterable", has_items},
      {"sequence", has_items},
      {"number", value.is_number()},
      {"integer", value.is_whole() && !value.is_bool()},
      {"boolean", value.is_bool()},
      {"true", value.is_bool() && value.IsTrue()},
      {"false", value.is_bool() && !value.IsTrue()}};
  if (!tests.contains(name)) Fail("the test ", name, " is not supported");
  return tests.at(name);
}

Value CallMethod(const std::string& name, const Value& self,
                 const Arguments& arguments) {
  if (self.dict() != nullptr) {
    if (name == "items") return Pairs(self, {});
    if (name == "keys") return self.Items();
    if (name == "values")
      return Map(Pairs(self, {}), {.named = {{"attribute", std::int64_t{1}}}});
    if (name == "get")
      return Filter("default", self.At(arguments.Get(0)),
                    {{arguments.Get(1, "", nullptr)}});
  } else if (self.text() != nullptr) {
    if (name == "strip" || name == "lstrip" || name == "rstrip")
      return Strip(self, arguments.Get(0), name[0] != 'r', name[0] != 'l');
    if (name == "startswith")
      return self.Text().starts_with(arguments.Get(0).Text());
    if (name == "endswith")
      return self.Text().ends_with(arguments.Get(0).Text());
    if (name == "split") return Split(self, arguments);
    if (name == "join") return Join(arguments.Get(0), self.Text());
    if (TextFunctions().contains(name))
      return TextFunctions().at(name)(self, arguments);
  }
  Fail("the method ", name, " is not supported on ",
       self.is_defined() ? self.Printed().substr(0, 40)
                         : "a value that is undefined");
}

}  // namespace sconce::internal::jinja
