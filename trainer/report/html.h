// The parts that the pages share. A parameter called `html` is markup; all
// other text is escaped.

#ifndef SCONCE_TRAINER_REPORT_HTML_H_
#define SCONCE_TRAINER_REPORT_HTML_H_

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "sconce/base/file_system.h"
#include "sconce/trainer/logging/console.h"
#include "sconce/trainer/run/folder.h"

namespace sconce::internal {

// Safe in an element and in a quoted attribute.
std::string Escaped(std::string_view text);

// About four significant digits.
std::string FormatValue(double value);

// `attributes_html`, if not empty, is such as `class="note"`.
std::string Element(std::string_view tag, std::string_view html,
                    std::string_view attributes_html = "");
std::string TextCell(std::string_view text);
std::string NumberCell(std::string_view text);
std::string Note(std::string_view text);
std::string Code(std::string_view text);
// Empty if `html` is.
std::string Section(std::string_view title, std::string_view html);
// It scrolls sideways where it does not fit.
std::string Table(std::string_view head_cells_html, std::string_view rows_html);
// Large values under their labels.
std::string Tiles(
    const std::vector<std::pair<std::string, std::string>>& tiles);

enum class PageState { kRunning, kFinished, kStopped, kFailed };

struct Page {
  std::string title;
  std::string subtitle;
  PageState state = PageState::kRunning;
  std::string html;
};

// A folder's report.html. Only its first failure is warned of.
class ReportFile {
 public:
  ReportFile(FileSystem& files, const std::filesystem::path& folder,
             Console& console)
      : files_(files), path_(folder / kReportName), console_(console) {}

  // Replaces the file, atomically, with what `make` returns. It may throw.
  void Write(absl::FunctionRef<Page()> make);

 private:
  absl::Status Publish(const Page& page);

  FileSystem& files_;
  std::filesystem::path path_;
  Console& console_;
  bool has_warned_ = false;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_REPORT_HTML_H_
