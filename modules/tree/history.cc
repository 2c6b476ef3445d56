#include "sconce/modules/tree/history.h"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/text_format.h"
#include "sconce/base/status.h"
#include "sconce/modules/find.h"
#include "sconce/modules/layer.h"
#include "sconce/modules/module.pb.h"
#include "sconce/modules/surgery.h"
#include "sconce/modules/tree/modes.h"
#include "sconce/modules/tree/skip_weights.h"
#include "sconce/modules/tree/tree.h"
#include "sconce/registry/registry.h"

namespace sconce::internal {
namespace {

// Without a collector, Protobuf prints its errors itself.
class SilentCollector : public google::protobuf::io::ErrorCollector {
 public:
  void RecordError(int /*line*/, int /*column*/,
                   std::string_view /*message*/) override {}
};

// `path` as seen from `root`, if it is that module or lies below it.
std::optional<std::string_view> Relative(std::string_view path,
                                         std::string_view root) {
  if (root.empty()) return path;
  if (path == root) return "";
  if (!path.starts_with(absl::StrCat(root, "."))) return std::nullopt;
  return path.substr(root.size() + 1);
}

bool Supersedes(const AlterationRecord& later,
                const AlterationRecord& earlier) {
  if (later.option().empty()) {
    return Relative(earlier.path(), later.path()).has_value();
  }
  return later.path() == earlier.path() && later.option() == earlier.option();
}

absl::Status Redo(Module& root, const AlterationRecord& record) {
  if (!record.option().empty()) {
    return SetOption(root, record.path(), record.option(),
                     {record.value().begin(), record.value().end()});
  }
  if (record.has_type()) {
    ABSL_ASSIGN_OR_RETURN(const auto* current, FindModule(root, record.path()));
    if (current->name() == record.type()) return absl::OkStatus();
    return absl::FailedPreconditionError(absl::StrCat(
        record.path(), " had been replaced by a ", record.type(),
        ", which no UpdateStep has made again; replace it there, or with "
        "ApplySurgery"));
  }
  ModuleConfig config;
  if (!ParseRecordedText(record.layer(), &config)) {
    return absl::NotFoundError(
        absl::StrCat(record.path(),
                     " had been replaced by a layer that is not "
                     "linked here: ",
                     record.layer()));
  }
  // The weights being loaded cover the layer's parts.
  const SkipWeights skip;
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Layer> layer,
                        Registry<Layer>::Global().Create(
                            config, {record.inputs(), record.outputs()}));
  for (const NamedNode& member : ListTree(AsTreeNode(layer))) {
    if (ModuleRecords* const records = RecordsOf(member.node.module)) {
      records->weights_skipped =
          member.in_non_module && !records->weights.empty();
    }
  }
  return Replace(
      root, record.path(), layer,
      [layer](const at::Tensor& x) { return layer->forward(x); }, &record);
}

void Replay(torch::nn::Module& root, const HistoryRecord& history,
            StepPoint point) {
  for (const ReplayRecord& replay : history.replays()) {
    // A module that surgery adds is found the second time.
    if (const auto module = FindModule(root, replay.path()); module.ok()) {
      ReplayLoadedStep(**module, {replay.epoch(), replay.step()});
    }
  }
  UpdateTree(root, point.epoch, point.step, /*on_load_weights=*/true);
}

}  // namespace

bool ParseRecordedText(std::string_view text,
                       google::protobuf::Message* message) {
  constexpr int kDeepest = 100;
  SilentCollector errors;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&errors);
  parser.SetRecursionLimit(kDeepest);
  return parser.ParseFromString(text, message);
}

HistoryRecord HistoryOf(torch::nn::Module& root) {
  HistoryRecord history;
  std::map<std::int64_t, AlterationRecord> in_order;
  for (const NamedNode& member : ListTree(AsTreeNode(root))) {
    const ModuleRecords* const records = RecordsOf(member.node.module);
    if (records == nullptr || member.in_non_module) continue;
    for (const auto& [key, alteration] : records->alterations) {
      AlterationRecord& record = in_order[alteration.order];
      TORCH_INTERNAL_ASSERT(record.ParseFromString(alteration.serialized));
      record.set_path(JoinPath(member.path, record.path()));
    }
    if (records->replayed.has_value() && records->replayed->step > 0) {
      ReplayRecord& replay = *history.add_replays();
      replay.set_path(member.path);
      replay.set_epoch(records->replayed->epoch);
      replay.set_step(records->replayed->step);
    }
  }
  for (auto it = in_order.begin(); it != in_order.end(); ++it) {
    const auto supersedes = [&](const auto& later) {
      return Supersedes(later.second, it->second);
    };
    if (std::none_of(std::next(it), in_order.end(), supersedes)) {
      *history.add_alterations() = it->second;
    }
  }
  for (const auto& [name, parameter] : FindParameters(root)) {
    if (!parameter.requires_grad()) history.add_frozen(name);
  }
  for (const std::string& path : PathsInEvalMode(root)) {
    history.add_in_eval_mode(path);
  }
  return history;
}

HistoryRecord HistoryUnder(const HistoryRecord& history,
                           std::string_view path) {
  HistoryRecord part;
  for (AlterationRecord record : history.alterations()) {
    const auto relative = Relative(record.path(), path);
    // The loader's own config says what the module itself is.
    if (!relative || (relative->empty() && record.option().empty())) continue;
    record.set_path(std::string(*relative));
    *part.add_alterations() = record;
  }
  for (ReplayRecord replay : history.replays()) {
    // Replaying a parent replayed this module too.
    const bool covers_all = Relative(path, replay.path()).has_value();
    const auto relative = Relative(replay.path(), path);
    if (!covers_all && !relative) continue;
    replay.set_path(std::string(relative.value_or("")));
    *part.add_replays() = replay;
  }
  return part;
}

absl::Status ReplayHistory(torch::nn::Module& root,
                           const HistoryRecord& history, StepPoint point) {
  Replay(root, history, point);
  if (history.alterations().empty()) return absl::OkStatus();
  auto* const ours = dynamic_cast<Module*>(&root);
  if (ours == nullptr) {
    return absl::FailedPreconditionError(
        "the weights come with surgery, which needs a sconce::Module");
  }
  for (const AlterationRecord& record : history.alterations()) {
    // A replacement made so far may be the one whose UpdateStep makes this one.
    if (record.has_type()) Replay(root, history, point);
    ABSL_RETURN_IF_ERROR(Redo(*ours, record));
  }
  Replay(root, history, point);
  return absl::OkStatus();
}

void ReplayLoadedStep(torch::nn::Module& module, StepPoint point) {
  UpdateTree(module, point.epoch, point.step, /*on_load_weights=*/true);
  ModuleRecords* const records = RecordsOf(&module);
  if (records != nullptr &&
      point.step >= records->replayed.value_or(StepPoint()).step) {
    records->replayed = point;
  }
}

}  // namespace sconce::internal
