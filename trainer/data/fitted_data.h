#ifndef SCONCE_TRAINER_DATA_FITTED_DATA_H_
#define SCONCE_TRAINER_DATA_FITTED_DATA_H_

#include <filesystem>

#include "sconce/checkpoint/formats/tensor_file.h"
#include "sconce/modules/data_spec.h"

namespace sconce {

// What a run learnt from its training data, apart from the weights. It is
// stored with the run, so that new inputs are read as those were.
struct FittedData {
  DataSpec spec;
  // Scaling, vocabularies and the like, as DataModule::Preprocessing gave them.
  TensorFile preprocessing;
  // Of the run's folder. A reader whose defaults have changed since version 1
  // reads such a run's data as that version did.
  int format_version = 2;
  // For a published model that predicts without a run, its folder stands for
  // `preprocessing`.
  std::filesystem::path published = {};
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_DATA_FITTED_DATA_H_
