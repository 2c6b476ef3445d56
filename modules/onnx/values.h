// Follows which value of a trace each tensor holds, through views and changes
// in place.

#ifndef SCONCE_MODULES_ONNX_VALUES_H_
#define SCONCE_MODULES_ONNX_VALUES_H_

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sconce/modules/onnx/trace.h"

namespace sconce::internal::to_onnx {

class Values {
 public:
  // `weights` name the constants.
  Values(Trace& trace, const TensorDict& weights);

  // Returns the value that `tensor` holds now. One that no call made, or that
  // was changed without an operator, becomes a constant that is first seen at
  // `place`.
  int Read(const at::Tensor& tensor, const std::string& place);
  // Whether calls alone have made all that `tensor` holds.
  bool IsMade(const at::Tensor& tensor) const;

  // These three return the new value of `tensor`. It has memory of its own;
  int Make(const at::Tensor& tensor, bool depends_on_input);
  // or it is result number `result` of the trace's last call, and views that
  // call's first argument;
  int View(const at::Tensor& tensor, const at::Tensor& base,
           std::size_t result);
  // or the last call has changed it, and with it all that shares its memory.
  int Write(const at::Tensor& tensor, bool depends_on_input);

  // Keeps what a constant holds, before a call changes it.
  void Preserve(const at::Tensor& tensor);

 private:
  struct Memory {
    // The value of the tensor that all others here are views of.
    int whole = 0;
    // Of its bytes after the last operator. Large constants have none.
    std::optional<std::size_t> hash;
  };
  struct Step {
    std::size_t call = 0;
    std::size_t result = 0;
  };
  struct Known {
    // It keeps another tensor from getting this one's address.
    c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl> tensor;
    std::shared_ptr<Memory> memory;
    // The views that lead from the whole to this tensor.
    std::vector<Step> steps;
    int value = 0;
    // The whole's value when `value` was right.
    int whole = 0;
  };

  int Add(Value value);
  int Adopt(const at::Tensor& tensor, Value value, bool is_hashed);
  // Repeats `steps` on another value than they were first taken from.
  int Replay(const std::vector<Step>& steps, int value);
  int AddCall(const char* name, const std::vector<int>& arguments,
              Value result);

  Trace& trace_;
  std::map<const c10::TensorImpl*, std::string> weights_;
  std::map<const c10::TensorImpl*, Known> known_;
};

}  // namespace sconce::internal::to_onnx

#endif  // SCONCE_MODULES_ONNX_VALUES_H_
