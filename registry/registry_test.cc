#include "sconce/registry/registry.h"

#include "sconce/base/testing/helpers.h"
#include "sconce/registry/registry_test.pb.h"

namespace sconce::registry_test {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::HasSubstr;

struct Shape {
  struct Context {
    int scale = 1;
  };
  virtual ~Shape() = default;
  int area = 0;
};

struct Padding {
  virtual ~Padding() = default;
  double unused = 0;
};

// Shape is not the first base, so a wrong pointer cast would show.
struct Square : Padding, Shape {
  using Config = SquareConfig;
  Square(const Config& config, const Context& context) {
    area = config.side() * config.side() * context.scale;
  }
};
SCONCE_REGISTER(Shape, Square);

struct Strip : Padding, Shape {
  using Config = StripConfig;
  static absl::StatusOr<std::unique_ptr<Strip>> Create(const Config& config) {
    if (config.length() == 0) return absl::InvalidArgumentError("no length");
    auto made = std::make_unique<Strip>();
    made->area = config.length();
    return made;
  }
};
SCONCE_REGISTER(Shape, Strip);

TEST(RegistryTest, BuildsFromTheDefaultedConfigAndTheContext) {
  ShapeConfig slot;
  slot.MutableExtension(square);
  const auto shape = Registry<Shape>::Global().Create(slot, {.scale = 10});
  ASSERT_OK(shape);
  EXPECT_EQ((*shape)->area, 40);
}

TEST(RegistryTest, AStaticFactoryCanFail) {
  ShapeConfig slot;
  slot.MutableExtension(strip);
  EXPECT_THAT(Registry<Shape>::Global().Create(slot), FailsWith("no length"));
  slot.MutableExtension(strip)->set_length(3);
  EXPECT_EQ((*Registry<Shape>::Global().Create(slot))->area, 3);
}

TEST(RegistryTest, ANullProductIsAnError) {
  Registry<Shape> registry;
  ASSERT_OK(registry.AddFactory<BlobConfig>(
      [](const BlobConfig&, const Shape::Context&) {
        return std::shared_ptr<Shape>();
      }));
  ShapeConfig slot;
  slot.MutableExtension(blob);
  EXPECT_THAT(registry.Create(slot), FailsWith(HasSubstr("returned null")));
}

TEST(RegistryTest, RefusesAnInvalidConfig) {
  ShapeConfig slot;
  slot.MutableExtension(square)->set_side(0);
  EXPECT_THAT(Registry<Shape>::Global().Create(slot),
              FailsWith(HasSubstr("side")));
}

TEST(RegistryTest, ASlotNeedsExactlyOneComponent) {
  ShapeConfig slot;
  EXPECT_THAT(Registry<Shape>::Global().Create(slot),
              FailsWith(HasSubstr("square")));
  slot.MutableExtension(square);
  slot.MutableExtension(strip);
  EXPECT_THAT(Registry<Shape>::Global().Create(slot),
              FailsWith(AllOf(HasSubstr("square"), HasSubstr("strip"))));
}

TEST(RegistryTest, AnUnregisteredConfigListsWhatIsLinked) {
  ShapeConfig slot;
  slot.MutableExtension(blob);
  EXPECT_THAT(Registry<Shape>::Global().Create(slot),
              FailsWith(EndsWith("linked: sconce.registry_test.square, "
                                 "sconce.registry_test.strip")));
}

TEST(RegistryTest, ADuplicateIsRefusedAndSpoilsTheName) {
  Registry<Shape> registry;
  ASSERT_OK(registry.Add<Square>());
  EXPECT_TRUE(absl::IsAlreadyExists(registry.Add<Square>()));
  ShapeConfig slot;
  slot.MutableExtension(square);
  EXPECT_THAT(registry.Create(slot), FailsWith(HasSubstr("two classes")));
}

TEST(RegistryTest, EachWayOfNotFittingHasItsOwnAssertion) {
  struct Base {
    using Context = double;
    virtual ~Base() = default;
    virtual int Size() = 0;
  };
  struct Plain {
    using Config = int;
  };
  struct Unconfigured : Base {};
  struct Unfinished : Base {
    using Config = int;
  };
  struct Sized : Unfinished {
    int Size() override { return 1; }
  };
  struct Whole : Sized {
    Whole(int /*config*/, double /*context*/) {}
  };
  using internal::Misfit;
  using internal::MisfitOf;
  EXPECT_EQ((MisfitOf<Base, Plain>()), Misfit::kNotDerived);
  EXPECT_EQ((MisfitOf<Base, Unconfigured>()), Misfit::kNoConfig);
  EXPECT_EQ((MisfitOf<Base, Unfinished>()), Misfit::kAbstract);
  EXPECT_EQ((MisfitOf<Base, Sized>()), Misfit::kNoConstructor);
  EXPECT_EQ((MisfitOf<Base, Whole>()), Misfit::kNone);
}

}  // namespace
}  // namespace sconce::registry_test
