#ifndef SCONCE_TRAINER_LOAD_NAMED_AXIS_H_
#define SCONCE_TRAINER_LOAD_NAMED_AXIS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "sconce/base/tensor_dict.h"

namespace sconce::internal {

// A dimension of a model's tensors whose positions have names, such as its
// classes, as saved weights had it and as new data has it.
class NamedAxis {
 public:
  NamedAxis(const std::vector<std::string>& former,
            const std::vector<std::string>& now);

  // False too if either has no names.
  bool has_changed() const { return has_changed_; }

  // Moves the rows of `saved` to where their names now stand. `fresh` holds a
  // new model's tensors, which give the rows of new names. `probe` holds those
  // of a model with one name more, which shows where the axis is. Throws if
  // rows would have to move and it shows nothing.
  void Rearrange(const TensorDict& fresh, const TensorDict& probe,
                 bool new_are_zero, TensorDict& saved) const;

 private:
  std::int64_t former_size_;
  std::int64_t size_;
  bool has_changed_;
  // The former and the present position of each name that both have.
  std::vector<std::int64_t> from_;
  std::vector<std::int64_t> to_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOAD_NAMED_AXIS_H_
