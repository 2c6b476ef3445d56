#ifndef SCONCE_TRAINER_DATA_NEW_INPUTS_H_
#define SCONCE_TRAINER_DATA_NEW_INPUTS_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "sconce/trainer/data/dataset.h"
#include "sconce/trainer/data/fitted_data.h"

namespace sconce {

// Samples to predict for, in the order of their source. They need neither
// targets nor the training data. Register one with
// SCONCE_REGISTER(sconce::NewInputs, ...), for the config of its DataModule.
class NewInputs : public Dataset {
 public:
  using Context = FittedData;

  // What identifies a sample in the output, such as its file. May be empty.
  virtual std::string NameOf(std::int64_t /*index*/) const { return ""; }

  // Whether samples differ in shape, so that a batch holds only one.
  virtual bool ragged() const { return false; }

  // The text that a row of token ids stands for. By default, their numbers.
  virtual std::string TextOf(const at::Tensor& tokens) const;

  // The text to show for what a model wrote for one sample, which may start
  // with that sample.
  virtual std::string AnswerOf(std::int64_t /*index*/,
                               const at::Tensor& tokens) const {
    return TextOf(tokens);
  }

  // With a class for each token, it returns the positions of those that stand
  // for the sample's words, and those words. By default there are none, and
  // every position is shown.
  virtual std::vector<std::pair<std::int64_t, std::string>> WordsOf(
      std::int64_t /*index*/) const {
    return {};
  }
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_DATA_NEW_INPUTS_H_
