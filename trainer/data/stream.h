#ifndef SCONCE_TRAINER_DATA_STREAM_H_
#define SCONCE_TRAINER_DATA_STREAM_H_

#include <cstdint>

#include "sconce/base/tensor_dict.h"
#include "sconce/modules/object.h"

namespace sconce {

struct StreamRequest {
  std::int64_t batch_size = 1;
  std::uint64_t seed = 0;
  // The samples taken before this batch, over the whole run.
  std::int64_t position = 0;
};

// Training batches without end, and so without epochs. For a run to resume,
// make a batch a function of its request, or name the rest in DeclareState.
class Stream : public Object {
 public:
  // The trainer moves the tensors to its device. It may throw.
  virtual TensorDict Next(const StreamRequest& request) = 0;
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_DATA_STREAM_H_
