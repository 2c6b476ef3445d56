#ifndef SCONCE_MODULES_LOGGER_H_
#define SCONCE_MODULES_LOGGER_H_

#include <ATen/core/grad_mode.h>
#include <ATen/ops/scalar_tensor.h>

#include <map>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "sconce/base/tensor_dict.h"

namespace sconce {

// What was logged during one step, under full names such as "model/sparsity".
// Tensors are detached copies, still on their device.
struct LogRecord {
  TensorDict scalars;
  TensorDict histograms;  // The values themselves, flattened.
  TensorDict images;      // Channels, height, width.
  TensorDict tensors;     // Results that taps saved.
  std::map<std::string, std::string> texts;
};

// While it lives, whatever is logged on this thread goes into `record`. Null
// turns logging off. Captures nest.
class LogCapture {
 public:
  explicit LogCapture(LogRecord* record);
  ~LogCapture();
  LogCapture(const LogCapture&) = delete;
  LogCapture& operator=(const LogCapture&) = delete;

 private:
  LogRecord* outer_;
};

// Logs values under "NAMESPACE/name". Each method takes the value, or a
// function that returns it and is called only on steps that are logged. The
// last value of a name in a step wins. A value of the wrong shape throws.
class Logger {
 public:
  // An empty namespace leaves names as they are.
  explicit Logger(std::string name_space = "model")
      : namespace_(std::move(name_space)) {}

  // Whether anything is being collected on this thread.
  static bool enabled();

  // A number, or a tensor of one element.
  template <typename Value>
  void Scalar(std::string_view name, const Value& value) const {
    if (enabled()) AddScalar(name, AsTensor(Evaluate(value)));
  }

  // A tensor of any shape.
  template <typename Value>
  void Histogram(std::string_view name, const Value& value) const {
    if (enabled()) AddHistogram(name, Evaluate(value));
  }

  // [height, width], or [channels, height, width] with 1, 3 or 4 channels;
  // floating from 0 to 1, or bytes.
  template <typename Value>
  void Image(std::string_view name, const Value& value) const {
    if (enabled()) AddImage(name, Evaluate(value));
  }

  template <typename Value>
  void Text(std::string_view name, const Value& value) const {
    if (enabled()) AddText(name, Evaluate(value));
  }

 private:
  template <typename Value>
  static decltype(auto) Evaluate(const Value& value) {
    if constexpr (std::is_invocable_v<const Value&>) {
      const at::NoGradGuard no_grad;
      return value();
    } else {
      return value;
    }
  }

  static at::Tensor AsTensor(const at::Tensor& value) { return value; }
  static at::Tensor AsTensor(double value) {
    return at::scalar_tensor(value, at::kDouble);
  }

  void AddScalar(std::string_view name, const at::Tensor& value) const;
  void AddHistogram(std::string_view name, const at::Tensor& values) const;
  void AddImage(std::string_view name, const at::Tensor& image) const;
  void AddText(std::string_view name, std::string_view text) const;
  std::string FullName(std::string_view name) const;

  std::string namespace_;
};

}  // namespace sconce

#endif  // SCONCE_MODULES_LOGGER_H_
