#ifndef SCONCE_MODULES_TREE_MODULE_RECORDS_H_
#define SCONCE_MODULES_TREE_MODULE_RECORDS_H_

#include <torch/nn/module.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "sconce/modules/child.h"
#include "sconce/modules/tap.h"

namespace sconce::internal {

class ModelShards;

struct StepPoint {
  std::int64_t epoch = 0;
  std::int64_t step = 0;
};

// The parameters under a model's adapters. They never change, so its weights
// leave them out.
struct FrozenBase {
  std::set<const void*> parameters;
  // Of their names and values, as they were loaded.
  std::string checksum;
  // The `weights` that they came from, if any.
  std::string source;
};

// The books that a Module keeps for the rest of this package.
struct ModuleRecords {
  template <typename Value>
  using ByName = std::map<std::string, Value, std::less<>>;

  struct Alteration {
    std::int64_t order = 0;  // Among all alterations in the process.
    std::string serialized;  // An AlterationRecord.
  };

  ByName<std::shared_ptr<ChildSlot>> slots;
  ByName<std::shared_ptr<TapPoint>> tap_points;
  ByName<std::shared_ptr<torch::nn::Module>> non_modules;
  // The last surgery for each path and option, on this module and on what lies
  // below it as far as the next Module. A replacement has no option.
  std::map<std::pair<std::string, std::string>, Alteration> alterations;
  // The furthest point that loading weights has replayed.
  std::optional<StepPoint> replayed;
  // The `weights` of the config that built it.
  std::string weights;
  // Whether they are yet to be loaded, because of a SkipWeights.
  bool weights_skipped = false;
  // It is set on a model with adapters.
  std::optional<FrozenBase> base;
  // It is set on a model whose parameters are divided among ranks.
  std::shared_ptr<ModelShards> shards;
};

// Gives a Module its records, without this header knowing Module.
class RecordKeeper {
 public:
  virtual ~RecordKeeper() = default;

 protected:
  ModuleRecords& records() { return records_; }
  const ModuleRecords& records() const { return records_; }

 private:
  friend ModuleRecords* RecordsOf(torch::nn::Module* module);

  ModuleRecords records_;
};

// Null for a plain LibTorch module, or for null.
inline ModuleRecords* RecordsOf(torch::nn::Module* module) {
  auto* const keeper = dynamic_cast<RecordKeeper*>(module);
  return keeper == nullptr ? nullptr : &keeper->records_;
}

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_TREE_MODULE_RECORDS_H_
