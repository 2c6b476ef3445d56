#include "sconce/config/schema/printer.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/config/schema/value.h"

namespace sconce {
namespace {

struct Line {
  int depth = 0;
  std::string text;
};

void AddLines(const Message& message, int depth, std::vector<Line>& lines) {
  const Descriptor& type = *message.GetDescriptor();
  std::vector<const FieldDescriptor*> fields;
  if (type.map_key() != nullptr) {
    fields = {type.map_key(), type.map_value()};
  } else {
    message.GetReflection()->ListFields(message, &fields);
  }
  for (const FieldDescriptor* field : fields) {
    const std::string name = FieldName(*field);
    if (field->message_type() == nullptr) {
      lines.push_back(
          {depth,
           absl::StrCat(name, ": ", PrintValue(message, *field, kWholeField))});
      continue;
    }
    for (const int index : ValueIndices(message, *field)) {
      lines.push_back({depth, name + " {"});
      const size_t opened = lines.size();
      AddLines(GetMessage(message, *field, index), depth + 1, lines);
      if (lines.size() == opened) {
        lines.back().text += "}";
      } else {
        lines.push_back({depth, "}"});
      }
    }
  }
}

}  // namespace

std::string PrintFields(const Message& message) {
  std::vector<Line> lines;
  AddLines(message, 0, lines);
  std::string text;
  for (const Line& line : lines) {
    text.append(size_t{2} * line.depth, ' ');
    absl::StrAppend(&text, line.text, "\n");
  }
  return text;
}

std::string PrintValue(const Message& parent, const FieldDescriptor& field,
                       int index) {
  if (field.is_repeated() && index == kWholeField) {
    std::vector<std::string> items;
    for (const int item : ValueIndices(parent, field)) {
      items.push_back(PrintValue(parent, field, item));
    }
    return absl::StrCat("[", absl::StrJoin(items, ", "), "]");
  }
  if (field.message_type() == nullptr) {
    return ScalarText(GetScalar(parent, field, index), field);
  }
  std::vector<Line> lines;
  AddLines(GetMessage(parent, field, index), 0, lines);
  std::string text = "{";
  for (const Line& line : lines) absl::StrAppend(&text, " ", line.text);
  return text + (lines.empty() ? "}" : " }");
}

}  // namespace sconce
