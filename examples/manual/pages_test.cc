// Checks that the manual's code is quoted from examples/, and that its links
// lead somewhere.

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <regex>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "sconce/base/testing/helpers.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;

// The checkout itself, since links may name any file in it, and the files of
// examples/external belong to another workspace.
fs::path Root() { return fs::canonical("README.md").parent_path(); }

struct Block {
  std::string language;
  std::string code;
};

struct Page {
  std::vector<Block> blocks;
  std::vector<std::string> links;
  std::set<std::string> anchors;
};

// The anchor that GitHub gives a heading.
std::string AnchorOf(std::string_view heading) {
  std::string anchor;
  for (const char letter : heading) {
    if (letter == ' ') {
      anchor += '-';
    } else if (absl::ascii_isalnum(letter) || letter == '-' || letter == '_') {
      anchor += absl::ascii_tolower(letter);
    }
  }
  return anchor;
}

Page Parse(std::string_view text) {
  const std::regex fence(R"( *```(\w*))");
  const std::regex heading("#+ (.*)");
  const std::regex link(R"(\]\(([^):]+)\))");  // A colon marks a web address.
  const std::vector<std::string> lines = absl::StrSplit(text, '\n');
  Page page;
  bool in_block = false;
  for (const std::string& line : lines) {
    std::smatch match;
    if (std::regex_match(line, match, fence)) {
      in_block = !in_block;
      if (in_block) page.blocks.push_back({.language = match[1]});
    } else if (in_block) {
      absl::StrAppend(&page.blocks.back().code, line, "\n");
    } else if (std::regex_match(line, match, heading)) {
      page.anchors.insert(AnchorOf(match.str(1)));
    } else {
      page.links.insert(
          page.links.end(),
          std::sregex_token_iterator(line.begin(), line.end(), link, 1), {});
    }
  }
  return page;
}

std::string Squeezed(std::string_view text) {
  return absl::StrJoin(
      absl::StrSplit(text, absl::ByAsciiWhitespace(), absl::SkipEmpty()), " ");
}

// Whether `source` holds `code`, whatever its indentation. "// ..." stands for
// any text.
bool IsQuotedFrom(std::string_view code, const std::string& source) {
  const std::string squeezed = Squeezed(source);
  std::size_t position = 0;
  for (const std::string_view part : absl::StrSplit(code, "// ...")) {
    const std::string piece = Squeezed(part);
    position = squeezed.find(piece, position);
    if (position == std::string::npos) return false;
    position += piece.size();
  }
  return true;
}

bool Resolves(const fs::path& page, std::string_view link) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(link, '#');
  const auto& [file, anchor] = parts;
  const fs::path target = file.empty() ? page : page.parent_path() / file;
  return fs::exists(target) &&
         (anchor.empty() ||
          Parse(ReadTestFile(target)).anchors.contains(anchor));
}

std::vector<fs::path> Pages() {
  std::vector<fs::path> pages = {Root() / "README.md"};
  for (const auto& entry : fs::directory_iterator(Root() / "docs")) {
    if (entry.path().extension() == ".md") pages.push_back(entry.path());
  }
  return pages;
}

std::vector<std::string> ExampleSources() {
  const std::set<fs::path> kinds = {".cc", ".h", ".proto", ".bazel"};
  std::vector<std::string> sources;
  for (const fs::path path :
       fs::recursive_directory_iterator(Root() / "examples")) {
    if (kinds.contains(path.extension()) || path.filename() == "WORKSPACE")
      sources.push_back(ReadTestFile(path));
  }
  return sources;
}

TEST(PagesTest, AllCodeIsQuotedFromAnExample) {
  const std::set<std::string> checked = {"cpp", "proto", "starlark"};
  const std::vector<std::string> sources = ExampleSources();
  int blocks = 0;
  for (const fs::path& page : Pages()) {
    for (const Block& block : Parse(ReadTestFile(page)).blocks) {
      if (!checked.contains(block.language)) continue;
      ++blocks;
      EXPECT_TRUE(std::ranges::any_of(sources,
                                      [&](const std::string& source) {
                                        return IsQuotedFrom(block.code, source);
                                      }))
          << page << " has code that no file in examples/ has:\n"
          << block.code;
    }
  }
  EXPECT_GT(blocks, 0);
}

TEST(PagesTest, EachLinkResolves) {
  int links = 0;
  for (const fs::path& page : Pages()) {
    for (const std::string& link : Parse(ReadTestFile(page)).links) {
      ++links;
      EXPECT_TRUE(Resolves(page, link)) << page << " links to " << link;
    }
  }
  EXPECT_GT(links, 0);
}

TEST(PagesTest, AQuoteMayHaveGapsButNoChanges) {
  const std::string source = "  one;\n  two;\n  three;\n";
  EXPECT_TRUE(IsQuotedFrom("one;\ntwo;\n", source));
  EXPECT_TRUE(IsQuotedFrom("one;\n// ...\nthree;\n", source));
  EXPECT_FALSE(IsQuotedFrom("one;\nthree;\n", source));
  EXPECT_FALSE(IsQuotedFrom("three;\n// ...\none;\n", source));
}

TEST(PagesTest, ALinkNeedsItsFileAndItsHeading) {
  const fs::path page = NewTestFolder() / "page.md";
  WriteTestFile(page, "## The run's `result`\n```sh\n# Comment\n```\n");
  EXPECT_TRUE(Resolves(page, "page.md#the-runs-result"));
  EXPECT_FALSE(Resolves(page, "#comment"));
  EXPECT_FALSE(Resolves(page, "other.md"));
}

}  // namespace
}  // namespace sconce
