#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/text_format.h"
#include "sconce/base/logging.h"
#include "sconce/base/status.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/new_inputs.h"
#include "sconce/trainer/data/table/encoder.h"
#include "sconce/trainer/data/table/fit.h"
#include "sconce/trainer/data/table/read_table.h"
#include "sconce/trainer/data/table/table.pb.h"
#include "sconce/trainer/data/table/words.h"

namespace sconce::internal {
namespace {

using ::google::protobuf::TextFormat;

constexpr char kMetadataKey[] = "table";

absl::StatusOr<char> DelimiterOf(const TableConfig& config) {
  const std::string& text = config.delimiter();
  if (text.empty()) return 0;
  if (IsOneOf(text, {"tab", "\\t", "\t"})) return '\t';
  if (text.size() == 1 && text != "\"" && !absl::ascii_iscntrl(text[0]))
    return text[0];
  return absl::InvalidArgumentError(
      "data.delimiter must be \"tab\" or one ASCII character other than a "
      "quote");
}

// Adds the config's options to `request`.
absl::StatusOr<Table> Read(const TableConfig& config, TableRequest request) {
  ABSL_ASSIGN_OR_RETURN(request.delimiter, DelimiterOf(config));
  request.encoding = config.encoding();
  request.header = config.header();
  // The enums list the conventions in order, after "detect".
  request.decimal = config.decimal() + kUnsettled;
  request.date_order = config.date_order() + kUnsettled;
  for (const std::string& word : config.missing())
    request.missing.push_back(Tidy(word));
  request.usual_missing = config.usual_missing();
  request.skip_bad_rows = config.skip_bad_rows();
  std::optional<std::uint64_t> most_unpacked;
  if (config.has_max_unpacked_bytes())
    most_unpacked = config.max_unpacked_bytes();
  return ReadTable(FileOpener(config.path(), most_unpacked), request);
}

TableRequest FirstRequest(const TableConfig& config) {
  ColumnRequest target = {
      .name = config.target(), .field = "data.target", .is_target = true};
  if (config.task() == TableConfig::CLASSIFICATION)
    target.format.kind = ColumnKind::kText;
  if (config.task() == TableConfig::REGRESSION)
    target.format.kind = ColumnKind::kNumber;
  TableRequest request = {.columns = {target},
                          .drop = {config.drop().begin(), config.drop().end()}};
  for (const std::string& name : config.categorical()) {
    request.columns.push_back(
        {name, "data.categorical", {.kind = ColumnKind::kText}});
  }
  for (const std::string& name : config.numeric()) {
    request.columns.push_back(
        {name, "data.numeric", {.kind = ColumnKind::kNumber}});
  }
  return request;
}

TableRequest LaterRequest(const FittedTable& fitted, bool with_target) {
  TableRequest request = {
      .trained =
          TrainedLayout{.delimiter = static_cast<char>(fitted.delimiter()),
                        .width = static_cast<std::size_t>(fitted.width()),
                        .target = fitted.target().name()},
      .keep_every_row = !with_target};
  for (const FittedColumn& column : fitted.inputs())
    request.columns.push_back(RequestFor(column));
  if (!with_target) return request;
  request.columns.emplace_back(RequestFor(fitted.target())).is_target = true;
  for (const FittedColumn& column : fitted.unused()) {
    if (RequestFor(column).format.kind == ColumnKind::kText) continue;
    request.columns.emplace_back(RequestFor(column)).required = false;
  }
  return request;
}

absl::StatusOr<FittedTable> Restore(const FittedData& data) {
  const auto& metadata = data.preprocessing.metadata;
  const auto text = metadata.find(kMetadataKey);
  FittedTable fitted;
  if (text == metadata.end() ||
      !TextFormat::ParseFromString(text->second, &fitted)) {
    return absl::FailedPreconditionError(
        "the model was not trained on a table, or its preprocessing is "
        "damaged");
  }
  return fitted;
}

void Warn(const TableConfig& config, const std::vector<std::string>& warnings) {
  for (const std::string& line : warnings)
    LOG(WARNING) << config.path() << ": " << line;
}

void Note(const TableConfig& config, const std::vector<std::string>& notes) {
  for (const std::string& line : notes)
    LOG(INFO) << config.path() << ": " << line;
}

void Report(const TableConfig& config, const Table& table) {
  Note(config, table.notes);
  Warn(config, table.warnings);
}

std::string DescribeTask(const TableConfig& config, const Fit& fit) {
  const bool is_inferred = config.task() == TableConfig::INFER;
  const auto count = [&](ColumnKind kind) {
    return std::ranges::count(fit.table.inputs(), static_cast<int>(kind),
                              &FittedColumn::kind);
  };
  const std::string inputs =
      absl::StrCat(", from ", count(ColumnKind::kNumber), " numeric, ",
                   count(ColumnKind::kText), " categorical and ",
                   count(ColumnKind::kDate), " date columns");
  const std::string target = Quoted(fit.table.target().name());
  if (fit.spec.num_classes > 0) {
    return absl::StrCat("classification of ", target, " into ",
                        fit.spec.num_classes, " classes", inputs,
                        is_inferred ? "; inferred, as the target is text" : "");
  }
  return absl::StrCat("regression of ", target, inputs,
                      is_inferred ? "; inferred, as the target is numeric "
                                    "(data.task=classification changes that)"
                                  : "");
}

// Rows are split before they can be encoded, so it is their numbers that are.
class RowNumbers : public Dataset {
 public:
  explicit RowNumbers(std::int64_t size) : size_(size) {}

  std::int64_t size() const override { return size_; }
  TensorDict Gather(const BatchRequest& request) override {
    return {{"row", request.indices}};
  }

 private:
  std::int64_t size_;
};

std::vector<bool> MaskOf(Dataset& numbers, std::int64_t rows) {
  constexpr std::int64_t kPiece = 1 << 14;
  std::vector<bool> mask(rows);
  for (std::int64_t first = 0; first < numbers.size(); first += kPiece) {
    const at::Tensor indices =
        at::arange(first, std::min(first + kPiece, numbers.size()));
    const at::Tensor piece = numbers.Gather({.indices = indices}).at("row");
    const auto row = piece.accessor<std::int64_t, 1>();
    for (std::int64_t i = 0; i < row.size(0); ++i) mask[row[i]] = true;
  }
  return mask;
}

class EncodedRows : public Dataset {
 public:
  EncodedRows(std::shared_ptr<const TableEncoder> encoder,
              std::shared_ptr<Dataset> numbers)
      : encoder_(std::move(encoder)), numbers_(std::move(numbers)) {}

  std::int64_t size() const override { return numbers_->size(); }
  TensorDict Gather(const BatchRequest& request) override {
    return encoder_->Encode(numbers_->Gather(request).at("row"));
  }

 private:
  std::shared_ptr<const TableEncoder> encoder_;
  std::shared_ptr<Dataset> numbers_;
};

template <typename T>
absl::StatusOr<T> InFile(const TableConfig& config, absl::StatusOr<T> result) {
  ABSL_RETURN_IF_ERROR(WithContext(result.status(), config.path()));
  return result;
}

class TableData : public DataModule {
 public:
  using Config = TableConfig;

  TableData(Fit fit, DataSplits splits)
      : DataModule(std::move(fit.spec), std::move(splits)),
        fitted_(std::move(fit.table)) {}

  static absl::StatusOr<std::unique_ptr<TableData>> Create(
      const Config& config, const SplitPlan& plan) {
    return InFile(config, Load(config, plan));
  }

  TensorFile Preprocessing() const override {
    TensorFile file;
    TORCH_CHECK(
        TextFormat::PrintToString(fitted_, &file.metadata[kMetadataKey]));
    return file;
  }

 private:
  static absl::StatusOr<std::unique_ptr<TableData>> Load(
      const Config& config, const SplitPlan& plan) {
    Fit fit;
    if (plan.fitted != nullptr) {
      ABSL_ASSIGN_OR_RETURN(fit.table, Restore(*plan.fitted));
      fit.spec = plan.fitted->spec;
    }
    ABSL_ASSIGN_OR_RETURN(
        Table table,
        Read(config, plan.fitted != nullptr
                         ? LaterRequest(fit.table, /*with_target=*/true)
                         : FirstRequest(config)));
    Report(config, table);
    const std::int64_t rows = table.cells.rows();
    ABSL_ASSIGN_OR_RETURN(
        DataSplits splits,
        SplitDataset(plan, std::make_shared<RowNumbers>(rows)));
    if (plan.fitted == nullptr) {
      ABSL_ASSIGN_OR_RETURN(
          fit, FitTable(table, MaskOf(*splits.train, rows),
                        {.max_categories = config.max_categories(),
                         .exact_categories = config.exact_categories()}));
      Warn(config, fit.warnings);
      Note(config, {DescribeTask(config, fit)});
      Note(config, fit.notes);
    }
    const auto encoder =
        std::make_shared<const TableEncoder>(std::move(table), fit.table);
    ABSL_RETURN_IF_ERROR(encoder->CheckClasses());
    fit.spec.input_shape = {encoder->input_size()};
    for (std::shared_ptr<Dataset>* split :
         {&splits.train, &splits.val, &splits.test}) {
      if (*split != nullptr)
        *split = std::make_shared<EncodedRows>(encoder, *split);
    }
    return std::make_unique<TableData>(std::move(fit), std::move(splits));
  }

  FittedTable fitted_;
};
SCONCE_REGISTER(DataModule, TableData);

class TableInputs : public NewInputs {
 public:
  using Config = TableConfig;

  TableInputs(Table table, const FittedTable& fitted)
      : encoder_(std::move(table), fitted) {}

  static absl::StatusOr<std::unique_ptr<TableInputs>> Create(
      const Config& config, const FittedData& data) {
    ABSL_ASSIGN_OR_RETURN(const FittedTable fitted, Restore(data));
    ABSL_ASSIGN_OR_RETURN(
        Table table,
        InFile(config,
               Read(config, LaterRequest(fitted, /*with_target=*/false))));
    Report(config, table);
    auto inputs = std::make_unique<TableInputs>(std::move(table), fitted);
    Warn(config, inputs->encoder_.UnknownCategories());
    return inputs;
  }

  std::int64_t size() const override { return encoder_.rows(); }
  TensorDict Gather(const BatchRequest& request) override {
    return encoder_.Encode(request.indices);
  }

 private:
  TableEncoder encoder_;
};
SCONCE_REGISTER(NewInputs, TableInputs);

}  // namespace
}  // namespace sconce::internal
