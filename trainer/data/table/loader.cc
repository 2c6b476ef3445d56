#include "sconce/trainer/data/table/loader.h"

#include <algorithm>
#include <array>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "google/protobuf/text_format.h"
#include "sconce/base/status.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/drawn_splits.h"
#include "sconce/trainer/data/table/encoder.h"
#include "sconce/trainer/data/table/fit.h"
#include "sconce/trainer/data/table/inherit.h"
#include "sconce/trainer/data/table/leaks.h"
#include "sconce/trainer/data/table/requests.h"
#include "sconce/trainer/data/table/row_identity.h"
#include "sconce/trainer/data/table/streamed_rows.h"
#include "sconce/trainer/data/table/streamed_split.h"
#include "sconce/trainer/data/table/table.pb.h"
#include "sconce/trainer/data/table/targets.h"
#include "sconce/trainer/data/table/values/words.h"

namespace sconce::internal {
namespace {

std::string DescribeTask(const TableConfig& config, const Fit& fit) {
  const auto count = [&](ColumnKind kind) {
    return std::ranges::count(fit.table.inputs(), static_cast<int>(kind),
                              &FittedColumn::kind);
  };
  std::vector<std::string> names;
  for (const FittedColumn& target : TargetsOf(fit.table))
    names.push_back(target.name());
  std::string task = "regression of " + QuotedList(names);
  const char* reason = "numeric (data.task=classification changes that)";
  if (fit.spec.multi_label) {
    task = "multi-label classification of " + QuotedList(names);
    reason = "labels";
  } else if (fit.spec.num_classes > 0) {
    task = absl::StrCat("classification of ", QuotedList(names), " into ",
                        fit.spec.num_classes, " classes (",
                        QuotedList(fit.spec.class_names), ")");
    reason = fit.table.target().matching() == FittedColumn::BY_NUMBER
                 ? "codes, or 0 and 1 (data.task=regression changes that)"
                 : "text";
  }
  absl::StrAppend(&task, ", from ", count(ColumnKind::kNumber), " numeric, ",
                  count(ColumnKind::kText), " categorical and ",
                  count(ColumnKind::kDate), " date columns");
  if (config.task() != TableConfig::INFER) return task;
  return absl::StrCat(task, "; inferred, as the target is ", reason);
}

FitOptions OptionsFor(const TableConfig& config, const SplitBy& by,
                      const Table& table) {
  FitOptions options = {
      .max_categories = config.max_categories(),
      .exact_categories = config.exact_categories(),
      .merge_spellings = config.merge_spellings(),
      .needs_classes = config.task() == TableConfig::CLASSIFICATION,
      .needs_quantities = config.task() == TableConfig::REGRESSION,
      .left_out = ColumnsToLeaveOut(table)};
  // No held-out group is known to the model, so the column would tell it
  // nothing.
  const bool uses_group = Lists(config.categorical(), by.group) ||
                          Lists(config.numeric(), by.group);
  std::vector<std::string> names(config.drop().begin(), config.drop().end());
  if (!uses_group) names.push_back(by.group);
  for (const std::string& name : names) {
    if (const auto index = FindColumn(table, name);
        index && !table.columns[*index].is_target)
      options.left_out[*index] = LeftOut::kOnlyToSplitBy;
  }
  return options;
}

// The columns that a warm start's run knew its rows by, if the table has them
// all. Otherwise those that may become inputs.
std::vector<std::string> FirstIdentifyingColumns(const Table& table,
                                                 const FitOptions& options,
                                                 const FittedTable& former) {
  std::vector<std::string> names = IdentifyingColumns(former);
  if (!names.empty() && LostIdentifyingColumns(former, table).empty())
    return names;
  names.clear();
  for (std::size_t i = 1; i < table.columns.size(); ++i) {
    if (!table.columns[i].is_target && !options.left_out.contains(i))
      names.push_back(table.columns[i].name);
  }
  return names;
}

class Loader {
 public:
  Loader(const TableConfig& config, const SplitPlan& plan)
      : config_(config),
        plan_(plan),
        fits_(plan.fitted == nullptr || plan.extends_fitted()),
        is_own_(!fits_ && plan.history.is_own),
        is_version_1_(fits_ ? plan.history.is_version_1
                            : plan.fitted->format_version == 1) {}

  absl::StatusOr<std::pair<Fit, DataSplits>> Run() && {
    ABSL_RETURN_IF_ERROR(InFile(config_.path(), [&] { return LoadTable(); }));
    // A class that only a held-out file has must be known before any encoding.
    for (const auto step : {&Loader::ReadHeldOut, &Loader::EncodeHeldOut}) {
      for (HeldOutFile& file : files_) {
        if (file.path.empty()) continue;
        ABSL_RETURN_IF_ERROR(
            InFile(file.path, [&] { return (this->*step)(file); }));
      }
    }
    DataSplits splits;
    ABSL_RETURN_IF_ERROR(
        InFile(config_.path(), [&] { return Encode(splits); }));
    return std::pair(std::move(fit_), std::move(splits));
  }

 private:
  struct HeldOutFile {
    std::string path;
    Table table;
    std::shared_ptr<Dataset> rows;
  };

  absl::StatusOr<Table> ReadMain() const {
    TableSource source = {.path = config_.path(),
                          .may_stream = !is_version_1_ &&
                                        !plan_.history.is_version_1 &&
                                        (!is_own_ || fit_.table.streams()),
                          .is_version_1 = is_version_1_};
    for (const HeldOutFile& file : files_) {
      if (!file.path.empty()) source.others.push_back(file.path);
    }
    if (!plan_.extends_fitted()) {
      return Read(
          config_, source,
          WithColumnsOf(by_, fits_ ? WithIdentifyingColumns(
                                         former_, FirstRequest(config_))
                                   : LaterRequest(fit_.table,
                                                  /*with_targets=*/true)));
    }
    const absl::StatusOr<TableRequest> request =
        WarmRequest(config_, fit_.table);
    absl::StatusOr<Table> table =
        request.ok() ? Read(config_, source, WithColumnsOf(by_, *request))
                     : request.status();
    if (!absl::IsInvalidArgument(table.status())) return table;
    return absl::InvalidArgumentError(
        absl::StrCat(table.status().message(), kRefitAdvice));
  }

  absl::Status LoadTable() {
    if (config_.exact_categories() && config_.merge_spellings()) {
      return absl::InvalidArgumentError(
          "set data.exact_categories or data.merge_spellings, and not both");
    }
    if (plan_.fitted != nullptr) {
      ABSL_ASSIGN_OR_RETURN(fit_.table, FittedTableOf(*plan_.fitted));
      fit_.spec = plan_.fitted->spec;
    }
    former_ = plan_.warm_start == nullptr
                  ? fit_.table
                  : FittedTableOf(*plan_.warm_start).value_or(FittedTable());
    const bool keeps_groups = by_.group.empty() && by_.time.empty();
    if (keeps_groups && (is_own_ || plan_.extends_fitted()))
      by_.group = former_.group();
    ABSL_ASSIGN_OR_RETURN(table_, ReadMain());
    if (keeps_groups && fits_ && FindColumn(table_, former_.group()))
      by_.group = former_.group();
    if (fits_) ABSL_RETURN_IF_ERROR(CheckKnowsTrainedRows());
    const FitOptions options =
        fits_ ? OptionsFor(config_, by_, table_) : FitOptions();
    const RowIdentityOptions identity = {
        table_.columns[0].name,
        plan_.fitted != nullptr
            ? IdentifyingColumns(fit_.table)
            : FirstIdentifyingColumns(table_, options, former_),
        by_, config_.detect_series()};
    std::vector<SplitRule> rules(former_.split_rules().begin(),
                                 former_.split_rules().end());
    std::vector<std::string> notes;
    ABSL_RETURN_IF_ERROR(Draw(identity, rules, notes));
    if (!fits_) return absl::OkStatus();

    const auto is_training = [&](std::int64_t row) { return IsTraining(row); };
    ABSL_ASSIGN_OR_RETURN(fit_,
                          plan_.extends_fitted()
                              ? InheritFit(fit_, table_, is_training, options)
                              : FitTable(table_, is_training, options));
    fit_.table.mutable_identifying()->Assign(identity.identifying.begin(),
                                             identity.identifying.end());
    fit_.table.mutable_split_rules()->Assign(rules.begin(), rules.end());
    fit_.table.clear_group();
    if (!by_.group.empty()) fit_.table.set_group(by_.group);
    fit_.table.clear_streams();
    if (streamed_ != nullptr) fit_.table.set_streams(true);
    Warn(config_.path(), fit_.warnings);
    Warn(config_.path(), FindLeaks(table_, fit_.table, is_training));
    Note(config_.path(), {DescribeTask(config_, fit_)});
    Note(config_.path(), fit_.notes);
    Note(config_.path(), notes);
    return absl::OkStatus();
  }

  // A table with fewer than half of the former columns is taken for another.
  absl::Status CheckKnowsTrainedRows() const {
    const std::vector<std::string> lost =
        LostIdentifyingColumns(former_, table_);
    if (lost.empty() || 2 * lost.size() > IdentifyingColumns(former_).size())
      return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(const HeldOutSizes sizes,
                          SizesFor(plan_, table_.cells.rows(), own()));
    if (sizes.val + sizes.test == 0) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat(
        "the rows that model.weights trained on must not be held out, and "
        "cannot be recognised without ",
        QuotedList(lost),
        " as that run read it; keep the column in the file and name it in "
        "data.drop, or give data.val_path and data.test_path"));
  }

  OwnSplits own() const {
    return {.val = !config_.val_path().empty(),
            .test = !config_.test_path().empty()};
  }

  absl::Status Draw(const RowIdentityOptions& identity,
                    std::vector<SplitRule>& rules,
                    std::vector<std::string>& notes) {
    const std::int64_t rows = table_.cells.rows();
    if (is_own_ ? fit_.table.streams() && !rules.empty()
                : table_.cells.is_on_disk()) {
      notes.push_back(absl::StrCat(
          "its ", rows, " rows stream from ", table_.cells.folder(),
          ", as they need more than data.max_memory_bytes"));
      ABSL_ASSIGN_OR_RETURN(Cells splits,
                            DrawStreamedSplits(table_, identity, plan_, own(),
                                               is_own_, rules, notes));
      streamed_ = std::make_shared<const Cells>(std::move(splits));
      return absl::OkStatus();
    }
    ABSL_ASSIGN_OR_RETURN(SampleIdentities identities,
                          IdentifyRows(table_, identity, notes));
    content_ = identities.content;
    ABSL_ASSIGN_OR_RETURN(
        const SplitPlan plan,
        WithRowsTrainedUnder(rules, table_, identities.keys, plan_));
    const bool is_series = !identities.times.empty() && by_.time.empty();
    absl::StatusOr<DrawnSplits> drawn =
        DrawSplits(plan, rows, std::move(identities), own());
    if (!drawn.ok() && is_series) {
      return absl::InvalidArgumentError(absl::StrCat(
          drawn.status().message(),
          "; the table is a series, unless data.detect_series=false"));
    }
    ABSL_ASSIGN_OR_RETURN(drawn_, std::move(drawn));
    is_training_.resize(rows);
    for (const std::int64_t row :
         at::IntArrayRef(drawn_.train.const_data_ptr<std::int64_t>(),
                         drawn_.train.numel())) {
      is_training_[row] = true;
    }
    return absl::OkStatus();
  }

  bool IsTraining(std::int64_t row) const {
    return streamed_ != nullptr
               ? *streamed_->row(row) == static_cast<float>(Split::kTrain)
               : is_training_[row];
  }

  absl::Status ReadHeldOut(HeldOutFile& file) {
    ABSL_ASSIGN_OR_RETURN(
        file.table,
        Read(config_, {.path = file.path, .is_version_1 = is_version_1_},
             LaterRequest(fit_.table, /*with_targets=*/true)));
    if (!fits_) return absl::OkStatus();
    if (const std::int64_t trained = CountTrainedRows(
            file.table, table_, fit_.table,
            [&](std::int64_t row) { return IsTraining(row); },
            plan_.history.former.get())) {
      Warn(file.path,
           {absl::StrCat(trained, " of its ", file.table.cells.rows(),
                         " rows have the inputs of a row that is trained on, "
                         "and may flatter the scores")});
    }
    if (fit_.spec.multi_label || fit_.spec.num_classes == 0)
      return absl::OkStatus();
    const std::vector<std::string> added =
        AddClasses(file.table.columns[0], fit_);
    if (!added.empty()) {
      Warn(file.path,
           {"these classes have no training rows, and cannot be learnt: " +
            QuotedList(added)});
    }
    return absl::OkStatus();
  }

  absl::Status EncodeHeldOut(HeldOutFile& file) {
    const DataContent content = ContentOf(file.table, fit_.table);
    const auto encoder =
        std::make_shared<const TableEncoder>(std::move(file.table), fit_.table);
    ABSL_RETURN_IF_ERROR(encoder->CheckClasses());
    Warn(file.path, encoder->UnknownCategories());
    file.rows = SubsetOf(std::make_shared<EncodedRows>(encoder), content);
    return absl::OkStatus();
  }

  absl::Status Encode(DataSplits& splits) {
    if (streamed_ != nullptr) {
      content_ = ContentOf(table_, fit_.table);
    } else {
      AddContent(table_, fit_.table, content_);
    }
    const auto encoder =
        std::make_shared<const TableEncoder>(std::move(table_), fit_.table);
    ABSL_RETURN_IF_ERROR(encoder->CheckClasses());
    if (!fits_ && !is_own_) Warn(config_.path(), encoder->UnknownCategories());
    DataSpec& spec = fit_.spec;
    spec.input_shape = {encoder->input_size()};
    spec.input_kind = InputKind::kFeatures;
    if (spec.num_classes > 0 && (fits_ || spec.class_counts.empty()))
      encoder->CountClasses([&](std::int64_t row) { return IsTraining(row); },
                            spec);
    const DataSplits given = {.train = std::make_shared<EncodedRows>(encoder),
                              .val = files_[0].rows,
                              .test = files_[1].rows};
    if (streamed_ == nullptr) {
      splits = TakeSplits(drawn_, given, content_);
      return absl::OkStatus();
    }
    const auto part = [&](Split split) -> std::shared_ptr<Dataset> {
      return std::make_shared<StreamedRows>(encoder, streamed_, split,
                                            content_);
    };
    splits = {.train = part(Split::kTrain),
              .val = given.val && plan_.val_fraction > 0 ? given.val
                                                         : part(Split::kVal),
              .test = given.test ? given.test : part(Split::kTest)};
    return absl::OkStatus();
  }

  const TableConfig& config_;
  const SplitPlan& plan_;
  SplitBy by_ = plan_.by;
  // Whether the run fits its preprocessing, or adds to another's.
  const bool fits_;
  // Whether the plan's past is this run's own.
  const bool is_own_;
  const bool is_version_1_;
  std::array<HeldOutFile, 2> files_ = {
      {{.path = config_.val_path()}, {.path = config_.test_path()}}};
  // What the weights' run fitted, which may be this run.
  FittedTable former_;
  Fit fit_;
  Table table_;
  DataContent content_;
  // The split of a table in memory, or else that of each row which streams.
  DrawnSplits drawn_;
  std::vector<bool> is_training_;
  std::shared_ptr<const Cells> streamed_;
};

}  // namespace

absl::StatusOr<FittedTable> FittedTableOf(const FittedData& data) {
  const auto& metadata = data.preprocessing.metadata;
  const auto text = metadata.find(kFittedTableKey);
  FittedTable fitted;
  if (text == metadata.end() ||
      !google::protobuf::TextFormat::ParseFromString(text->second, &fitted)) {
    return absl::FailedPreconditionError(
        "the model was not trained on a table, or its preprocessing is "
        "damaged");
  }
  return fitted;
}

absl::StatusOr<std::pair<Fit, DataSplits>> LoadSplits(const TableConfig& config,
                                                      const SplitPlan& plan) {
  return Loader(config, plan).Run();
}

}  // namespace sconce::internal
