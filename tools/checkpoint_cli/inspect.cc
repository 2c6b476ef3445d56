#include "sconce/tools/checkpoint_cli/inspect.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <format>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/checkpoint/formats/tensors/element_types.h"
#include "sconce/checkpoint/formats/tensors/tensor_bytes.h"
#include "sconce/tools/checkpoint_cli/text.h"
#include "sconce/tools/checkpoint_cli/values.h"

namespace sconce {
namespace {

// The name, type, shape, size and notes.
using Row = std::array<std::string, 5>;

std::string NonFiniteText(const NonFiniteCount& count) {
  std::vector<std::string> parts;
  if (count.nan > 0) parts.push_back(absl::StrCat(count.nan, " NaN"));
  if (count.infinite > 0) {
    parts.push_back(absl::StrCat(count.infinite, " infinite"));
  }
  return absl::StrJoin(parts, ", ");
}

void PrintTable(const std::vector<Row>& rows, std::ostream& out) {
  constexpr std::size_t kMostWidth = 100;
  std::array<int, 5> widths = {};
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max<int>(widths[i], std::min(row[i].size(), kMostWidth));
    }
  }
  for (const auto& [name, type, shape, size, notes] : rows) {
    const std::string line =
        std::format("  {:<{}}  {:<{}}  {:<{}}  {:>{}}  {}", name, widths[0],
                    type, widths[1], shape, widths[2], size, widths[3], notes);
    out << absl::StripTrailingAsciiWhitespace(line) << '\n';
  }
}

void PrintTensors(const TensorDict& tensors, std::ostream& out) {
  std::vector<Row> rows;
  absl::flat_hash_map<std::string, std::string_view> first_names;
  std::uint64_t values = 0;
  std::uint64_t bytes = 0;
  NonFiniteCount non_finite;
  for (const auto& [name, tensor] : tensors) {
    const auto [first, is_new] =
        first_names.emplace(ViewIdentity(tensor), name);
    std::string notes = "tied to " + Printable(first->second);
    if (is_new) {
      const NonFiniteCount count = CountNonFinite(tensor);
      notes = NonFiniteText(count);
      non_finite.nan += count.nan;
      non_finite.infinite += count.infinite;
      values += tensor.numel();
      bytes += tensor.nbytes();
    }
    rows.push_back(
        {Printable(name), std::string(TypeName(tensor.scalar_type())),
         ShapeText(tensor.sizes()), SizeText(tensor.nbytes()), notes});
  }
  PrintTable(rows, out);
  out << Counted(tensors.size(), "tensor") << ", " << Counted(values, "value")
      << ", " << SizeText(bytes) << "\nnon-finite values: "
      << (non_finite.total() == 0 ? "none" : NonFiniteText(non_finite)) << '\n';
}

}  // namespace

void Inspect(const ToolInput& input, std::ostream& out) {
  out << input.path.string() << '\n';
  PrintTensors(input.content.tensors, out);
  for (const auto& [key, value] : input.content.metadata) {
    constexpr std::size_t kMostBytes = 200;
    out << Printable(key) << ": " << Printable(value.substr(0, kMostBytes))
        << (value.size() > kMostBytes ? "...\n" : "\n");
  }
  if (!input.checkpoint) return;
  if (input.checkpoint->score) {
    out << "score: " << *input.checkpoint->score << '\n';
  }
  for (const CheckpointInfo::Part& part : input.checkpoint->parts) {
    out << "part " << part.name << ": " << SizeText(part.size) << '\n';
  }
}

}  // namespace sconce
