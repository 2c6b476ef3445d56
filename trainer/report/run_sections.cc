#include "sconce/trainer/report/run_sections.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "sconce/trainer/report/chart.h"
#include "sconce/trainer/report/html.h"

namespace sconce::internal {
namespace {

constexpr std::array<std::string_view, 3> kSplits = {"train", "val", "test"};

struct SplitName {
  // An index into kSplits, or -1.
  int split = -1;
  std::string rest;
};

SplitName TakeSplit(const std::string& name) {
  const std::size_t slash = name.find('/');
  const auto* const found = std::ranges::find(kSplits, name.substr(0, slash));
  if (slash == std::string::npos || found == kSplits.end()) return {-1, name};
  return {static_cast<int>(found - kSplits.begin()), name.substr(slash + 1)};
}

// Puts the loss first and the rate last.
struct InReadingOrder {
  static int Rank(const std::string& name) {
    if (name == "loss") return 0;
    return name == "lr" ? 2 : 1;
  }
  bool operator()(const std::string& a, const std::string& b) const {
    return Rank(a) != Rank(b) ? Rank(a) < Rank(b) : a < b;
  }
};

using Charts = std::map<std::string, std::vector<ChartLine>, InReadingOrder>;

std::string Folded(std::string_view label, std::string_view html) {
  return Element("details",
                 absl::StrCat(Element("summary", Escaped(label)), html));
}

std::string ChartGrid(const Charts& charts, std::size_t most,
                      std::optional<std::int64_t> result_step) {
  constexpr std::size_t kOpen = 12;
  std::string open;
  std::string folded;
  std::string rows;
  std::size_t count = 0;
  for (const auto& [title, lines] : charts) {
    if (++count <= most) {
      (count <= kOpen ? open : folded) += Chart(title, lines, result_step);
      continue;
    }
    for (const ChartLine& line : lines) {
      const Curve::Point& last = line.curve->last();
      rows += Element("tr", TextCell(line.label) +
                                NumberCell(FormatValue(last.value)) +
                                NumberCell(FormatCount(last.step)));
    }
  }
  std::string html = Grid(open);
  if (!folded.empty()) {
    html += Folded(absl::StrCat(std::min(count, most) - kOpen, " more charts"),
                   Grid(folded));
  }
  if (!rows.empty()) {
    html += Folded(
        absl::StrCat("The last values of ", count - most, " more"),
        Table(TextCell("Name") + NumberCell("Value") + NumberCell("Step"),
              rows));
  }
  return html;
}

}  // namespace

std::string MetricsTable(const Metrics& metrics) {
  std::map<std::string, std::map<int, double>, InReadingOrder> by_name;
  std::map<int, std::string_view> columns;
  for (const auto& [name, value] : metrics) {
    const auto [split, rest] = TakeSplit(name);
    by_name[rest][split] = value;
    columns[split] = split < 0 ? "value" : kSplits[split];
  }
  if (by_name.empty()) return "";
  std::string head = TextCell("Metric");
  for (const auto& [split, label] : columns) head += NumberCell(label);
  std::string rows;
  for (const auto& [name, values] : by_name) {
    std::string row = TextCell(name);
    for (const auto& [split, label] : columns) {
      row += NumberCell(values.contains(split) ? FormatValue(values.at(split))
                                               : "");
    }
    rows += Element("tr", row);
  }
  return Table(head, rows);
}

std::string CurveSections(const Curves& curves,
                          std::optional<std::int64_t> result_step) {
  constexpr std::size_t kMostMainCharts = 60;
  constexpr std::size_t kMostOtherCharts = 120;
  Charts main;
  Charts others;
  for (const auto& [name, curve] : curves.by_name()) {
    const auto [split, rest] = TakeSplit(name);
    // What a module logs while training has no split, and "val/" in validation.
    const bool is_main =
        IsMainMetric(name) || curves.by_name().contains("val/" + name);
    std::vector<ChartLine>& lines = (is_main ? main : others)[rest];
    const bool has_train = curves.by_name().contains("train/" + rest);
    const int plain_color = has_train ? std::ssize(kSplits) : 0;
    lines.insert(lines.begin(),
                 {name, &curve, split < 0 ? plain_color : split});
  }
  std::string rest = ChartGrid(others, kMostOtherCharts, result_step);
  if (curves.overflowed()) {
    rest += Note("Further names were logged; only the log files have them.");
  }
  return Section("Curves", ChartGrid(main, kMostMainCharts, result_step)) +
         Section("Other logged values", rest);
}

std::string WarningsSection(const std::vector<std::string>& warnings) {
  constexpr std::size_t kOpen = 6;
  std::string open;
  std::string folded;
  for (std::size_t i = 0; i < warnings.size(); ++i) {
    (i < kOpen ? open : folded) += Element("li", Escaped(warnings[i]));
  }
  if (open.empty()) return "";
  const auto list = [](const std::string& items_html) {
    return Element("ul", items_html, R"(class="card warnings")");
  };
  return Section(
      "Warnings",
      list(open) + (folded.empty()
                        ? ""
                        : Folded(absl::StrCat(warnings.size() - kOpen, " more"),
                                 list(folded))));
}

std::string ModelSection(const ModelSummary& model) {
  if (model.rows.empty()) return "";
  std::string rows;
  for (const ModelSummary::Row& row : model.rows) {
    rows += Element("tr", Element("td", Escaped(row.path),
                                  absl::StrFormat(R"(style="text-indent:%dem")",
                                                  row.depth)) +
                              TextCell(row.type) + TextCell(row.output_shape) +
                              NumberCell(FormatCount(row.parameters)));
  }
  return Section("Model",
                 Table(TextCell("Module") + TextCell("Type") +
                           TextCell("Output") + NumberCell("Parameters"),
                       rows) +
                     Note(FormatModelTotals(model)));
}

}  // namespace sconce::internal
