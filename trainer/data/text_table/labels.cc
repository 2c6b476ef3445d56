#include "sconce/trainer/data/text_table/labels.h"

#include <c10/util/Exception.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <set>

#include "absl/strings/str_cat.h"
#include "sconce/trainer/data/table/values/numbers.h"
#include "sconce/trainer/data/table/values/words.h"

namespace sconce::internal::text_table {
namespace {

std::optional<double> NumberIn(const std::string& text) {
  const std::string tidy = Tidy(text);
  const std::optional<double> number = ParsePlainNumber(tidy, kDecimalPoint);
  // Before three digits, a comma may mark thousands.
  return number.has_value() || tidy.rfind(',') + 4 == tidy.size()
             ? number
             : ParsePlainNumber(tidy, kDecimalComma);
}

// "1.0" is the class "1", as pandas writes integers beside a missing value.
std::string NameOf(const std::string& text) {
  const std::string tidy = Tidy(text);
  return tidy.ends_with(".0") && NumberIn(tidy).has_value()
             ? tidy.substr(0, tidy.size() - 2)
             : tidy;
}

bool AreQuantities(const std::vector<Label>& labels) {
  constexpr std::size_t kFew = 20;
  std::set<double> numbers;
  std::size_t count = 0;
  const Label* other = nullptr;
  for (const Label& label : labels) {
    const std::optional<double> number = NumberIn(label.text);
    if (number.has_value()) numbers.insert(*number);
    count += number.has_value() ? 1 : 0;
    if (!number.has_value() && other == nullptr) other = &label;
  }
  if (count * 2 <= labels.size()) return false;
  TORCH_CHECK(other == nullptr, other->place, ": the target is ",
              Quoted(other->text),
              ", but most are numbers; empty that cell to leave the row out, "
              "or set data.task=CLASSIFICATION");
  if (std::ranges::any_of(
          numbers, [](double number) { return number != std::round(number); }))
    return true;
  TORCH_CHECK(
      numbers.size() <= kFew ||
          (*numbers.begin() == 0 && *numbers.rbegin() + 1 == numbers.size()),
      "the targets are ", numbers.size(),
      " different integers; set data.task to CLASSIFICATION or REGRESSION");
  return false;
}

}  // namespace

DataSpec DescribeLabels(const TextTableConfig& config,
                        const std::vector<Label>& labels, bool are_for_words) {
  const bool regresses = config.task() == TextTableConfig::REGRESSION;
  TORCH_CHECK(!(regresses && are_for_words),
              "data.task: words take classes, not quantities");
  if (regresses || (config.task() == TextTableConfig::INFER && !are_for_words &&
                    AreQuantities(labels)))
    return {.target_names = {config.target()}};
  std::map<std::string, std::string> names;
  for (const Label& label : labels) {
    const std::string name = NameOf(label.text);
    std::string key = Fold(name);
    // A word's class may well be its punctuation.
    if (!are_for_words && key.ends_with('.')) key.pop_back();
    const std::string& first = names.emplace(key, name).first->second;
    TORCH_CHECK(first == name, label.place, ": the class ", Quoted(name),
                " is also spelt ", Quoted(first), "; choose one");
  }
  DataSpec spec = {.num_classes = std::ssize(names)};
  for (const auto& [key, name] : names) spec.class_names.push_back(name);
  std::ranges::sort(spec.class_names, {}, [](const std::string& name) {
    return std::pair(NumberIn(name), name);
  });
  return spec;
}

LabelReader::LabelReader(const DataSpec& spec) {
  for (int i = 0; i < std::ssize(spec.class_names); ++i)
    classes_.emplace(Fold(spec.class_names[i]), i);
}

double LabelReader::Read(const Label& label) const {
  if (classes_.empty()) {
    const std::optional<double> number = NumberIn(label.text);
    TORCH_CHECK(number.has_value(), label.place, ": the target ",
                Quoted(label.text), " is not a number");
    return *number;
  }
  const auto found = classes_.find(Fold(NameOf(label.text)));
  TORCH_CHECK(found != classes_.end(), label.place,
              ": the model was not trained with the class ",
              Quoted(label.text));
  return found->second;
}

}  // namespace sconce::internal::text_table
