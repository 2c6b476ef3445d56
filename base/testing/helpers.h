// What tests in every package share. It does not use LibTorch.

#ifndef SCONCE_BASE_TESTING_HELPERS_H_
#define SCONCE_BASE_TESTING_HELPERS_H_

#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "gmock/gmock.h"  // IWYU pragma: export
#include "gtest/gtest.h"  // IWYU pragma: export

#define EXPECT_OK(result) \
  EXPECT_EQ(::sconce::StatusOf(result), absl::OkStatus())
#define ASSERT_OK(result) \
  ASSERT_EQ(::sconce::StatusOf(result), absl::OkStatus())

namespace sconce {

inline absl::Status StatusOf(absl::Status status) { return status; }

template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// Matches a failed Status or StatusOr whose message matches `matcher`.
MATCHER_P(FailsWith, matcher, "") {
  const absl::Status status = StatusOf(arg);
  return !status.ok() &&
         ::testing::ExplainMatchResult(matcher, std::string(status.message()),
                                       result_listener);
}

// Makes a new, empty folder for the running test.
std::filesystem::path NewTestFolder();

// Both fail the test on an error. Writing makes the folders above the file.
void WriteTestFile(const std::filesystem::path& path, std::string_view bytes);
std::string ReadTestFile(const std::filesystem::path& path);

}  // namespace sconce

#endif  // SCONCE_BASE_TESTING_HELPERS_H_
