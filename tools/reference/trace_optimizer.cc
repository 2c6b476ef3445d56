// Drives an optimizer and a schedule for check_schedules.py.
//
//   trace_optimizer OPTIMIZER_CONFIG SCHEDULE_CONFIG STEPS_PER_EPOCH
//
// A line of input is one step: a metric, which counts at an epoch's end, and
// the gradients of weights that start at 1. A line of output is that step's
// rate, its momentum or -1, and the weights after it.
//
//   trace_optimizer OPTIMIZER_CONFIG GRADIENT_CLIP_VAL
//
// For check_training.py, this prints the weights that it finds for
// ReferenceProblem, one on a line.

#include <cstdint>
#include <iomanip>
#include <iostream>
#include <iterator>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/config/load.h"
#include "sconce/trainer/optim/optimizer.h"
#include "sconce/trainer/optim/schedule.h"
#include "sconce/trainer/testing/reference_problem.h"

namespace sconce {
namespace {

void Trace(const std::string& optimizer_text, const std::string& schedule_text,
           std::int64_t steps_per_epoch) {
  const auto optimizer = OrThrow(Optimizer::FromConfig(
      OrThrow(ParseConfig<OptimizerConfig>(optimizer_text))));
  Schedule schedule = OrThrow(Schedule::FromConfig(
      OrThrow(ParseConfig<ScheduleConfig>(schedule_text)), steps_per_epoch));
  at::Tensor weights;
  std::string line;
  for (std::int64_t step = 0; std::getline(std::cin, line); ++step) {
    std::istringstream words(line);
    const std::vector<double> numbers(std::istream_iterator<double>(words), {});
    const at::Tensor gradients = at::tensor(numbers, at::kDouble).slice(0, 1);
    if (step == 0) {
      weights = at::ones_like(gradients).requires_grad_();
      optimizer->SetParameters({{"weights", weights}});
    }
    const std::int64_t epoch = step / steps_per_epoch;
    const std::optional<double> momentum = schedule.Momentum(step, epoch);
    if (momentum.has_value()) optimizer->set_momentum(*momentum);
    const std::vector rates = {optimizer->learning_rates()[0] *
                               schedule.Factor(step, epoch)};
    weights.mutable_grad() = gradients;
    optimizer->Step(rates);
    if ((step + 1) % steps_per_epoch == 0) schedule.Observe(numbers[0]);

    std::cout << std::setprecision(17) << rates[0] << ' '
              << momentum.value_or(-1);
    for (const at::Tensor& weight : weights.unbind())
      std::cout << ' ' << weight.item<double>();
    std::cout << '\n';
  }
}

void PrintSolution(const std::string& optimizer_text, double clip_val) {
  const at::Tensor weights =
      internal::ReferenceProblem::Solve(optimizer_text, clip_val);
  for (const at::Tensor& weight : weights.unbind())
    std::cout << std::setprecision(17) << weight.item<double>() << '\n';
}

}  // namespace
}  // namespace sconce

int main(int argc, char** argv) {
  const absl::Status status = sconce::CatchAsStatus([&] {
    if (argc == 3) {
      sconce::PrintSolution(argv[1], std::stod(argv[2]));
      return;
    }
    TORCH_CHECK(argc == 4, "give two configs and the steps of an epoch");
    sconce::Trace(argv[1], argv[2], std::stoll(argv[3]));
  });
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
