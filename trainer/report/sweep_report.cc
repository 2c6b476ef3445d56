#include "sconce/trainer/report/sweep_report.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/config/print.h"
#include "sconce/trainer/report/chart.h"
#include "sconce/trainer/run/folder.h"

namespace sconce::internal {
namespace {

constexpr std::size_t kMostColumns = 6;
constexpr std::size_t kMostCharts = 12;

// `first`, and then up to `most` in all of `others`, the splits' ones first.
std::vector<std::string> ChooseNames(const std::string& first,
                                     std::set<std::string> others,
                                     std::size_t most) {
  others.erase(first);
  std::vector<std::string> names = {first};
  for (const std::string_view prefix : {"train/", "val/", "test/", "lr"}) {
    for (const std::string& name : others) {
      if (name.starts_with(prefix) && names.size() < most)
        names.push_back(name);
    }
  }
  return names;
}

const double* FindMetric(const SweepResult& result, const std::string& name) {
  if (!result.metrics.ok()) return nullptr;
  const auto found = result.metrics->find(name);
  return found == result.metrics->end() ? nullptr : &found->second;
}

std::string MetricCells(const SweepResult& result,
                        const std::vector<std::string>& names) {
  if (!result.metrics.ok()) {
    return Element(
        "td", "Failed: " + Escaped(result.metrics.status().message()),
        absl::StrCat(R"(class="error" colspan=")", names.size(), "\""));
  }
  std::string cells;
  for (const std::string& name : names) {
    const double* const value = FindMetric(result, name);
    cells += NumberCell(value == nullptr ? "–" : FormatValue(*value));
  }
  return cells;
}

// The value of each axis, from its "path=value".
std::vector<std::string_view> ValuesOf(const SweepRun& run) {
  std::vector<std::string_view> values;
  values.reserve(run.overrides.size());
  for (const std::string_view text : run.overrides) {
    values.push_back(text.substr(text.find('=') + 1));
  }
  return values;
}

std::string RunCells(const SweepRun& run) {
  std::string cells;
  for (const std::string_view value : ValuesOf(run)) cells += TextCell(value);
  return cells;
}

}  // namespace

SweepReport::SweepReport(FileSystem& files, std::filesystem::path folder,
                         ExperimentConfig config, std::size_t planned_runs,
                         Console& console)
    : files_(files),
      folder_(std::move(folder)),
      config_(std::move(config)),
      planned_runs_(planned_runs),
      console_(console),
      file_(files, folder_, console) {}

void SweepReport::Write(const std::vector<SweepResult>& results,
                        const SweepRun* current, PageState state) {
  file_.Write([&] {
    const SweepConfig& sweep = config_.sweep();
    const std::vector<SweepResult> ranked = RankSweep(sweep, results);
    ReadBestCurves(ranked);
    const auto failed = std::ranges::count_if(
        results,
        [](const SweepResult& result) { return !result.metrics.ok(); });
    const double* const best =
        ranked.empty() ? nullptr : FindMetric(ranked.front(), sweep.metric());
    const std::string tiles = Tiles(
        {{"Runs ended", absl::StrCat(results.size(), " of ", planned_runs_)},
         {"Failed", absl::StrCat(failed)},
         {"Best " + sweep.metric(),
          best == nullptr || std::isnan(*best) ? "–" : FormatValue(*best)}});
    return Page{
        .title = "Sweep of " + config_.name(),
        .subtitle = absl::StrCat(
            folder_.string(), " · ranked by the ",
            SweepMode(sweep).value_or(SweepConfig::MIN) == SweepConfig::MAX
                ? "highest "
                : "lowest ",
            sweep.metric()),
        .state = state,
        .html = absl::StrCat(
            tiles, Section("Ranking", Ranking(ranked, current, state)),
            Section(ranked.size() > kChartColors ? "Curves of the best runs"
                                                 : "Curves",
                    Charts(ranked)),
            Section("Config", Code(PrintConfig(config_))))};
  });
}

std::string SweepReport::Ranking(const std::vector<SweepResult>& ranked,
                                 const SweepRun* current,
                                 PageState state) const {
  std::set<std::string> all_names;
  for (const SweepResult& result : ranked) {
    if (!result.metrics.ok()) continue;
    for (const auto& [name, value] : *result.metrics) all_names.insert(name);
  }
  const std::vector<std::string> names =
      ChooseNames(config_.sweep().metric(), all_names, kMostColumns);
  std::string head = TextCell("Rank");
  for (const auto& axis : config_.sweep().axis()) head += TextCell(axis.path());
  for (const std::string& name : names) head += NumberCell(name);

  std::string rows;
  for (int i = 0; i < std::ssize(ranked); ++i) {
    const SweepResult& result = ranked[i];
    const double* const score = FindMetric(result, names.front());
    const bool has_rank = score != nullptr && !std::isnan(*score);
    const std::string rank =
        absl::StrCat(best_curves_.contains(result.run.folder) ? Swatch(i) : "",
                     has_rank ? absl::StrCat(i + 1) : "–");
    rows += Element("tr",
                    Element("td", rank) + RunCells(result.run) +
                        MetricCells(result, names) + Link(result.run, false),
                    i == 0 && has_rank ? R"(class="best")" : "");
  }
  if (current != nullptr) {
    rows += Element(
        "tr",
        TextCell("") + RunCells(*current) +
            Element("td", state == PageState::kRunning ? "Running" : "Stopped",
                    absl::StrCat("colspan=\"", names.size(), "\"")) +
            Link(*current, true));
  }
  return Table(head + TextCell(""), rows);
}

std::string SweepReport::Link(const SweepRun& run, bool is_certain) const {
  if (!is_certain && files_.KindOf(folder_ / run.folder / kReportName)
                             .value_or(FileKind::kMissing) != FileKind::kFile) {
    return TextCell("");
  }
  return Element("td", Element("a", "report",
                               absl::StrCat("href=\"./", Escaped(run.folder),
                                            "/", kReportName, "\"")));
}

void SweepReport::ReadBestCurves(const std::vector<SweepResult>& ranked) {
  std::map<std::string, Curves> known = std::exchange(best_curves_, {});
  for (std::size_t i = 0; i < ranked.size() && i < kChartColors; ++i) {
    const std::string& run = ranked[i].run.folder;
    if (best_curves_.insert(known.extract(run)).inserted) continue;
    const absl::Status read = best_curves_[run].Read(files_, folder_ / run);
    if (read.ok()) continue;
    console_.Warn(absl::StrCat("The sweep's report lacks a run's curves: ",
                               read.message()));
  }
}

std::string SweepReport::Charts(const std::vector<SweepResult>& ranked) const {
  std::map<std::string, std::vector<ChartLine>> lines;
  std::set<std::string> names;
  for (int i = 0; i < std::ssize(best_curves_); ++i) {
    const SweepRun& run = ranked[i].run;
    for (const auto& [name, curve] : best_curves_.at(run.folder).by_name()) {
      names.insert(name);
      lines[name].push_back({absl::StrJoin(ValuesOf(run), ", "), &curve, i});
    }
  }
  std::string cards;
  for (const std::string& name :
       ChooseNames(config_.sweep().metric(), names, kMostCharts)) {
    cards += Chart(name, lines[name]);
  }
  return Grid(cards);
}

}  // namespace sconce::internal
