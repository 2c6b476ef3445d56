// Gives an ONNX graph a table's columns as numbers, and does in it what
// TableEncoder does.

#include <nlohmann/json.hpp>
#include <numbers>

#include "sconce/base/status.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/raw_inputs.h"
#include "sconce/trainer/data/table/encoder.h"
#include "sconce/trainer/data/table/loader.h"

namespace sconce::internal {
namespace {

// Appends the inputs that one column, [samples, 1], becomes.
void Encode(const FittedColumn& column, const at::Tensor& cells,
            std::vector<at::Tensor>& inputs) {
  const at::Tensor is_missing = cells.isnan();
  const auto add = [&](const at::Tensor& values) {
    inputs.push_back(values.to(at::kFloat).masked_fill(is_missing, 0));
  };
  if (static_cast<ColumnKind>(column.kind()) == ColumnKind::kText) {
    add(cells.eq(at::arange(column.categories_size(), cells.options())));
  } else {
    const at::Tensor standardised =
        ((cells - (column.origin() + column.center())) / column.scale())
            .to(at::kFloat);
    const at::Tensor ordinary =
        standardised.clamp(-TableEncoder::kOrdinary, TableEncoder::kOrdinary);
    add(ordinary +
        standardised.sign() * (standardised - ordinary).abs().log1p());
    for (const double period : column.periods()) {
      const at::Tensor angle =
          ((cells / period).remainder(1) * (2 * std::numbers::pi))
              .to(at::kFloat);
      add(angle.sin());
      add(angle.cos());
    }
  }
  if (column.marks_missing()) inputs.push_back(is_missing.to(at::kFloat));
}

struct RawColumns {
  using Config = TableConfig;

  static std::shared_ptr<RawInputs> Create(const Config& /*config*/,
                                           const FittedData& data) {
    const FittedTable table = OrThrow(FittedTableOf(data));
    nlohmann::ordered_json columns = nlohmann::ordered_json::array();
    for (const FittedColumn& column : table.inputs()) {
      constexpr const char* kKinds[] = {"number", "number", "date", "category"};
      nlohmann::ordered_json described = {{"name", column.name()},
                                          {"kind", kKinds[column.kind() % 4]}};
      if (!column.unit().empty()) described["unit"] = column.unit();
      for (const std::string& category : column.categories())
        described["categories"].push_back(category);
      columns.push_back(described);
    }
    const auto encode = [table](const at::Tensor& rows) {
      std::vector<at::Tensor> inputs;
      for (int i = 0; i < table.inputs_size(); ++i)
        Encode(table.inputs(i), rows.slice(1, i, i + 1), inputs);
      return at::cat(inputs, 1);
    };
    const auto raw = std::make_shared<RawInputs>(RawInputs{
        data.spec, at::kDouble, encode, {{"columns", columns.dump()}}});
    raw->spec.input_shape = {table.inputs_size()};
    return raw;
  }
};
SCONCE_REGISTER(RawInputs, RawColumns);

}  // namespace
}  // namespace sconce::internal
