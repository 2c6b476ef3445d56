#include <algorithm>
#include <filesystem>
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
#include "sconce/trainer/data/drawn_splits.h"
#include "sconce/trainer/data/new_inputs.h"
#include "sconce/trainer/data/table/encoder.h"
#include "sconce/trainer/data/table/fit.h"
#include "sconce/trainer/data/table/inherit.h"
#include "sconce/trainer/data/table/read_table.h"
#include "sconce/trainer/data/table/row_identity.h"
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

bool Lists(const google::protobuf::RepeatedPtrField<std::string>& names,
           const std::string& name) {
  return std::ranges::count(names, NameKey(name), NameKey) > 0;
}

ColumnRequest TargetRequest(const TableConfig& config) {
  ColumnRequest target = {
      .name = config.target(), .field = "data.target", .is_target = true};
  if (config.task() == TableConfig::CLASSIFICATION)
    target.format.kind = ColumnKind::kText;
  if (config.task() == TableConfig::REGRESSION)
    target.format.kind = ColumnKind::kNumber;
  return target;
}

// Makes `request` read the columns to split by, even if they are dropped.
TableRequest WithColumnsOf(const SplitBy& by, TableRequest request) {
  for (const ColumnRequest& column :
       {ColumnRequest{
            by.group, "data.split_by_group", {.kind = ColumnKind::kText}},
        ColumnRequest{.name = by.time, .field = "data.split_by_time"}}) {
    const auto is_it = [&](const std::string& name) {
      return NameKey(name) == NameKey(column.name);
    };
    if (column.name.empty() ||
        std::ranges::any_of(request.columns, is_it, &ColumnRequest::name))
      continue;
    std::erase_if(request.drop, is_it);
    request.columns.push_back(column);
  }
  return request;
}

TableRequest FirstRequest(const TableConfig& config) {
  TableRequest request = {.columns = {TargetRequest(config)},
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
  request.columns.insert(request.columns.begin(), RequestFor(fitted.target()))
      ->is_target = true;
  for (const FittedColumn& column : fitted.unused()) {
    if (RequestFor(column).format.kind == ColumnKind::kText &&
        !Lists(fitted.identifying(), column.name()))
      continue;
    request.columns.emplace_back(RequestFor(column)).required = false;
  }
  return request;
}

// Reads the inputs as `former` did, and the target that the config names.
absl::StatusOr<TableRequest> WarmRequest(const TableConfig& config,
                                         const FittedTable& former) {
  for (const FittedColumn& input : former.inputs()) {
    const bool is_text = RequestFor(input).format.kind == ColumnKind::kText;
    if (Lists(config.drop(), input.name()) ||
        Lists(is_text ? config.numeric() : config.categorical(), input.name()))
      return absl::InvalidArgumentError(
          absl::StrCat("the weights read column ", Quoted(input.name()),
                       " in another way than the config asks"));
  }
  TableRequest request = LaterRequest(former, /*with_target=*/true);
  const ColumnRequest target = TargetRequest(config);
  if (NameKey(target.name) != NameKey(former.target().name()) ||
      (target.format.kind != ColumnKind::kUnknown &&
       target.format.kind != request.columns[0].format.kind)) {
    request.columns[0] = target;
    request.trained->target = target.name;
    std::erase_if(request.columns, [&](const ColumnRequest& column) {
      return !column.required && NameKey(column.name) == NameKey(target.name);
    });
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

FitOptions OptionsFor(const TableConfig& config, const SplitBy& by,
                      const Table& table) {
  FitOptions options = {.max_categories = config.max_categories(),
                        .exact_categories = config.exact_categories(),
                        .left_out = ColumnsToLeaveOut(table)};
  // No held-out group is known to the model, so the column would tell it
  // nothing.
  const bool uses_group = Lists(config.categorical(), by.group) ||
                          Lists(config.numeric(), by.group);
  for (const std::string& name :
       {uses_group ? "" : by.group,
        Lists(config.drop(), by.time) ? by.time : ""}) {
    if (const auto index = FindColumn(table, name); index > 0)
      options.left_out[*index] = LeftOut::kOnlyToSplitBy;
  }
  return options;
}

// The columns that a warm start's run knew its rows by, if the table has them
// all. Otherwise those that may become inputs.
std::vector<std::string> FirstIdentifyingColumns(const Table& table,
                                                 const FitOptions& options,
                                                 const SplitPlan& plan) {
  std::vector<std::string> names;
  if (plan.warm_start != nullptr)
    names =
        IdentifyingColumns(Restore(*plan.warm_start).value_or(FittedTable()));
  if (!names.empty() &&
      std::ranges::all_of(names, [&](const std::string& name) {
        return FindColumn(table, name).has_value();
      })) {
    return names;
  }
  names.clear();
  for (std::size_t i = 1; i < table.columns.size(); ++i) {
    if (!options.left_out.contains(i)) names.push_back(table.columns[i].name);
  }
  return names;
}

std::vector<bool> MaskOf(const at::Tensor& positions, std::int64_t rows) {
  std::vector<bool> mask(rows);
  for (const std::int64_t row : at::IntArrayRef(
           positions.const_data_ptr<std::int64_t>(), positions.numel()))
    mask[row] = true;
  return mask;
}

class EncodedRows : public Dataset {
 public:
  explicit EncodedRows(TableEncoder encoder) : encoder_(std::move(encoder)) {}

  std::int64_t size() const override { return encoder_.rows(); }
  TensorDict Gather(const BatchRequest& request) override {
    return encoder_.Encode(request.indices);
  }

 private:
  TableEncoder encoder_;
};

template <typename T>
absl::StatusOr<T> InFile(const TableConfig& config, absl::StatusOr<T> result) {
  ABSL_RETURN_IF_ERROR(WithContext(result.status(), config.path()));
  return result;
}

class TableData : public DataModule, public NamedInputs {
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

  std::vector<std::string> InputNames(const FittedData& fitted) const override {
    return EncodedNames(OrThrow(Restore(fitted)));
  }

 private:
  // `former` is what the plan's run fitted, if there is one.
  static absl::StatusOr<Table> ReadFor(const Config& config,
                                       const SplitPlan& plan,
                                       const FittedTable& former) {
    if (!plan.extends_fitted()) {
      return Read(
          config,
          WithColumnsOf(plan.by,
                        plan.fitted == nullptr
                            ? FirstRequest(config)
                            : LaterRequest(former, /*with_target=*/true)));
    }
    const absl::StatusOr<TableRequest> request = WarmRequest(config, former);
    absl::StatusOr<Table> table =
        request.ok() ? Read(config, WithColumnsOf(plan.by, *request))
                     : request.status();
    if (table.ok() || !std::filesystem::exists(config.path())) return table;
    return absl::Status(table.status().code(),
                        absl::StrCat(table.status().message(), kRefitAdvice));
  }

  static absl::StatusOr<std::unique_ptr<TableData>> Load(
      const Config& config, const SplitPlan& plan) {
    Fit fit;
    if (plan.fitted != nullptr) {
      ABSL_ASSIGN_OR_RETURN(fit.table, Restore(*plan.fitted));
      fit.spec = plan.fitted->spec;
    }
    ABSL_ASSIGN_OR_RETURN(Table table, ReadFor(config, plan, fit.table));
    Report(config, table);
    const bool fits = plan.fitted == nullptr || plan.extends_fitted();
    const FitOptions options =
        fits ? OptionsFor(config, plan.by, table) : FitOptions();
    const std::vector<std::string> identifying =
        plan.fitted != nullptr ? IdentifyingColumns(fit.table)
                               : FirstIdentifyingColumns(table, options, plan);

    std::vector<std::string> notes;
    ABSL_ASSIGN_OR_RETURN(SampleIdentities identities,
                          IdentifyRows(table,
                                       {table.columns[0].name, identifying,
                                        plan.by, config.detect_series()},
                                       notes));
    DataContent content = identities.content;
    const std::int64_t rows = table.cells.rows();
    ABSL_ASSIGN_OR_RETURN(const DrawnSplits drawn,
                          DrawSplits(plan, rows, std::move(identities)));
    if (fits) {
      const std::vector<bool> is_training = MaskOf(drawn.train, rows);
      ABSL_ASSIGN_OR_RETURN(fit,
                            plan.extends_fitted()
                                ? InheritFit(fit, table, is_training, options)
                                : FitTable(table, is_training, options));
      fit.table.mutable_identifying()->Assign(identifying.begin(),
                                              identifying.end());
      Warn(config, fit.warnings);
      Note(config, {DescribeTask(config, fit)});
      Note(config, fit.notes);
      Note(config, notes);
    }
    AddContent(table, fit.table, content);
    TableEncoder encoder(std::move(table), fit.table);
    ABSL_RETURN_IF_ERROR(encoder.CheckClasses());
    fit.spec.input_shape = {encoder.input_size()};
    DataSplits splits = TakeSplits(
        drawn, {.train = std::make_shared<EncodedRows>(std::move(encoder))},
        content);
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
