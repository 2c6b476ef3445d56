#ifndef SCONCE_TRAINER_DATA_DATA_MODULE_H_
#define SCONCE_TRAINER_DATA_DATA_MODULE_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/modules/data_spec.h"
#include "sconce/modules/object.h"
#include "sconce/trainer/data/data_splits.h"
#include "sconce/trainer/data/dataset.h"
#include "sconce/trainer/data/fitted_data.h"
#include "sconce/trainer/data/split_plan.h"
#include "sconce/trainer/data/stream.h"

namespace sconce {

class DataModule;

namespace internal {

// Gathers the training samples to fill in the spec's `class_counts`, unless it
// has them. It may throw.
void CountClasses(DataModule& data);

}  // namespace internal

// Draws disjoint splits from `samples`, as docs/splits.md describes. With a
// `test` set given, it draws only the other two. It gathers the samples once,
// unless they are IdentifiedSamples.
absl::StatusOr<DataSplits> SplitDataset(
    const SplitPlan& plan, const std::shared_ptr<Dataset>& samples,
    std::shared_ptr<Dataset> test = nullptr);

// A run's data. Register one with SCONCE_REGISTER(sconce::DataModule, ...), for
// a config that extends DataConfig. Its data sets are updated by step with it.
class DataModule : public Object {
 public:
  using Context = SplitPlan;

  // Throws without training samples.
  DataModule(DataSpec spec, DataSplits splits);

  const DataSpec& spec() const { return spec_; }
  const DataSplits& splits() const { return splits_; }

  // What was fitted to the training samples, for NewInputs to read others with.
  virtual TensorFile Preprocessing() const { return {}; }

 private:
  friend void internal::CountClasses(DataModule& data);

  DataSpec spec_;
  DataSplits splits_;
};

// A second base for a DataModule whose inputs have names, so that a run which
// starts from another's weights finds each input's weights again.
class NamedInputs {
 public:
  virtual ~NamedInputs() = default;

  // Under `fitted`, a name for each token id or, without tokens, for each value
  // of a sample. It may throw.
  virtual std::vector<std::string> InputNames(
      const FittedData& fitted) const = 0;
};

namespace internal {

// Makes the targets in `spec` go on from `former`'s, if they have anything in
// common: known classes keep their numbers, and known targets their scaling.
void InheritTargets(const DataSpec& former, DataSpec& spec);

// What to add to an error that comes of keeping a former run's preprocessing.
inline constexpr char kRefitAdvice[] =
    "; model.weights brings its run's preprocessing, unless "
    "data.refit_preprocessing=true";

}  // namespace internal
}  // namespace sconce

#endif  // SCONCE_TRAINER_DATA_DATA_MODULE_H_
