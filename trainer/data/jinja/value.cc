#include "sconce/trainer/data/jinja/value.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace sconce::internal::jinja {
namespace {

std::string InQuotes(std::string_view text, char quote, bool is_json) {
  std::string quoted(1, quote);
  for (const char c : text) {
    const std::size_t named =
        std::string_view(is_json ? "\n\r\t\b\f" : "\n\r\t").find(c);
    if (named != std::string_view::npos) {
      quoted += {'\\', "nrtbf"[named]};
    } else if (c == quote || c == '\\') {
      quoted += {'\\', c};
    } else if (c >= 0 && c < ' ') {
      quoted += is_json ? absl::StrFormat("\\u%04x", c)
                        : absl::StrFormat("\\x%02x", c);
    } else {
      quoted += c;
    }
  }
  return quoted + quote;
}

}  // namespace

void CheckSize(double bytes) {
  if (bytes > kMostValueBytes)
    Fail("a value passes the limit of ", kMostValueBytes >> 20, " MiB");
}

Value::Value(std::string text) {
  CheckSize(weight_ += text.size());
  data_ = std::make_shared<const std::string>(std::move(text));
}

Value::Value(List items) {
  for (const Value& item : items) Hold(item, 0);
  data_ = std::make_shared<const List>(std::move(items));
}

Value::Value(Dict entries) {
  for (const auto& [key, value] : entries) Hold(value, key.size());
  data_ = std::make_shared<const Dict>(std::move(entries));
}

void Value::Hold(const Value& part, std::size_t more) {
  CheckSize(weight_ += part.weight_ + more);
  depth_ = std::max(depth_, part.depth_ + 1);
  if (depth_ > kMostDepth)
    Fail("a value is nested beyond the limit of ", kMostDepth);
  if (part.space() != nullptr)
    Fail("a namespace cannot be put into another value");
}

Value Value::Of(const nlohmann::ordered_json& json) {
  if (json.is_string()) return json.get<std::string>();
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_integer()) return json.get<std::int64_t>();
  if (json.is_number()) return json.get<double>();
  if (json.is_null()) return nullptr;
  List items;
  Dict entries;
  for (const auto& [key, item] : json.items()) {
    if (json.is_array()) items.push_back(Of(item));
    if (json.is_object()) entries.emplace_back(key, Of(item));
  }
  return json.is_array() ? Value(std::move(items)) : Value(std::move(entries));
}

Value::Dict* Value::space() const {
  const auto* const held = std::get_if<Namespace>(&data_);
  return held == nullptr ? nullptr : held->entries.get();
}

std::int64_t Value::Whole() const {
  if (!is_whole())
    Fail("a whole number is needed, not ", Quoted().substr(0, 40));
  return is_bool() ? static_cast<std::int64_t>(std::get<bool>(data_))
                   : std::get<std::int64_t>(data_);
}

double Value::Real() const {
  return std::holds_alternative<double>(data_) ? std::get<double>(data_)
                                               : static_cast<double>(Whole());
}

const std::string& Value::Text() const {
  if (text() == nullptr)
    Fail("a string is needed, not ", Quoted().substr(0, 40));
  return *text();
}

bool Value::IsTrue() const {
  if (is_number()) return Real() != 0;
  return space() != nullptr || weight_ > sizeof(data_);
}

Value::List Value::Items() const {
  if (list() != nullptr) return *list();
  List items;
  if (dict() != nullptr) {
    for (const auto& [key, value] : *dict()) items.emplace_back(key);
  } else if (is_defined()) {
    const std::string& all = Text();
    CheckSize(static_cast<double>(all.size()) * sizeof(Value));
    for (std::size_t start = 0, end = 1; start < all.size(); ++end) {
      // A character goes on through its trailing bytes, and through an escape
      // of the tokenizer.
      if (end < all.size() && ((all[end] & 0xc0) == 0x80 || all[end] == '\xff'))
        continue;
      items.emplace_back(all.substr(start, end - start));
      start = end;
    }
  }
  return items;
}

Value Value::At(const Value& key) const {
  if (!is_defined())
    Fail("it looks up ", key.Quoted().substr(0, 40),
         " in a value that is undefined");
  if (const Dict* const entries = dict() != nullptr ? dict() : space();
      entries != nullptr && key.text() != nullptr) {
    const auto found =
        std::ranges::find(*entries, *key.text(), &Dict::value_type::first);
    return found == entries->end() ? Value() : found->second;
  }
  if (!key.is_whole() || (list() == nullptr && text() == nullptr)) return {};
  if (text() != nullptr) return Value(Items()).At(key);
  const std::int64_t index =
      key.Whole() + (key.Whole() < 0 ? std::ssize(*list()) : 0);
  return index >= 0 && index < std::ssize(*list()) ? (*list())[index] : Value();
}

std::string Value::Printed() const {
  if (!is_defined()) return "";
  return text() != nullptr ? *text() : Quoted();
}

std::string Value::Quoted() const {
  if (text() != nullptr)
    return InQuotes(
        *text(),
        absl::StrContains(*text(), '\'') && !absl::StrContains(*text(), '"')
            ? '"'
            : '\'',
        /*is_json=*/false);
  if (is_bool()) return IsTrue() ? "True" : "False";
  if (is_number()) return AsJson();
  if (list() != nullptr)
    return "[" +
           absl::StrJoin(*list(), ", ",
                         [](std::string* out, const Value& item) {
                           *out += item.Quoted();
                         }) +
           "]";
  if (dict() == nullptr) return is_none() ? "None" : "Undefined";
  return "{" +
         absl::StrJoin(*dict(), ", ",
                       [](std::string* out, const auto& entry) {
                         absl::StrAppend(out, Value(entry.first).Quoted(), ": ",
                                         entry.second.Quoted());
                       }) +
         "}";
}

std::string Value::AsJson(int indent, int level) const {
  if (text() != nullptr) return InQuotes(*text(), '"', /*is_json=*/true);
  if (is_bool()) return IsTrue() ? "true" : "false";
  if (is_number())
    return is_whole() ? absl::StrCat(Whole()) : nlohmann::json(Real()).dump();
  if (is_none()) return "null";
  if (list() == nullptr && dict() == nullptr)
    Fail("tojson is given a value that is undefined");
  const auto new_line = [&](int depth) {
    return absl::StrCat(
        std::string(static_cast<int>(indent >= 0), '\n'),
        std::string(static_cast<std::size_t>(std::max(indent, 0)) * depth,
                    ' '));
  };
  std::string json = list() != nullptr ? "[" : "{";
  const std::size_t count = list() != nullptr ? list()->size() : dict()->size();
  for (std::size_t i = 0; i < count; ++i) {
    if (i > 0) json += indent < 0 ? ", " : ",";
    json += new_line(level + 1);
    if (dict() != nullptr) json += Value((*dict())[i].first).AsJson() + ": ";
    json += (list() != nullptr ? (*list())[i] : (*dict())[i].second)
                .AsJson(indent, level + 1);
    CheckSize(json.size());
  }
  return absl::StrCat(json, count == 0 ? "" : new_line(level),
                      list() != nullptr ? "]" : "}");
}

bool operator==(const Value& a, const Value& b) {
  if (a.is_number() && b.is_number()) return a.Real() == b.Real();
  if (a.data_.index() != b.data_.index()) return false;
  if (a.text() != nullptr) return *a.text() == *b.text();
  if (a.list() != nullptr) return *a.list() == *b.list();
  if (a.dict() == nullptr) return a.space() == b.space();
  return a.dict()->size() == b.dict()->size() &&
         std::ranges::all_of(*a.dict(), [&](const auto& entry) {
           return b.At(entry.first) == entry.second;
         });
}

void Set(Value::Dict& entries, const std::string& key, Value value) {
  const auto found =
      std::ranges::find(entries, key, &Value::Dict::value_type::first);
  (found == entries.end() ? entries.emplace_back(key, Value()) : *found)
      .second = std::move(value);
}

}  // namespace sconce::internal::jinja
