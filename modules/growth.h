// Parameters and buffers whose number of rows changes in training, as the
// points of Gaussian splatting do.

#ifndef SCONCE_MODULES_GROWTH_H_
#define SCONCE_MODULES_GROWTH_H_

#include <ATen/core/Tensor.h>

namespace sconce {

// Declares that the first dimension of `tensor` may change, and returns it.
// Loading weights then gives it as many rows as the file has. Call it in the
// module's constructor:
//
//   centers_ = register_parameter("centers", Growable(at::randn({100, 3})));
at::Tensor Growable(at::Tensor tensor);

// Makes a growable tensor `cat({tensor[keep], appended})` in place, and drops
// its gradient. `keep` is a boolean mask or a list of rows; an undefined one
// keeps all, and an undefined `appended` adds none. Bad arguments throw, and
// change nothing.
//
// Kept rows keep their optimizer state and averages, and new rows start theirs.
// Call it between updates, from UpdateStepEnd, TrainStep or a callback, but not
// from UpdateStep, which is replayed. Every rank must make the call, and all
// get rank 0's arguments.
void KeepAndAppendRows(const at::Tensor& tensor, const at::Tensor& keep,
                       const at::Tensor& appended = {});

}  // namespace sconce

#endif  // SCONCE_MODULES_GROWTH_H_
