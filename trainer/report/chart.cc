#include "sconce/trainer/report/chart.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "sconce/trainer/report/html.h"

namespace sconce::internal {
namespace {

using Points = std::vector<Curve::Point>;

// The plot's edges in a picture of 400 by 220. The labels decide the left one.
constexpr double kRight = 386;
constexpr double kTop = 10;
constexpr double kBottom = 196;

// Beyond it, a range could overflow.
constexpr double kLargest = 1e300;

class Axis {
 public:
  // `from` and `to` are the places of the lowest and the highest value.
  Axis(double from, double to) : from_(from), to_(to) {}

  void Include(double value) {
    value = std::clamp(value, -kLargest, kLargest);
    low_ = std::min(low_, value);
    high_ = std::max(high_, value);
  }

  // One of these follows the last `Include`.
  void FitSteps() {
    if (high_ - low_ < 1) Widen(1);
    spacing_ = std::max(1.0, RoundSpacing());
  }

  void FitValues(bool may_be_logarithmic) {
    if (empty()) return;
    logarithmic_ = may_be_logarithmic && low_ > 0 && high_ > 200 * low_;
    low_ = Scaled(low_);
    high_ = Scaled(high_);
    const double size = std::max(std::abs(low_), std::abs(high_));
    if (size < 1 / kLargest) Widen(1);
    if (high_ - low_ < size * 1e-5) Widen(size / 20);
    Widen((high_ - low_) / 25);
    spacing_ = logarithmic_ ? std::ceil((high_ - low_) / 6) : RoundSpacing();
  }

  std::vector<double> Ticks() const {
    std::vector<double> ticks;
    if (empty()) return ticks;
    const double first = std::ceil(low_ / spacing_);
    for (int i = 0; i < 10 && (first + i) * spacing_ <= high_; ++i) {
      const double tick = (first + i) * spacing_;
      ticks.push_back(logarithmic_ ? std::pow(10, tick) : tick);
    }
    return ticks;
  }

  double Place(double value) const {
    const double share = (Scaled(value) - low_) / (high_ - low_);
    return std::lerp(from_, to_, std::clamp(share, 0.0, 1.0));
  }

  double from() const { return from_; }
  void set_from(double from) { from_ = from; }
  bool logarithmic() const { return logarithmic_; }
  bool empty() const { return low_ > high_; }

 private:
  double Scaled(double value) const {
    return logarithmic_ ? std::log10(value) : value;
  }

  void Widen(double margin) {
    low_ -= margin;
    high_ += margin;
  }

  // 1, 2 or 5 times a power of ten, for up to six ticks.
  double RoundSpacing() const {
    const double least = (high_ - low_) / 6;
    const double power = std::pow(10, std::floor(std::log10(least)));
    for (const double factor : {1, 2, 5}) {
      if (factor * power >= least) return factor * power;
    }
    return 10 * power;
  }

  double from_;
  double to_;
  double low_ = std::numeric_limits<double>::infinity();
  double high_ = -std::numeric_limits<double>::infinity();
  double spacing_ = 1;
  bool logarithmic_ = false;
};

std::string StepLabel(double step) {
  if (step >= 1e6) return absl::StrFormat("%.7gM", step / 1e6);
  if (step >= 1e4) return absl::StrFormat("%.7gk", step / 1e3);
  return absl::StrFormat("%.0f", step);
}

std::string ValueLabel(double value) {
  return absl::StrReplaceAll(absl::StrCat(value),
                             {{"e+0", "e"}, {"e+", "e"}, {"e-0", "e-"}});
}

double LabelWidth(const Axis& y) {
  constexpr double kDigitWidth = 7.6;
  std::size_t longest = 2;
  for (const double tick : y.Ticks()) {
    longest = std::max(longest, ValueLabel(tick).size());
  }
  return 8 + kDigitWidth * static_cast<double>(longest);
}

std::string DrawAxes(const Axis& x, const Axis& y) {
  std::string svg;
  for (const double tick : y.Ticks()) {
    absl::StrAppendFormat(
        &svg,
        R"(<path class="rule" d="M%g %.1fH%g"/><text class="y" x="%g" y="%.1f">%s</text>)",
        x.from(), y.Place(tick), kRight, x.from() - 6, y.Place(tick) + 4,
        ValueLabel(tick));
  }
  for (const double tick : x.Ticks()) {
    absl::StrAppendFormat(
        &svg,
        R"(<path class="axis" d="M%.1f %gv4"/><text x="%.1f" y="%g">%s</text>)",
        x.Place(tick), kBottom, x.Place(tick), kBottom + 17, StepLabel(tick));
  }
  absl::StrAppendFormat(&svg, R"(<path class="axis" d="M%g %gH%g"/>)", x.from(),
                        kBottom, kRight);
  return svg;
}

std::string DrawLine(const Points& points, int color, const Axis& x,
                     const Axis& y) {
  constexpr std::size_t kMostDots = 25;
  const auto is_drawn = [&](std::size_t i) {
    return i < points.size() && std::isfinite(points[i].value);
  };
  std::string line;
  std::string dots;
  std::string gaps;
  for (std::size_t i = 0; i < points.size(); ++i) {
    const double across = x.Place(static_cast<double>(points[i].step));
    if (!is_drawn(i)) {
      absl::StrAppendFormat(&gaps, "M%.1f %gv-7", across, kBottom);
      continue;
    }
    const std::string place =
        absl::StrFormat("%.1f %.1f", across, y.Place(points[i].value));
    const bool continues = i > 0 && is_drawn(i - 1);
    absl::StrAppend(&line, continues ? "L" : "M", place);
    if (points.size() <= kMostDots || !is_drawn(i + 1)) {
      absl::StrAppend(&dots, "M", place, "h0");
    }
  }
  return absl::StrFormat(
      R"(<g class="c%d"><path class="line" d="%s"/><path class="dots" d="%s"/><path class="gaps" d="%s"/></g>)",
      color, line, dots, gaps);
}

// Its label is on the side with more room.
std::string DrawResult(std::int64_t step, const Axis& x) {
  const double across = x.Place(static_cast<double>(step));
  const bool is_late = across > (x.from() + kRight) / 2;
  return absl::StrFormat(
      R"(<g class="result"><path d="M%.1f %gV%g"/><text class="%s" x="%.1f" y="%g">result</text></g>)",
      across, kTop - 8, kBottom, is_late ? "before" : "after",
      across + (is_late ? -4 : 4), kTop);
}

std::string Legend(const std::vector<ChartLine>& lines) {
  std::string html;
  for (const ChartLine& line : lines) {
    html += Element(
        "li",
        absl::StrCat(Swatch(line.color), Escaped(line.label), " ",
                     Element("b", FormatValue(line.curve->last().value))));
  }
  return Element("ul", html, R"(class="legend")");
}

}  // namespace

std::string Chart(std::string_view title, const std::vector<ChartLine>& lines,
                  std::optional<std::int64_t> result_step) {
  Axis x(0, kRight);
  Axis y(kBottom, kTop);
  std::vector<Points> points;
  bool has_gaps = false;
  for (const ChartLine& line : lines) {
    for (const auto& [step, value] :
         points.emplace_back(line.curve->Points())) {
      x.Include(static_cast<double>(step));
      if (std::isfinite(value)) y.Include(value);
      has_gaps = has_gaps || !std::isfinite(value);
    }
  }
  if (x.empty()) return "";
  if (result_step.has_value()) x.Include(static_cast<double>(*result_step));
  x.FitSteps();
  // A schedule is known by its shape on a plain axis.
  y.FitValues(/*may_be_logarithmic=*/title != "lr" &&
              !title.starts_with("lr/"));
  x.set_from(LabelWidth(y));
  std::string svg = DrawAxes(x, y);
  if (result_step.has_value()) svg += DrawResult(*result_step, x);
  for (std::size_t i = lines.size(); i-- > 0;) {
    svg += DrawLine(points[i], lines[i].color, x, y);
  }
  return absl::StrFormat(
      R"(<figure class="card"><figcaption>%1$s <small>by step%2$s%3$s</small></figcaption>)"
      R"(<svg viewBox="0 0 400 220" role="img" aria-label="%1$s">%4$s</svg>%5$s</figure>)"
      "\n",
      Escaped(title), y.logarithmic() ? ", log scale" : "",
      has_gaps ? "; red marks are not finite" : "", svg, Legend(lines));
}

std::string Swatch(int color) {
  return absl::StrFormat(R"(<i class="swatch c%d"></i>)", color);
}

std::string Grid(std::string_view cards_html) {
  if (cards_html.empty()) return "";
  return Element("div", cards_html, R"(class="grid")");
}

}  // namespace sconce::internal
