// Sparse and complex parameters, closures, groups and growth, in single steps.

#include <ATen/record_function.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <torch/optim/adam.h>

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/config/load.h"
#include "sconce/modules/growth.h"
#include "sconce/trainer/learner.h"
#include "sconce/trainer/testing/reference_problem.h"

namespace sconce {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

OptimizerConfig Parsed(const std::string& text) {
  return OrThrow(ParseConfig<OptimizerConfig>(text));
}

// Its one parameter is "weight".
class Function : public Model {
 public:
  using Body = std::function<at::Tensor(const at::Tensor&, const TensorDict&)>;

  Function(const at::Tensor& start, Body body)
      : weight(register_parameter("weight", start)), body_(std::move(body)) {}

  TensorDict forward(const TensorDict& /*batch*/) override { return {}; }
  Loss ComputeLoss(const TensorDict& batch, const TensorDict&) override {
    return {.value = body_(weight, batch)};
  }

  at::Tensor weight;

 private:
  Body body_;
};

at::Tensor Quartic(const at::Tensor& weight, const TensorDict& /*batch*/) {
  return (weight - 2).pow(4).sum();
}

TEST(OptimizersTest, AgreeWithPyTorchOnSparseDenseAndComplexParameters) {
  // These are check_training.py's, with a weight of each parameter.
  struct Case {
    std::string optimizer;
    double clip_val;
    double tolerance;
    std::array<double, 4> weights;
  };
  for (const Case& one :
       {Case{"sgd { lr: 0.05 }",
             0,
             1e-9,
             {-0.2824465646, 0.3598080198, -0.6798626783, -0.1367730964}},
        Case{"sgd { lr: 0.05 momentum: 0.9 }",
             0.5,
             1e-9,
             {-0.2853866788, 0.3928643366, -0.7269027706, 0.2797456582}},
        Case{"adam { lr: 0.05 }",
             0.5,
             1e-9,
             {-0.0351220466, 0.0431234940, -0.3234635473, 0.4191377106}},
        Case{"adamw { lr: 0.05 }",
             0,
             1e-9,
             {-0.0126234120, 0.0292163781, -0.3191717032, 0.4391589622}},
        Case{"rmsprop { centered: true }",
             0,
             1e-9,
             {-0.1416368208, 0.1170520294, -0.4050179991, 0.4904377601}},
        Case{"sparse_adam { lr: 0.05 eps: 1e-3 }",
             0.5,
             1e-9,
             {-0.2680515670, 0.0608492458, -0.3387804130, 0.4206975065}},
        Case{"adagrad { lr: 0.1 lr_decay: 0.1 initial_accumulator_value: 0.2 }",
             0,
             1e-9,
             {-0.2733472405, 0.2826164277, -0.5861155959, 0.5800395946}},
        Case{"adagrad { weight_decay: 0.1 }",
             0,
             1e-9,
             {-0.2457233298, 0.3596770675, -0.7041888579, 0.8707007222}},
        Case{"muon { lr: 0.02 }",
             0,
             0.002,
             {-0.1090050733, 0.3067044642, -0.5475436983, 0.7067326096}},
        Case{"muon { lr: 0.02 nesterov: false adjust_lr_fn: MATCH_RMS_ADAMW } "
             "groups { match: 'table' orthogonalize: false }",
             0,
             0.002,
             {-0.1499212921, 0.3712673007, -0.5477386449, 0.7067326096}},
        Case{"lbfgs { max_iter: 2 max_eval: 30 history_size: 4 }",
             0,
             1e-8,
             {-0.1138146560, 0.4310605978, -0.2551022001, -0.7852171603}},
        Case{"lbfgs { lr: 0.1 max_iter: 3 line_search_fn: NONE }",
             0,
             1e-8,
             {-0.2165470884, 0.3878225090, -0.3840900842, -0.7505673692}},
        Case{"adam { lr: 0.05 } groups { match: 'bias' beta1: 0.5 eps: 0.1 } "
             "groups { match: 'wave' lr: 0.1 set: 'beta2=0.9' }",
             0,
             1e-9,
             {-0.0212364398, 0.0158460488, -0.5429116099, -0.0112818761}}}) {
    const at::Tensor ours =
        internal::ReferenceProblem::Solve(one.optimizer, one.clip_val);
    const auto* theirs = one.weights.begin();
    for (const int i : {3, 20, 34, 45})
      EXPECT_NEAR(ours[i].item<double>(), *theirs++, one.tolerance)
          << one.optimizer << ", weight " << i;
  }
}

constexpr std::int64_t kRows = 5000;

// Counts the dense tensors of the table's size that `work` makes.
int TablesMadeBy(const std::function<void()>& work) {
  static int tables;
  tables = 0;
  const auto count = [](const at::RecordFunction& call, at::ObserverContext*) {
    const std::string name = call.name();
    if (!name.starts_with("aten::empty") && !name.starts_with("aten::zeros"))
      return;
    const at::Tensor& made = call.outputs().at(0).toTensor();
    tables += !made.is_sparse() && made.numel() >= kRows;
  };
  const at::CallbackHandle handle = at::addThreadLocalCallback(
      at::RecordFunctionCallback(nullptr, count).needsOutputs(true));
  work();
  at::removeCallback(handle);
  return tables;
}

struct Embedded {
  at::Tensor table;
  int tables_in_last_step = 0;
};

// Makes three clipped steps of two batches each, with a scaled loss.
Embedded TrainTable(const std::string& optimizer, bool sparse,
                    at::ScalarType type = at::kFloat, bool tapped = false) {
  at::manual_seed(1);
  const auto model = std::make_shared<Function>(
      at::randn({kRows, 2}, type),
      [&](const at::Tensor& table, const TensorDict& batch) {
        const at::Tensor rows =
            at::embedding(table, batch.at("rows"), -1, false, sparse);
        return rows.abs().square().mean() / 64;
      });
  const auto learner =
      OrThrow(Learner::Create(model, {.optimizer = Parsed(optimizer),
                                      .gradient_clip_val = 1e-3,
                                      .precision = TrainerConfig::FP16_MIXED}));
  std::vector<TapHandle> taps;
  if (tapped) {
    taps.push_back(OrThrow(learner->monitor().AddTap(
        "trainer/backward",
        {.on_result = [](std::string_view, at::Tensor&) {}})));
  }
  Embedded result = {.table = model->weight};
  for (std::int64_t step = 0; step < 3; ++step) {
    const std::vector<SizedBatch> batches = {
        {.tensors = {{"rows", at::tensor({7, 7, 9}) + step}}, .samples = 3},
        {.tensors = {{"rows", at::tensor({9, 1}) + step}}, .samples = 2}};
    result.tables_in_last_step =
        TablesMadeBy([&] { learner->StepOver(batches, 0, step); });
  }
  return result;
}

TEST(SparseTest, AStepMakesNothingOfTheTablesSize) {
  for (const char* optimizer : {"sgd {}", "sparse_adam {}", "adagrad {}"})
    EXPECT_EQ(TrainTable(optimizer, true).tables_in_last_step, 0) << optimizer;
  EXPECT_GT(TrainTable("adam {}", true).tables_in_last_step, 0);
}

TEST(SparseTest, GivesTheDenseResults) {
  for (const char* optimizer :
       {"sgd { lr: 9 }", "sgd { lr: 9 momentum: 0.9 }",
        "sgd { lr: 9 weight_decay: 0.01 }", "adam {}", "adagrad {}"}) {
    const at::Tensor dense = TrainTable(optimizer, false).table;
    EXPECT_TRUE(at::allclose(TrainTable(optimizer, true).table, dense, 0, 1e-6))
        << optimizer;
    EXPECT_FALSE(dense.equal(TrainTable("sgd { lr: 0 }", false).table));
  }
}

TEST(SparseTest, ATapChangesNoResult) {
  EXPECT_TRUE(TrainTable("sparse_adam {}", true, at::kFloat, /*tapped=*/true)
                  .table.equal(TrainTable("sparse_adam {}", true).table));
}

TEST(SparseTest, AComplexTableLearnsAsItsRealPairsDo) {
  for (const char* text : {"sgd {}", "sparse_adam {}", "adagrad {}"}) {
    const at::Tensor complex = at::ones({4, 1}, at::kComplexFloat);
    const at::Tensor real = at::view_as_real(complex).clone();
    const at::Tensor gradient = at::zeros_like(real);
    gradient[2] = at::tensor({1.0f, -3.0f});
    complex.requires_grad_().mutable_grad() =
        at::view_as_complex(gradient).to_sparse(1);
    real.requires_grad_().mutable_grad() = gradient.to_sparse(1);
    const auto optimizer = OrThrow(Optimizer::FromConfig(Parsed(text)));
    optimizer->SetParameters({{"complex", complex}, {"real", real}});
    optimizer->Step();
    EXPECT_TRUE(at::view_as_real(complex).equal(real)) << text;
    EXPECT_GT(real[2][0][1].item<float>(), 0) << text;
  }
}

TEST(GroupsTest, AFieldThatTheOptimizerLacksOrRefusesIsAnError) {
  const auto built = [](const std::string& text) {
    return Optimizer::FromConfig(Parsed(text)).status();
  };
  EXPECT_THAT(built("sgd {} groups { match: 'a' beta1: 0.5 }"),
              FailsWith(AllOf(HasSubstr("groups[0]"), HasSubstr("beta1"))));
  EXPECT_THAT(built("adam {} groups { match: 'a' beta1: 1 }"),
              FailsWith(HasSubstr("beta1")));
  EXPECT_THAT(built("sgd {} groups { match: 'a' nesterov: true }"),
              FailsWith(HasSubstr("needs momentum")));
  EXPECT_THAT(built("forgetful {} groups { match: 'a' weight_decay: 1 }"),
              FailsWith(HasSubstr("weight_decay")));
  EXPECT_THAT(built("lbfgs {} groups { match: 'a' lr: 2 }"),
              FailsWith(HasSubstr("has no groups")));
}

TEST(BridgeTest, FollowsAGroupsFieldsAndTheSchedule) {
  const auto model = std::make_shared<Function>(at::ones({3}), Quartic);
  const auto learner = OrThrow(Learner::Create(
      model,
      {.optimizer = Parsed("stock_adam {} groups { match: 'weight' lr: "
                           "0.5 weight_decay: 2 set: 'amsgrad=true' }"),
       .schedule = OrThrow(ParseConfig<ScheduleConfig>("warmup_steps: 8"))}));
  const at::Tensor theirs = at::ones({3}).requires_grad_();
  torch::optim::Adam stock(
      std::vector{theirs},
      torch::optim::AdamOptions().weight_decay(2).amsgrad(true));
  for (int step = 0; step < 8; ++step) {
    learner->Step({}, 0, step);
    stock.param_groups()[0].options().set_lr(0.5 * (step + 1) / 8);
    stock.zero_grad();
    Quartic(theirs, {}).backward();
    stock.step();
  }
  EXPECT_TRUE(model->weight.equal(theirs));
}

TEST(BridgeTest, StateThatCannotBeSavedFailsTheFirstStep) {
  const auto learner = OrThrow(
      Learner::Create(std::make_shared<Function>(at::ones({3}), Quartic),
                      {.optimizer = Parsed("forgetful {}")}));
  EXPECT_THAT([&] { learner->Step({}, 0, 0); },
              ThrowsMessage<c10::Error>(HasSubstr("override its save")));
}

TEST(ClosureTest, EveryTryDrawsTheSameNumbersAndAFailedStepIsUndone) {
  std::vector<float> draws;
  const at::Tensor start =
      at::ones({2, 3, 2, 2}).contiguous(at::MemoryFormat::ChannelsLast);
  const auto model = std::make_shared<Function>(
      start.clone(), [&](const at::Tensor& weight, const TensorDict& batch) {
        draws.push_back(at::rand({}).item<float>());
        TORCH_CHECK(draws.size() != 3, "the third try fails");
        return Quartic(weight, batch);
      });
  const auto learner =
      OrThrow(Learner::Create(model, {.optimizer = Parsed("lbfgs {}")}));
  EXPECT_THROW(learner->Step({}, 0, 0), c10::Error);
  EXPECT_THAT(draws, testing::Each(draws.front()));
  EXPECT_TRUE(model->weight.equal(start));
  EXPECT_TRUE(learner->optimizer().State().empty());

  EXPECT_EQ(learner->Step({}, 0, 0).value.item<float>(), 24);
  EXPECT_NE(draws.back(), draws.front());
  EXPECT_LT(Quartic(model->weight, {}).item<float>(), 1e-4);
}

TEST(CustomStepTest, SeesItsBatches) {
  struct Peeking : Function, CustomStep {
    using Function::Function;
    Loss TrainStep(Updater& updater) override {
      counts.push_back(updater.batches().size());
      const at::Tensor goal = updater.batch().at("goal");
      return updater.Minimize(kMainOptimizer, [&](const TensorDict&) -> Loss {
        return {.value = (weight - goal).square().sum()};
      });
    }
    std::vector<std::size_t> counts;
  };
  const auto model = std::make_shared<Peeking>(at::ones({1}), Quartic);
  const auto learner =
      OrThrow(Learner::Create(model, {.optimizer = Parsed("lbfgs {}")}));
  learner->Step({{"goal", at::full({1}, 5.0)}}, 0, 0);
  EXPECT_NEAR(model->weight.item<float>(), 5, 1e-5);
  EXPECT_THAT([&] { learner->StepOver(std::vector<SizedBatch>(2), 0, 1); },
              ThrowsMessage<c10::Error>(HasSubstr("accumulates 2 batches")));
  EXPECT_THAT(model->counts, ElementsAre(1, 2));
}

TEST(GrowthTest, KeptRowsKeepTheirStateAndNewOnesStartTheirs) {
  const auto model = std::make_shared<Function>(
      Growable(at::tensor({0.0f, 1.0f, 3.0f})), Quartic);
  const auto learner = OrThrow(Learner::Create(
      model, {.optimizer =
                  Parsed("adagrad { lr: 0 initial_accumulator_value: 0.5 }")}));
  learner->Step({}, 0, 0);
  const at::Tensor old_graph = Quartic(model->weight, {});
  KeepAndAppendRows(model->weight, at::tensor({2, 0, 0}), at::tensor({2.0f}));
  KeepAndAppendRows(model->weight, at::tensor({1, 0, 1, 1}).ne(0));
  KeepAndAppendRows(model->weight, {}, at::tensor({2.0f}));
  EXPECT_TRUE(model->weight.equal(at::tensor({3.0f, 0.0f, 2.0f, 2.0f})));
  const auto state = [&](const char* name) {
    return learner->optimizer().State().at(name);
  };
  EXPECT_TRUE(
      state("weight/sum").equal(at::tensor({16.5f, 1024.5f, 0.5f, 0.5f})));
  learner->Step({}, 0, 1);
  EXPECT_EQ(state("weight/step").item<double>(), 2);
  EXPECT_EQ(state("weight/sum")[0].item<float>(), 32.5);

  KeepAndAppendRows(model->weight, at::zeros({4}, at::kBool));
  learner->Step({}, 0, 2);
  KeepAndAppendRows(model->weight, {}, at::tensor({1.0f}));
  EXPECT_TRUE(state("weight/sum").equal(at::tensor({0.5f})));
}

TEST(GrowthTest, BadArgumentsChangeNothing) {
  const at::Tensor rows = Growable(at::ones({3, 2}));
  const auto expect_refused = [](const at::Tensor& tensor,
                                 const at::Tensor& keep,
                                 const at::Tensor& appended, const char* why) {
    EXPECT_THAT([&] { KeepAndAppendRows(tensor, keep, appended); },
                ThrowsMessage<c10::Error>(HasSubstr(why)));
  };
  expect_refused(at::ones({3}), {}, {}, "pass it to Growable");
  expect_refused(rows, at::ones({2}, at::kBool), {}, "among 3 rows");
  expect_refused(rows, at::tensor({3}), {}, "below 3");
  expect_refused(rows, at::ones({3}), {}, "mask or a list");
  expect_refused(rows, at::tensor({0}), at::ones({1, 3}), "cannot be appended");
  EXPECT_TRUE(rows.equal(at::ones({3, 2})));
}

}  // namespace
}  // namespace sconce
