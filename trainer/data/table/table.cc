// Registers [sconce.table].

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "google/protobuf/text_format.h"
#include "sconce/base/status.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/new_inputs.h"
#include "sconce/trainer/data/table/encoder.h"
#include "sconce/trainer/data/table/inherit.h"
#include "sconce/trainer/data/table/loader.h"
#include "sconce/trainer/data/table/requests.h"
#include "sconce/trainer/data/table/table.pb.h"

namespace sconce::internal {
namespace {

class TableData : public DataModule, public NamedInputs {
 public:
  using Config = TableConfig;

  TableData(Fit fit, DataSplits splits)
      : DataModule(std::move(fit.spec), std::move(splits)),
        fitted_(std::move(fit.table)) {}

  static absl::StatusOr<std::unique_ptr<TableData>> Create(
      const Config& config, const SplitPlan& plan) {
    ABSL_ASSIGN_OR_RETURN(auto loaded, LoadSplits(config, plan));
    return std::make_unique<TableData>(std::move(loaded.first),
                                       std::move(loaded.second));
  }

  TensorFile Preprocessing() const override {
    TensorFile file;
    TORCH_CHECK(google::protobuf::TextFormat::PrintToString(
        fitted_, &file.metadata[kFittedTableKey]));
    return file;
  }

  std::vector<std::string> InputNames(const FittedData& fitted) const override {
    return EncodedNames(OrThrow(FittedTableOf(fitted)));
  }

 private:
  FittedTable fitted_;
};
SCONCE_REGISTER(DataModule, TableData);

// Reads rows to predict for, as the run read those that it trained on.
struct TableInputs {
  using Config = TableConfig;

  static absl::StatusOr<std::unique_ptr<NewInputs>> Create(
      const Config& config, const FittedData& data) {
    ABSL_ASSIGN_OR_RETURN(const FittedTable fitted, FittedTableOf(data));
    std::shared_ptr<const TableEncoder> encoder;
    ABSL_RETURN_IF_ERROR(InFile(config.path(), [&]() -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(Table table,
                            Read(config,
                                 {.path = config.path(),
                                  .is_version_1 = data.format_version == 1},
                                 LaterRequest(fitted, /*with_targets=*/false)));
      encoder = std::make_shared<const TableEncoder>(std::move(table), fitted);
      return absl::OkStatus();
    }));
    Warn(config.path(), encoder->UnknownCategories());
    return std::make_unique<EncodedRows>(std::move(encoder));
  }
};
SCONCE_REGISTER(NewInputs, TableInputs);

}  // namespace
}  // namespace sconce::internal
