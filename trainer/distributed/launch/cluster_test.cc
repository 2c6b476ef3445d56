#include "sconce/trainer/distributed/launch/cluster.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <exception>
#include <iostream>
#include <map>
#include <string>

#include "absl/strings/str_cat.h"

namespace sconce::internal {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;
using Variables = std::map<std::string, std::string>;

constexpr char kAlone[] = "0/1 0/1 :0";

// Describes the place under `base` with `changes`, or else the error.
std::string Locate(const Variables& base, Variables changes = {}) {
  changes.insert(base.begin(), base.end());
  for (const auto& [name, value] : changes)
    setenv(name.c_str(), value.c_str(), 1);
  std::string text;
  try {
    const RankPlace place = LocateRank({});
    text = absl::StrCat(place.rank, "/", place.size, " ", place.local_rank, "/",
                        place.local_size, " ", place.host, ":", place.port);
  } catch (const std::exception& error) {
    text = error.what();
  }
  for (const auto& [name, value] : changes) unsetenv(name.c_str());
  return text;
}

Variables Srun() {
  return {{"SLURM_JOB_ID", "1"},
          {"SLURM_NTASKS", "2"},
          {"SLURM_PROCID", "0"},
          {"SLURM_STEP_ID", "0"},
          {"SLURM_NODELIST", "node"}};
}

Variables Mpirun() {
  return {{"OMPI_COMM_WORLD_RANK", "3"},
          {"OMPI_COMM_WORLD_SIZE", "4"},
          {"OMPI_COMM_WORLD_LOCAL_RANK", "3"},
          {"OMPI_COMM_WORLD_LOCAL_SIZE", "4"},
          {"PMIX_NAMESPACE", "1234"}};
}

TEST(SlurmTest, TasksJoinWhateverTheJobIsCalled) {
  for (const char* const name : {"interactive", "bash", "train"})
    EXPECT_EQ(Locate(Srun(), {{"SLURM_JOB_NAME", name}}), "0/2 0/2 node:15007");
}

TEST(SlurmTest, ABatchScriptAndSallocsShellsAreAlone) {
  EXPECT_EQ(Locate(Srun(), {{"SLURM_STEP_ID", ""}, {"ENVIRONMENT", "BATCH"}}),
            kAlone);
  EXPECT_EQ(Locate(Srun(), {{"SLURM_STEP_ID", ""}, {"SLURM_PROCID", ""}}),
            kAlone);
  EXPECT_EQ(Locate(Srun(), {{"SLURM_STEP_ID", "4294967290"},
                            {"SLURM_STEP_NUM_TASKS", "1"}}),
            kAlone);
}

TEST(SlurmTest, OnlyWhatAShellStartsOnSrunsTerminalIsAlone) {
  const auto print_places = [] {
    Variables pty = Srun();
    pty["SLURM_PTY_PORT"] = "1";
    setsid();
    std::cerr << Locate(pty) << ", ";
    const int terminal = posix_openpt(O_RDWR);
    unlockpt(terminal);
    open(ptsname(terminal), O_RDWR);
    std::cerr << Locate(pty) << ", "
              << Locate(pty, {{"SLURM_TASK_PID", absl::StrCat(getpid())}});
    std::_Exit(0);
  };
  EXPECT_EXIT(
      print_places(), testing::ExitedWithCode(0),
      absl::StrCat("0/2 0/2 node:15007, ", kAlone, ", 0/2 0/2 node:15007"));
}

TEST(OpenMpiTest, OneMachineMeetsOnLoopbackAtItsJobsPort) {
  EXPECT_THAT(Locate(Mpirun()), StartsWith("3/4 3/4 127.0.0.1:"));
  EXPECT_NE(Locate(Mpirun()), Locate(Mpirun(), {{"PMIX_NAMESPACE", "1235"}}));
}

TEST(OpenMpiTest, SeveralMachinesNeedAnAddress) {
  Variables two = Mpirun();
  two["OMPI_COMM_WORLD_LOCAL_RANK"] = "1";
  two["OMPI_COMM_WORLD_LOCAL_SIZE"] = "2";
  EXPECT_THAT(Locate(two), HasSubstr("set MASTER_ADDR"));
  EXPECT_EQ(Locate(two, {{"MASTER_ADDR", "first"}, {"MASTER_PORT", "99"}}),
            "3/4 1/2 first:99");
}

TEST(OpenMpiTest, ComesBeforeSlurmAndAfterTorchrun) {
  EXPECT_EQ(Locate(Mpirun(), Srun()), Locate(Mpirun()));
  EXPECT_EQ(Locate(Srun(), {{"OMPI_COMM_WORLD_SIZE", "1"}}), kAlone);
  EXPECT_EQ(Locate(Mpirun(), {{"RANK", "0"}, {"WORLD_SIZE", "1"}}), kAlone);
}

}  // namespace
}  // namespace sconce::internal
