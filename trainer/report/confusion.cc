#include "sconce/trainer/report/confusion.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "sconce/trainer/report/html.h"

namespace sconce::internal {
namespace {

constexpr std::int64_t kMostLabelled = 20;
constexpr std::int64_t kMostDrawn = 100;

struct Confusion {
  std::int64_t classes() const { return counts.size(0); }

  std::string Name(std::int64_t i) const {
    return i < std::ssize(names) ? names[i] : absl::StrCat(i);
  }

  // The color of a cell, by its share of its row. The root lets rare mistakes
  // show.
  static double Strength(std::int64_t count, std::int64_t in_row) {
    return std::sqrt(static_cast<double>(count) /
                     static_cast<double>(std::max(count, in_row)));
  }

  std::string Labelled() const {
    const auto cells = counts.accessor<std::int64_t, 2>();
    const bool turned = std::ranges::any_of(
        names, [](const std::string& name) { return name.size() > 3; });
    std::string head = "<td></td>";
    std::string rows;
    for (std::int64_t i = 0; i < classes(); ++i) {
      const std::string name = Escaped(Name(i));
      const std::string tip = absl::StrCat("title=\"", name, "\"");
      head += Element(
          "th", Element("span", name, turned ? R"(class="up")" : ""), tip);
      std::string row = Element("th", Element("span", name), tip);
      const auto in_row = counts[i].sum().item<std::int64_t>();
      for (std::int64_t j = 0; j < classes(); ++j) {
        if (cells[i][j] <= 0) {
          row += R"(<td class="zero">·</td>)";
          continue;
        }
        const double strength = Strength(cells[i][j], in_row);
        absl::StrAppendFormat(
            &row, R"(<td class="%s%s" style="--a:%.2f">%d</td>)",
            i == j ? "hit" : "miss", strength > 0.7 ? " strong" : "", strength,
            cells[i][j]);
      }
      rows += Element("tr", row);
    }
    return Element("table", Element("tr", head) + rows, R"(class="matrix")");
  }

  std::string Drawn() const {
    const auto cells = counts.accessor<std::int64_t, 2>();
    std::string svg;
    for (std::int64_t i = 0; i < classes(); ++i) {
      const auto in_row = counts[i].sum().item<std::int64_t>();
      for (std::int64_t j = 0; j < classes(); ++j) {
        if (cells[i][j] <= 0) continue;
        absl::StrAppendFormat(
            &svg, R"(<path class="%s" d="M%d %dh1v1h-1z" opacity="%.2f"/>)",
            i == j ? "hit" : "miss", j, i, Strength(cells[i][j], in_row));
      }
    }
    return Element("svg", svg,
                   absl::StrFormat(R"(class="heat" viewBox="0 0 %d %d")",
                                   classes(), classes()));
  }

  std::string Mistakes() const {
    constexpr std::int64_t kListed = 10;
    const auto [most, places] =
        counts.clone().fill_diagonal_(0).flatten().topk(kListed);
    std::string rows;
    for (std::int64_t i = 0; i < kListed; ++i) {
      const auto count = most[i].item<std::int64_t>();
      const auto place = places[i].item<std::int64_t>();
      if (count <= 0) break;
      rows += Element("tr", TextCell(Name(place / classes())) +
                                TextCell(Name(place % classes())) +
                                NumberCell(absl::StrCat(count)));
    }
    if (rows.empty()) return Note("No mistakes.");
    return Table(
        TextCell("Target") + TextCell("Mistaken for") + NumberCell("Samples"),
        rows);
  }

  at::Tensor counts;
  const std::vector<std::string>& names;
};

}  // namespace

std::string ConfusionCard(std::string_view title, const at::Tensor& matrix,
                          const std::vector<std::string>& class_names) {
  const Confusion confusion = {matrix.to(at::kCPU, at::kLong), class_names};
  std::string html = Element(
      "figcaption",
      Escaped(title) + " <small>targets down, predictions across</small>");
  if (confusion.classes() <= kMostLabelled) {
    html += confusion.Labelled();
  } else {
    if (confusion.classes() <= kMostDrawn) html += confusion.Drawn();
    html += confusion.Mistakes();
  }
  return Element("figure", html, R"(class="card")");
}

}  // namespace sconce::internal
