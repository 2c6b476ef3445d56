#ifndef SCONCE_MODULES_EVALUATION_GRADIENTS_H_
#define SCONCE_MODULES_EVALUATION_GRADIENTS_H_

namespace sconce {

// A second base for a Model that calls torch::autograd::grad in `forward` or
// `ComputeLoss`, as a physics-informed network does. Autograd then stays on in
// validation, testing and prediction. No parameter's gradient changes there.
class NeedsGradientsInEvaluation {
 public:
  virtual ~NeedsGradientsInEvaluation() = default;
};

}  // namespace sconce

#endif  // SCONCE_MODULES_EVALUATION_GRADIENTS_H_
