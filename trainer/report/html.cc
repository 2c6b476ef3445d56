#include "sconce/trainer/report/html.h"

#include <cmath>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "sconce/base/status.h"
#include "sconce/base/utf8.h"

namespace sconce {

// The text of style.css.
std::string_view ReportStyle();

namespace internal {
namespace {

std::string_view NameOf(PageState state) {
  constexpr std::string_view kNames[] = {"Running", "Finished", "Stopped",
                                         "Failed"};
  return kNames[static_cast<int>(state)];
}

std::string Render(const Page& page) {
  constexpr std::string_view kFrame = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
%s<title>%s</title>
<style>%s</style></head>
<body><main><header><h1>%s</h1><span class="state %s">%s</span></header>
%s
%s
<footer>Written by Sconce at %s</footer></main></body></html>
)";
  const std::string title = Escaped(page.title);
  const std::string_view state = NameOf(page.state);
  return absl::StrFormat(kFrame,
                         page.state == PageState::kRunning
                             ? R"(<meta http-equiv="refresh" content="30">)"
                             : "",
                         title, ReportStyle(), title,
                         absl::AsciiStrToLower(state), state,
                         Note(page.subtitle), page.html,
                         absl::FormatTime("%Y-%m-%d %H:%M:%S UTC", absl::Now(),
                                          absl::UTCTimeZone()));
}

}  // namespace

std::string Escaped(std::string_view text) {
  return absl::StrReplaceAll(ValidUtf8(text),
                             {{"&", "&amp;"},
                              {"<", "&lt;"},
                              {">", "&gt;"},
                              {"\"", "&quot;"},
                              {"'", "&#39;"},
                              {std::string_view("\0", 1), "\uFFFD"}});
}

std::string FormatValue(double value) {
  if (std::isnan(value)) return "NaN";
  const double size = std::abs(value);
  if (size >= 1e3 && size < 1e7) return absl::StrFormat("%.0f", value);
  return absl::StrFormat("%.4g", value);
}

std::string Element(std::string_view tag, std::string_view html,
                    std::string_view attributes_html) {
  return absl::StrCat("<", tag, attributes_html.empty() ? "" : " ",
                      attributes_html, ">", html, "</", tag, ">");
}

std::string TextCell(std::string_view text) {
  return Element("td", Escaped(text));
}

std::string NumberCell(std::string_view text) {
  return Element("td", Escaped(text), R"(class="number")");
}

std::string Note(std::string_view text) {
  return Element("p", Escaped(text), R"(class="note")");
}

std::string Code(std::string_view text) {
  return Element("pre", Escaped(text), R"(class="card")");
}

std::string Section(std::string_view title, std::string_view html) {
  if (html.empty()) return "";
  return Element("section", absl::StrCat(Element("h2", Escaped(title)), html)) +
         "\n";
}

std::string Table(std::string_view head_cells_html,
                  std::string_view rows_html) {
  return Element(
      "div",
      Element("table", Element("thead", Element("tr", head_cells_html)) +
                           Element("tbody", rows_html)),
      R"(class="card list")");
}

std::string Tiles(
    const std::vector<std::pair<std::string, std::string>>& tiles) {
  std::string html;
  for (const auto& [label, value] : tiles) {
    html += Element(
        "div", Element("dt", Escaped(label)) + Element("dd", Escaped(value)),
        R"(class="card")");
  }
  return Element("dl", html, R"(class="tiles")");
}

void ReportFile::Write(absl::FunctionRef<Page()> make) {
  const absl::Status written = CatchAsStatus([&] { return Publish(make()); });
  if (written.ok() || std::exchange(has_warned_, true)) return;
  console_.Warn(absl::StrCat("The report is out of date: ", written.message()));
}

absl::Status ReportFile::Publish(const Page& page) {
  const std::filesystem::path draft = path_.string() + ".partial";
  absl::Status written = [&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const auto file, files_.Create(draft));
    ABSL_RETURN_IF_ERROR(file->Append(Render(page)));
    // Training does not wait for the disk over a page that is soon replaced.
    if (page.state != PageState::kRunning) ABSL_RETURN_IF_ERROR(file->Sync());
    ABSL_RETURN_IF_ERROR(file->Close());
    return files_.Rename(draft, path_);
  }();
  if (!written.ok()) files_.Remove(draft).IgnoreError();
  return written;
}

}  // namespace internal
}  // namespace sconce
