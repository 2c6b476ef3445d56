#include "sconce/trainer/data/table/read/json_lines.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <span>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "sconce/trainer/data/table/read/place.h"
#include "sconce/trainer/data/table/read/text_chunks.h"
#include "sconce/trainer/data/table/values/words.h"

namespace sconce::internal {
namespace {

constexpr int kMostDepth = 64;
constexpr std::string_view kBlanks = " \t\r\n";

struct Field {
  std::string key;
  std::string text;
  bool is_number = false;
  bool is_nested = false;
};

// Python's json module writes NaN for a missing number, which JSON lacks.
std::string WithNullForNan(std::string_view line) {
  std::string mended;
  for (bool in_string = false; !line.empty();) {
    if (!in_string && absl::ConsumePrefix(&line, "NaN")) {
      mended += "null";
      continue;
    }
    if (line[0] == '"') in_string = !in_string;
    const std::string_view taken = line.substr(0, line[0] == '\\' ? 2 : 1);
    mended += taken;
    line.remove_prefix(taken.size());
  }
  return mended;
}

// Reads a chunk's lines. The methods in lower case are nlohmann's SAX
// interface. NOLINTBEGIN(readability-identifier-naming)
class ObjectReader {
 public:
  explicit ObjectReader(TextChunk chunk, bool is_verbatim = false)
      : text_(std::move(chunk.text)),
        rest_(text_),
        next_line_(chunk.first_line),
        is_verbatim_(is_verbatim) {}

  ObjectReader(const ObjectReader&) = delete;
  ObjectReader& operator=(const ObjectReader&) = delete;

  // Moves to the next line that is not blank. Returns false at the end.
  bool Next() {
    std::string_view text;
    while (text.empty()) {
      if (rest_.empty()) return false;
      text = {rest_.begin(), std::ranges::find_if(rest_, [](char c) {
                return c == '\n' || c == '\r';
              })};
      rest_.remove_prefix(text.size());
      absl::ConsumePrefix(&rest_, "\r");
      absl::ConsumePrefix(&rest_, "\n");
      line_ = next_line_++;
      text = absl::StripAsciiWhitespace(text);
    }
    if (!Parse(text) && absl::StrContains(text, "NaN"))
      Parse(WithNullForNan(text));
    return true;
  }

  std::int64_t line() const { return line_; }
  // Why the line is no object; empty if it is one.
  const std::string& problem() const { return problem_; }
  std::span<Field> fields() { return std::span(fields_).first(count_); }

  bool null() { return Set(""); }
  bool boolean(bool value) { return Set(value ? "true" : "false"); }
  bool number_integer(std::int64_t value) {
    return Set(absl::AlphaNum(value).Piece());
  }
  bool number_unsigned(std::uint64_t value) {
    return Set(absl::AlphaNum(value).Piece());
  }
  bool number_float(double /*value*/, const std::string& text) {
    if (depth_ == 1) fields_[count_ - 1].is_number = true;
    return Set(text);
  }
  bool string(const std::string& text) {
    return Set(is_verbatim_ ? text : absl::StripAsciiWhitespace(text));
  }
  bool binary(const nlohmann::json::binary_t& /*bytes*/) { return Set(""); }
  bool start_object(std::size_t /*size*/) { return Descend(); }
  bool start_array(std::size_t /*size*/) { return Descend(); }
  bool end_object() { return depth_-- > 0; }
  bool end_array() { return depth_-- > 0; }

  bool key(const std::string& name) {
    if (depth_ > 1) return true;
    if (count_ == kMostColumns) {
      return Fail(absl::StrCat("has more than the limit of ", kMostColumns,
                               " columns"));
    }
    if (count_ == fields_.size()) fields_.emplace_back();
    Field& field = fields_[count_++];
    field.key = name;
    field.is_number = field.is_nested = false;
    return true;
  }

  bool parse_error(std::size_t byte, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) {
    return Fail(absl::StrCat("is not JSON at its byte ", byte,
                             ", and each line must hold a whole object"));
  }

 private:
  bool Parse(std::string_view text) {
    count_ = 0;
    depth_ = 0;
    problem_.clear();
    if (text[0] != '{')
      return Fail("is not a JSON object, as each line must be");
    if (!nlohmann::json::sax_parse(text, this)) return false;
    if (!is_verbatim_ || std::ranges::none_of(fields(), &Field::is_nested))
      return true;
    const auto whole = nlohmann::ordered_json::parse(text);
    for (Field& field : fields()) {
      if (field.is_nested) field.text = whole.at(field.key).dump();
    }
    return true;
  }

  bool Set(std::string_view text) {
    if (depth_ == 1) fields_[count_ - 1].text = text;
    return true;
  }

  bool Descend() {
    if (depth_ == 1) fields_[count_ - 1].is_nested = true;
    return ++depth_ <= kMostDepth ||
           Fail(absl::StrCat("is nested beyond the limit of ", kMostDepth));
  }

  bool Fail(std::string problem) {
    problem_ = std::move(problem);
    count_ = 0;
    return false;
  }

  std::string text_;
  std::string_view rest_;
  std::int64_t next_line_;
  bool is_verbatim_;
  std::int64_t line_ = 0;
  // Those beyond `count_` are kept for their memory.
  std::vector<Field> fields_;
  std::size_t count_ = 0;
  int depth_ = 0;
  std::string problem_;
};
// NOLINTEND(readability-identifier-naming)

struct Schema {
  absl::flat_hash_map<std::string, std::size_t> positions;
  std::vector<bool> wanted;
  bool has_decimal_comma = false;
  bool is_verbatim = false;
};

class JsonChunk : public RowChunk {
 public:
  JsonChunk(TextChunk text, std::shared_ptr<const Schema> schema)
      : objects_(std::move(text), schema->is_verbatim),
        schema_(std::move(schema)) {}

  absl::StatusOr<const Record*> Next() override {
    if (!objects_.Next()) return nullptr;
    row_.line = objects_.line();
    row_.problem = objects_.problem();
    row_.nested.clear();
    row_.cells.assign(schema_->wanted.size(), {});
    for (Field& field : objects_.fields()) {
      const auto found = schema_->positions.find(field.key);
      if (found == schema_->positions.end())
        return absl::AbortedError("changed while it was read");
      if (!schema_->wanted[found->second]) continue;
      if (field.is_nested) row_.nested.push_back(found->second);
      if (field.is_nested && !schema_->is_verbatim) {
        return ErrorAt(row_.line,
                       absl::StrCat("column ", Quoted(field.key),
                                    " holds a list or an object; give each "
                                    "value a column, or add it to data.drop"));
      }
      if (field.text.size() > kMostCellBytes)
        return ErrorAt(row_.line, "a cell is longer than the limit of 1 MiB");
      if (field.is_number && schema_->has_decimal_comma)
        std::ranges::replace(field.text, '.', ',');
      std::string_view& cell = row_.cells[found->second];
      if (cell.data() != nullptr)
        row_.problem =
            absl::StrCat("has the key ", Quoted(field.key), " twice");
      cell = field.text;
    }
    return &row_;
  }

 private:
  ObjectReader objects_;
  std::shared_ptr<const Schema> schema_;
  Record row_;
};

class JsonLinesFile : public TableFile {
 public:
  JsonLinesFile(TextChunks text, const std::vector<std::string>& keys,
                const TableRequest& request)
      : text_(std::move(text)), layout_{.width = keys.size()} {
    schema_->has_decimal_comma = request.decimal == kDecimalComma;
    schema_->is_verbatim = request.is_verbatim;
    for (const std::string& key : keys) {
      schema_->positions[key] = layout_.names.size();
      layout_.names.push_back(Tidy(key));
    }
  }

  const Layout& layout() const override { return layout_; }

  absl::StatusOr<std::unique_ptr<RowChunk>> Next(
      const std::vector<bool>& wanted) override {
    if (text_.is_done()) return nullptr;
    if (schema_->wanted.empty()) schema_->wanted = wanted;
    ABSL_ASSIGN_OR_RETURN(TextChunk chunk, text_.Take(LinesEnd, kBlanks));
    return std::make_unique<JsonChunk>(std::move(chunk), schema_);
  }

 private:
  TextChunks text_;
  Layout layout_;
  std::shared_ptr<Schema> schema_ = std::make_shared<Schema>();
};

}  // namespace

absl::Status CollectJsonKeys(const Shard& shard, const TableRequest& request,
                             bool of_all_lines,
                             std::vector<std::string>& keys) {
  ABSL_ASSIGN_OR_RETURN(TextChunks text, TextChunks::Open(shard, request));
  absl::flat_hash_set<std::string> known(keys.begin(), keys.end());
  absl::Status first_problem;
  do {
    ABSL_ASSIGN_OR_RETURN(TextChunk chunk, text.Take(LinesEnd, kBlanks));
    if (chunk.first_line == 1 &&
        absl::StripLeadingAsciiWhitespace(chunk.text).starts_with('[')) {
      return absl::InvalidArgumentError(
          "is a JSON list; save it with an object in each line, as pandas does "
          "with orient=\"records\" and lines=True");
    }
    for (ObjectReader objects(std::move(chunk)); objects.Next();) {
      if (!objects.problem().empty() && first_problem.ok())
        first_problem = ErrorAt(objects.line(), objects.problem());
      for (const Field& field : objects.fields()) {
        if (known.insert(field.key).second) keys.push_back(field.key);
      }
      if (keys.size() <= kMostColumns) continue;
      return ErrorAt(objects.line(),
                     absl::StrCat("brings the keys beyond the limit of ",
                                  kMostColumns, " columns"));
    }
  } while (of_all_lines && !text.is_done());
  return keys.empty() ? first_problem : absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<TableFile>> OpenJsonLines(
    const Shard& shard, const TableRequest& request,
    const std::vector<std::string>& keys) {
  if (keys.empty()) return absl::InvalidArgumentError("is empty");
  ABSL_ASSIGN_OR_RETURN(TextChunks text, TextChunks::Open(shard, request));
  return std::make_unique<JsonLinesFile>(std::move(text), keys, request);
}

}  // namespace sconce::internal
