#ifndef SCONCE_TRAINER_DATA_DATA_SPLITS_H_
#define SCONCE_TRAINER_DATA_DATA_SPLITS_H_

#include <map>
#include <memory>
#include <string>

#include "sconce/trainer/data/dataset.h"
#include "sconce/trainer/data/stream.h"

namespace sconce {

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

}  // namespace sconce

#endif  // SCONCE_TRAINER_DATA_DATA_SPLITS_H_
