#ifndef SCONCE_TRAINER_DATA_TEXT_TABLE_SAMPLES_H_
#define SCONCE_TRAINER_DATA_TEXT_TABLE_SAMPLES_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "sconce/trainer/data/named_samples.h"
#include "sconce/trainer/data/new_inputs.h"
#include "sconce/trainer/data/text_table/encoder.h"

namespace sconce::internal::text_table {

// Pads each batch at the end, to its longest sample, and marks that in
// "attention_mask".
class Samples : public NewInputs, public NamedSamples {
 public:
  enum class Use : std::uint8_t { kTraining, kPrediction, kAnswering };

  Samples(std::vector<Sample> samples, DataSpec spec,
          std::shared_ptr<const Encoder> encoder, Use use)
      : samples_(std::move(samples)),
        spec_(std::move(spec)),
        encoder_(std::move(encoder)),
        use_(use) {}

  std::int64_t size() const override { return std::ssize(samples_); }
  TensorDict Gather(const BatchRequest& request) override;
  std::string SampleName(std::int64_t index) const override {
    return samples_.at(index).place;
  }

  // Texts that are written end where they will.
  bool ragged() const override { return !spec_.has_labelled_tokens(); }
  std::string TextOf(const at::Tensor& tokens) const override;
  std::string AnswerOf(std::int64_t index,
                       const at::Tensor& tokens) const override;
  std::vector<std::pair<std::int64_t, std::string>> WordsOf(
      std::int64_t index) const override {
    return samples_.at(index).words;
  }

 private:
  std::vector<Sample> samples_;
  DataSpec spec_;
  std::shared_ptr<const Encoder> encoder_;
  Use use_;
};

}  // namespace sconce::internal::text_table

#endif  // SCONCE_TRAINER_DATA_TEXT_TABLE_SAMPLES_H_
