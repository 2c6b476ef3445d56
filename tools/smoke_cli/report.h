// These functions write results as a table, as JSON and as JUnit XML.

#ifndef SCONCE_TOOLS_SMOKE_CLI_REPORT_H_
#define SCONCE_TOOLS_SMOKE_CLI_REPORT_H_

#include <span>
#include <string>

#include "sconce/tools/smoke_cli/result.h"

namespace sconce::internal::smoke {

std::string TableHeading(int name_width);
std::string TableRow(const Result& result, int name_width);

// Returns the failures' causes, and the counts.
std::string Summary(const Settings& settings, std::span<const Result> results);

std::string AsJson(const Settings& settings, std::span<const Result> results);
std::string AsJunit(const Settings& settings, std::span<const Result> results);

}  // namespace sconce::internal::smoke

#endif  // SCONCE_TOOLS_SMOKE_CLI_REPORT_H_
