#include "sconce/trainer/data/arrays/sets.h"

#include <algorithm>
#include <set>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "sconce/base/logging.h"
#include "sconce/checkpoint/formats/tensors/names.h"

namespace sconce::internal {
namespace {

using Words = std::span<const std::string_view>;

constexpr std::string_view kInputNames[] = {
    "input",          "inputs",   "x",         "x_train",
    "train_x",        "features", "images",    "train_images",
    "data",           "arr_0",    "input_ids", "train_input_ids",
    "input_ids_train"};
constexpr std::string_view kTargetNames[] = {
    "target",  "targets",      "y",      "y_train",
    "train_y", "label",        "labels", "train_labels",
    "arr_1",   "labels_train", "masks",  "train_masks"};
constexpr std::string_view kExtraNames[] = {
    "attention_mask", "token_type_ids", "lengths", "decoder_input", "sparse"};

constexpr std::string_view kTrainWords[] = {"train"};
constexpr std::string_view kValWords[] = {"val", "valid", "validation", "dev"};
constexpr std::string_view kTestWords[] = {"test"};

// The name that `file` has for another split of the array `name`: "x_val" for
// "x_train" or for "x". Each of `words` is a name of that split.
std::optional<std::string> Counterpart(const ArrayFile& file,
                                       const std::string& name, Words words) {
  for (const std::string_view word : words) {
    std::string capital(word);
    capital[0] = absl::ascii_toupper(word[0]);
    for (const std::string& other :
         {absl::StrReplaceAll(name, {{"train", word}, {"Train", capital}}),
          absl::StrCat(name, "_", word), absl::StrCat(word, "_", name)}) {
      if (other != name && file.Has(other)) return other;
    }
  }
  return std::nullopt;
}

// The split that an array's name speaks of. Empty if it names none.
Words SplitIn(const std::string& name) {
  for (const Words words :
       {Words(kTestWords), Words(kValWords), Words(kTrainWords)}) {
    for (const std::string_view word : words) {
      if (absl::StartsWithIgnoreCase(name, absl::StrCat(word, "_")) ||
          absl::EndsWithIgnoreCase(name, absl::StrCat("_", word))) {
        return words;
      }
    }
  }
  return {};
}

// A file that remembers which of its arrays were read.
class Source {
 public:
  explicit Source(ArrayFile file) : file_(std::move(file)) {}

  const ArrayFile& file() const { return file_; }

  absl::StatusOr<SourcedArray> Read(const std::string& name) {
    used_.insert(name);
    return file_.Read(name);
  }

  // Reads an array that must have a row for each of `inputs`.
  absl::StatusOr<SourcedArray> ReadBeside(const SourcedArray& inputs,
                                          const std::string& name) {
    ABSL_ASSIGN_OR_RETURN(SourcedArray array, Read(name));
    if (array.rows() == inputs.rows()) return array;
    return array.Fault("has ", array.rows(), " rows, but ", inputs.source,
                       " has ", inputs.rows());
  }

  void PassOver(const std::string& name) { used_.insert(name); }

  void WarnOfUnused() const {
    std::vector<std::string> unused = file_.names();
    std::erase_if(unused,
                  [&](const auto& name) { return used_.contains(name); });
    LOG_IF(WARNING, !unused.empty())
        << file_.path() << ": left out " << FirstFew(unused, 10)
        << "; a model gets an array if it is the input or the target, has a "
           "usual name such as \"attention_mask\", or is in extra_inputs";
  }

 private:
  ArrayFile file_;
  std::set<std::string> used_;
};

absl::StatusOr<Source> OpenSource(const std::string& path,
                                  const ArraysConfig& config) {
  ABSL_ASSIGN_OR_RETURN(ArrayFile file,
                        ArrayFile::Open(path, config.max_unpacked_bytes()));
  return Source(std::move(file));
}

// Reads the inputs `name`, with the extra inputs of the same split.
absl::StatusOr<ArraySet> ReadInputs(Source& source, const std::string& name,
                                    const ArraysConfig& config,
                                    bool with_extras) {
  ArraySet set = {.name = name};
  ABSL_ASSIGN_OR_RETURN(set.inputs, source.Read(name));
  if (!with_extras) return set;
  std::vector<std::string> wanted(config.extra_inputs().begin(),
                                  config.extra_inputs().end());
  const std::size_t required = wanted.size();
  wanted.insert(wanted.end(), std::begin(kExtraNames), std::end(kExtraNames));
  const Words split = SplitIn(name);
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const std::string& extra = wanted[i];
    if (extra == "input" || extra == "target") {
      return absl::InvalidArgumentError("extra_inputs: " + Quoted(extra) +
                                        " is the batch's own name");
    }
    auto found = Counterpart(source.file(), extra, split);
    if (!found && source.file().Has(extra) &&
        (split.empty() || split.front() == "train")) {
      found = extra;
    }
    if (found && *found != name && *found != config.target()) {
      ABSL_ASSIGN_OR_RETURN(set.extras[extra],
                            source.ReadBeside(set.inputs, *found));
    } else if (i < required) {
      return set.inputs.Fault("has no ", Quoted(extra),
                              " beside it, which extra_inputs names");
    }
  }
  return set;
}

}  // namespace

absl::StatusOr<ArraySets> ReadSets(const ArraysConfig& config,
                                   const SplitPlan& plan) {
  ABSL_ASSIGN_OR_RETURN(Source inputs, OpenSource(config.path(), config));
  std::optional<Source> apart;
  if (!config.target_path().empty() && config.target_path() != config.path()) {
    ABSL_ASSIGN_OR_RETURN(apart, OpenSource(config.target_path(), config));
  } else if (inputs.file().size() == 1 && config.target().empty() &&
             config.target_path().empty()) {
    return absl::InvalidArgumentError(
        config.path() +
        ": holds one array; set target_path to the targets' file");
  }
  Source& targets = apart.has_value() ? *apart : inputs;
  const bool with_extras = plan.fitted == nullptr || plan.extends_fitted() ||
                           plan.fitted->format_version > 1;
  const auto read = [&](const std::string& input,
                        const std::string& target) -> absl::StatusOr<ArraySet> {
    ABSL_ASSIGN_OR_RETURN(ArraySet set,
                          ReadInputs(inputs, input, config, with_extras));
    ABSL_ASSIGN_OR_RETURN(set.targets, targets.ReadBeside(set.inputs, target));
    return set;
  };
  ABSL_ASSIGN_OR_RETURN(
      const std::string input,
      inputs.file().Choose("input", config.input(), kInputNames));
  ABSL_ASSIGN_OR_RETURN(
      const std::string target,
      targets.file().Choose("target", config.target(), kTargetNames));
  ArraySets sets;
  ABSL_ASSIGN_OR_RETURN(sets.train, read(input, target));
  for (const auto& [words, set] :
       {std::pair(Words(kValWords), &sets.val), {kTestWords, &sets.test}}) {
    const auto x = Counterpart(inputs.file(), input, words);
    const auto y = Counterpart(targets.file(), target, words);
    if (x && y) {
      ABSL_ASSIGN_OR_RETURN(*set, read(*x, *y));
    } else if (x || y) {
      (x ? inputs : targets).PassOver(x ? *x : *y);
      LOG(WARNING) << config.path() << ": left out " << Quoted(x ? *x : *y)
                   << ", which has no " << (x ? "targets" : "inputs");
    }
  }
  for (const auto& [name, array] :
       {std::pair(plan.by.group, &sets.groups), {plan.by.time, &sets.times}}) {
    Source& source = inputs.file().Has(name) ? inputs : targets;
    if (name.empty() || !source.file().Has(name)) continue;
    ABSL_ASSIGN_OR_RETURN(*array, source.Read(name));
  }
  inputs.WarnOfUnused();
  if (apart.has_value()) apart->WarnOfUnused();
  return sets;
}

absl::StatusOr<ArraySet> ReadNewInputs(const ArraysConfig& config,
                                       const FittedData& fitted) {
  ABSL_ASSIGN_OR_RETURN(Source source, OpenSource(config.path(), config));
  ABSL_ASSIGN_OR_RETURN(
      const std::string name,
      source.file().Choose("input", config.input(), kInputNames));
  ABSL_ASSIGN_OR_RETURN(ArraySet set, ReadInputs(source, name, config,
                                                 fitted.format_version > 1));
  // Predicting for a file that has its targets too is no mistake.
  if (const auto target =
          source.file().Choose("target", config.target(), kTargetNames);
      target.ok()) {
    source.PassOver(*target);
  }
  source.WarnOfUnused();
  return set;
}

}  // namespace sconce::internal
