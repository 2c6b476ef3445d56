// Records what was done to a module, and does it again to a freshly built one.

#ifndef SCONCE_MODULES_TREE_HISTORY_H_
#define SCONCE_MODULES_TREE_HISTORY_H_

#include <torch/nn/module.h>

#include <string_view>

#include "absl/status/status.h"
#include "sconce/modules/tree/history.pb.h"
#include "sconce/modules/tree/module_records.h"

namespace sconce::internal {

// Parses text format that came from a weights file, quietly and to a bounded
// depth.
bool ParseRecordedText(std::string_view text,
                       google::protobuf::Message* message);

HistoryRecord HistoryOf(torch::nn::Module& root);

// The part of `history` that concerns the module at `path`, seen from there.
HistoryRecord HistoryUnder(const HistoryRecord& history, std::string_view path);

// Brings `root` to the structure that it had at `point`: replays UpdateStep,
// and makes the alterations. It leaves freezing to the caller.
absl::Status ReplayHistory(torch::nn::Module& root,
                           const HistoryRecord& history, StepPoint point);

// Replays UpdateStep at the point that a file's weights come from, and notes
// it.
void ReplayLoadedStep(torch::nn::Module& module, StepPoint point);

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_TREE_HISTORY_H_
