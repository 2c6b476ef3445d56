#ifndef SCONCE_TRAINER_DATA_DATA_MODULE_H_
#define SCONCE_TRAINER_DATA_DATA_MODULE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "sconce/modules/data_spec.h"
#include "sconce/modules/object.h"
#include "sconce/trainer/data/dataset.h"
#include "sconce/trainer/data/fitted_data.h"
#include "sconce/trainer/data/stream.h"

namespace sconce {

// How to hold samples out, as DataConfig describes.
struct SplitPlan {
  std::uint64_t seed = 0;
  double val_fraction = 0.1;
  std::optional<double> test_fraction;
  // Set when the model has been trained already. Its scaling and vocabularies
  // must then be used, and not fitted again.
  std::shared_ptr<const FittedData> fitted;
};

// `val` and `test` may be null.
struct DataSplits {
  std::shared_ptr<Dataset> train;
  std::shared_ptr<Dataset> val;
  std::shared_ptr<Dataset> test;
  // In place of `train`: data sets that each give a batch at every step. Its
  // tensors are named "NAME/input" and so on.
  std::map<std::string, std::shared_ptr<Dataset>> named_train;
  // In place of both.
  std::shared_ptr<Stream> stream;
};

// Draws disjoint splits from `samples`. With a `test` set given, it draws only
// the other two.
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
  DataSpec spec_;
  DataSplits splits_;
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_DATA_DATA_MODULE_H_
