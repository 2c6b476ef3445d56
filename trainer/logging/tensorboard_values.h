// Turns what a run logs into TensorBoard's messages.

#ifndef SCONCE_TRAINER_LOGGING_TENSORBOARD_VALUES_H_
#define SCONCE_TRAINER_LOGGING_TENSORBOARD_VALUES_H_

#include <ATen/core/Tensor.h>
#include <google/protobuf/message.h>

#include <optional>
#include <string_view>

#include "sconce/trainer/logging/tensorboard.pb.h"

namespace sconce::internal::tensorboard {

// Of the finite values, if there are any.
std::optional<Histogram> HistogramOf(const at::Tensor& values);

// `image` is as in a LogRecord. Throws if it cannot be encoded.
Image ImageOf(const at::Tensor& image);

Tensor TextOf(std::string_view text);

// Every value in `config`, defaults included, under the path that an override
// gives it. A slot's value is its component's name.
Hyperparameters::Start SettingsOf(const google::protobuf::Message& config);

}  // namespace sconce::internal::tensorboard

#endif  // SCONCE_TRAINER_LOGGING_TENSORBOARD_VALUES_H_
