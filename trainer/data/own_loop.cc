#include <memory>

#include "sconce/registry/registry.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/own_loop.pb.h"

namespace sconce {
namespace {

class NoStream : public Stream {
 public:
  TensorDict Next(const StreamRequest& /*request*/) override {
    TORCH_CHECK(false,
                "data: own_loop has no batches; it is for a program that "
                "drives a sconce::Session");
  }
};

class OwnLoop : public DataModule {
 public:
  using Config = OwnLoopConfig;

  explicit OwnLoop(const Config& config)
      : DataModule({.input_shape = {config.input_shape().begin(),
                                    config.input_shape().end()},
                    .num_classes = config.num_classes()},
                   {.stream = std::make_shared<NoStream>()}) {}
};

SCONCE_REGISTER(DataModule, OwnLoop);

}  // namespace
}  // namespace sconce
